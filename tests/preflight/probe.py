"""Ask the real verl, Megatron and transformers. Runs in a stack's Python.

Usage: python probe.py QUESTIONS.json ANSWERS.json
"""

import json
import sys
import warnings
from pathlib import Path

import torch
import torch.distributed

warnings.simplefilter("ignore")


def refusal(attempt, *arguments):
    try:
        attempt(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"[:300]
    return None


def megatron(draws):
    sys.path.insert(0, ".")
    from megatron.core import parallel_state
    from megatron.core.transformer.transformer_block import get_num_layers_to_build
    from megatron.core.transformer.transformer_config import TransformerConfig
    from torch.testing._internal.distributed.fake_pg import FakeStore

    def build(draw):
        sizes = draw["sizes"]
        torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=draw["devices"])
        try:
            parallel_state.initialize_model_parallel(**sizes, create_gloo_process_groups=False)
            parallel = sizes["tensor_model_parallel_size"] > 1  # as verl sets it
            config = TransformerConfig(
                **sizes,
                **draw["model"],
                **draw["options"],
                sequence_parallel=parallel,
                pipeline_dtype=torch.bfloat16,
                add_bias_linear=False,
            )
            built = []
            for rank in range(config.pipeline_model_parallel_size):
                parallel_state.set_pipeline_model_parallel_rank(rank)
                for stage in range(config.virtual_pipeline_model_parallel_size or 1):
                    if "vp_stage" in get_num_layers_to_build.__code__.co_varnames:
                        built.append(get_num_layers_to_build(config, stage))
                    else:
                        parallel_state.set_virtual_pipeline_model_parallel_rank(stage)
                        built.append(get_num_layers_to_build(config))
            assert min(built) >= 0 and sum(built) == config.num_layers, f"the stages hold {built}"
        finally:
            parallel_state.destroy_model_parallel()
            torch.distributed.destroy_process_group()

    return [refusal(build, draw) for draw in draws]


def verl(question):
    import hydra
    import verl
    from omegaconf import OmegaConf
    from tensordict import TensorDict
    from verl.trainer.ppo.utils import need_critic, need_reference_policy
    from verl.utils import tensordict_utils
    from verl.utils.config import omega_conf_to_dataclass, validate_config
    from verl.workers.engine.utils import prepare_micro_batches

    with hydra.initialize_config_dir(str(Path(verl.__file__).parent / "trainer/config"), version_base=None):
        configs = {engine: hydra.compose("ppo_trainer", [f"model_engine={engine}"]) for engine in ("dp", "megatron")}

    def cut(sequences, length, ranks, spread, dynamic, micro, budget):
        """One rank's part of a pass, through verl's own splitting."""
        ids = torch.nested.as_nested_tensor([torch.zeros(length)] * sequences, layout=torch.jagged)
        part = tensordict_utils.chunk_tensordict(TensorDict({"input_ids": ids}, [sequences]), ranks)[0]
        tensordict_utils.assign_non_tensor(
            part, use_dynamic_bsz=dynamic, sp_size=spread, micro_batch_size_per_gpu=micro, max_token_len_per_gpu=budget
        )
        prepare_micro_batches(part)

    def start(draw):
        config = configs[draw["engine"]]
        config.critic.model.path = question["model"]
        for key, value in draw["settings"].items():  # every draw sets the same keys
            OmegaConf.update(config, key, value)
        validate_config(config, need_reference_policy(config), need_critic(config))
        rollout, actor = omega_conf_to_dataclass(config.actor_rollout_ref.rollout), config.actor_rollout_ref.actor
        spread = (
            actor.megatron.context_parallel_size
            if draw["engine"] == "megatron"
            else actor.ulysses_sequence_parallel_size
        )
        tensor = actor.megatron.tensor_model_parallel_size if draw["engine"] == "megatron" else 1
        shared = (
            rollout.prompt_length + rollout.response_length,
            config.trainer.n_gpus_per_node // (spread * tensor),
            spread,
            actor.use_dynamic_bsz,
        )
        mini = actor.ppo_mini_batch_size * rollout.n
        cut(mini, *shared, actor.ppo_micro_batch_size_per_gpu, actor.ppo_max_token_len_per_gpu)
        padded = -(-config.data.train_batch_size * rollout.n // mini) * mini
        for section in [rollout, config.actor_rollout_ref.ref][: 1 + need_reference_policy(config)]:
            cut(padded, *shared, section.log_prob_micro_batch_size_per_gpu, section.log_prob_max_token_len_per_gpu)

    return [refusal(start, draw) for draw in question["draws"]]


def parameters(configs):
    from transformers import CONFIG_MAPPING, AutoModelForCausalLM

    def count(config):
        if config["model_type"] not in CONFIG_MAPPING:
            return None
        made = CONFIG_MAPPING[config["model_type"]].from_dict(config | {"quantization_config": None})
        with torch.device("meta"):
            return {"config": made.to_dict(), "count": AutoModelForCausalLM.from_config(made).num_parameters()}

    return [count(config) for config in configs]


def prompts(question):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(question["model"])
    texts = [
        tokenizer.apply_chat_template(each, add_generation_prompt=True, return_dict=False)
        for each in question["prompts"]
    ]
    return list(map(len, texts))


def scorers(sources):
    from verl.utils.reward_score import default_compute_score

    return [
        not (refusal(default_compute_score, source, "", None) or "").startswith("NotImplemented") for source in sources
    ]


if __name__ == "__main__":
    questions = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps({name: globals()[name](question) for name, question in questions.items()}))
