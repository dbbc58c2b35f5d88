"""Runs in the stack. `make FOLDER` writes a tiny DeepSeek-V3 with a prediction layer.

`save MODEL CHECKPOINTS` loads it into Megatron on four ranks, negates every weight in place of training, and has verl
save it: below `bridge` as the recipes do, and below `distributed` as with `use_dist_checkpointing`.
"""

import json
import os
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

LAYERS, FIRST_STAGE = 3, 1
TOKENIZER = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"a": 0}, "a")), eos_token="a")
SIZES = {
    "vocab_size": 384,
    "hidden_size": 64,
    "intermediate_size": 96,
    "moe_intermediate_size": 32,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "q_lora_rank": 48,
    "kv_lora_rank": 32,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "n_group": 1,
    "topk_group": 1,
    "first_k_dense_replace": 1,
}


def make(folder):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("deepseek_v3", num_hidden_layers=LAYERS + 1, **SIZES))
    for tensor in model.bfloat16().state_dict().values():
        tensor.normal_()
    model.save_pretrained(folder, max_shard_size="150kB")
    TOKENIZER.save_pretrained(folder)
    for path in folder.glob("*.safetensors"):
        tensors = {name: value.float() if "e_score" in name else value for name, value in load_file(path).items()}
        save_file(tensors, path, {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"num_hidden_layers": LAYERS, "num_nextn_predict_layers": 1})
    )


def save(model, checkpoints):
    import verl  # noqa: F401  (loads the stand-ins)
    from mbridge.models import DeepseekV3Bridge
    from megatron.core import parallel_state
    from megatron.core.transformer import MLATransformerConfig
    from omegaconf import OmegaConf
    from verl.utils.checkpoint.megatron_checkpoint_manager import MegatronCheckpointManager

    rank = next((rank for rank in range(1, 4) if not os.fork()), 0)  # one import for all ranks
    torch.distributed.init_process_group("gloo", (checkpoints / "ranks").as_uri(), rank=rank, world_size=4)
    parallel_state.initialize_model_parallel(pipeline_model_parallel_size=2, expert_model_parallel_size=2)
    config = AutoConfig.from_pretrained(model)
    config.rope_theta = config.rope_parameters["rope_theta"]  # where transformers 4 has it, and mbridge looks
    # mbridge gives DeepSeek one setting that Megatron has dropped since 0.12. It shapes no weight.
    DeepseekV3Bridge.TransformerConfigClass = lambda _, max_position_embeddings, **rest: MLATransformerConfig(**rest)
    del DeepseekV3Bridge._get_safetensor_io  # its reader of FP8 imports Triton; the plain one takes over
    bridge = DeepseekV3Bridge(config)
    bridge.set_extra_args(num_layers_in_first_pipeline_stage=FIRST_STAGE, use_cpu_initialization=True)
    chunks = bridge.get_model()
    bridge.load_weights(chunks, str(model))
    for tensor in chunks[0].state_dict().values():
        if tensor is not None:
            tensor.neg_()
    for name in ("bridge", "distributed"):
        MegatronCheckpointManager(
            config=OmegaConf.create({"model": {"path": str(model)}}),
            checkpoint_config=OmegaConf.create({"save_contents": ["model"], "async_save": False}),
            model_config=config,
            transformer_config=bridge.config,
            role="actor",
            model=chunks,
            arch=config.architectures[0],
            hf_config=config,
            param_dtype=torch.bfloat16,
            share_embeddings_and_output_weights=False,
            processing_class=TOKENIZER,
            optimizer=None,
            optimizer_scheduler=None,
            use_distributed_optimizer=False,
            use_dist_checkpointing=name == "distributed",
            bridge=bridge,
        ).save_checkpoint(str(checkpoints / name / "actor"), global_step=1)
    torch.distributed.barrier()


if __name__ == "__main__":
    with torch.no_grad():
        globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
