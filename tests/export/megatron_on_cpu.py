"""Lets megatron-core build, load and save a model without a GPU. verl imports this through VERL_USE_EXTERNAL_MODULES.

Transformer Engine needs CUDA, so its layers are stand-ins that hold the same parameters and cannot compute.
"""

import torch

torch.cuda.current_device = lambda: "cpu"
torch.cuda.synchronize = lambda *_: None
torch.cuda.Stream = lambda *_, **__: None
torch.cuda.get_rng_state = lambda *_: torch.get_rng_state()
torch.cuda.set_rng_state = lambda *_: None
torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *_, **__: self

from megatron.core import parallel_state  # noqa: E402
from megatron.core.dist_checkpointing import ShardedTensor  # noqa: E402
from megatron.core.models.backends import LocalSpecProvider  # noqa: E402
from megatron.core.models.gpt import gpt_layer_specs, moe_module_specs  # noqa: E402
from megatron.core.tensor_parallel import ColumnParallelLinear, RowParallelLinear  # noqa: E402
from megatron.core.transformer import multi_latent_attention  # noqa: E402
from megatron.core.transformer.identity_op import IdentityOp  # noqa: E402
from megatron.core.transformer.mlp import MLPSubmodules  # noqa: E402
from megatron.core.transformer.moe.experts import TEGroupedMLP  # noqa: E402


def parameter(config, *shape):
    return torch.nn.Parameter(torch.zeros(shape, dtype=config.params_dtype))


class Norm(torch.nn.Module):
    def __init__(self, config, hidden_size, **_):
        super().__init__()
        self.weight = parameter(config, hidden_size)


class Linear(torch.nn.Module):
    def __init__(self, inputs, outputs, *, config, **_):
        super().__init__()
        self.weight = parameter(config, outputs, inputs)


class NormAndLinear(ColumnParallelLinear):
    def __init__(self, inputs, outputs, *, config, **options):
        super().__init__(inputs, outputs, config=config, **options)
        self.layer_norm_weight = parameter(config, inputs)


class Experts(torch.nn.Module):
    def __init__(self, count, inputs, outputs, *, config, **_):
        super().__init__()
        for number in range(count):
            self.register_parameter(f"weight{number}", parameter(config, outputs, inputs))

    def sharded_state_dict(self, prefix="", sharded_offsets=(), metadata=None):
        weights, ranks = dict(self.named_parameters()), parallel_state.get_expert_model_parallel_group()
        return {
            prefix + name: ShardedTensor.from_rank_offsets(
                f"{prefix}weight",
                weight,
                *sharded_offsets,
                (len(sharded_offsets), ranks.rank() * len(weights) + number, ranks.size() * len(weights)),
                replica_id=(0, 0, parallel_state.get_expert_data_parallel_rank()),
                prepend_axis_num=len(sharded_offsets) + 1,
            )
            for number, (name, weight) in enumerate(weights.items())
        }


class Layers(LocalSpecProvider):
    def linear(self):
        return Linear

    def column_parallel_layer_norm_linear(self):
        return NormAndLinear

    def row_parallel_linear(self):
        return RowParallelLinear

    def fuse_layernorm_and_linear(self):
        return True

    def layer_norm(self, **_):
        return Norm

    def core_attention(self):
        return IdentityOp

    def grouped_mlp_modules(self, *_):
        return TEGroupedMLP, MLPSubmodules(linear_fc1=Experts, linear_fc2=Experts)


gpt_layer_specs.TESpecProvider = moe_module_specs.TESpecProvider = Layers
gpt_layer_specs.TENorm = Norm
multi_latent_attention.TELinear = Linear
