"""Runs in ModelSlim's stack: modelslim_probe.py ROOT writes seeded models, and msmodelslim's data-free W8A8 of each."""

import runpy
import sys
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, ByT5Tokenizer

SIZES = {
    "hidden_size": 96,
    "intermediate_size": 136,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": 384,
}
MOE = {"moe_intermediate_size": 40, "num_experts_per_tok": 4}
MODELS = {
    "qwen2": {"num_key_value_heads": 2, "tie_word_embeddings": True},
    "qwen3_moe": MOE | {"num_key_value_heads": 2, "num_experts": 4},
    "deepseek_v3": MOE
    | {"num_key_value_heads": 4, "n_routed_experts": 4, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 1}
    | {"q_lora_rank": 48, "kv_lora_rank": 32},
}


def awkward(weight):
    """Rows from below the smallest scale to near F16's largest value, one of zeros, and one of exact ties."""
    weight.normal_().mul_(10 ** torch.empty(len(weight), 1).uniform_(-9, 4))
    weight[0] = 0
    weight[1] = (torch.arange(weight.shape[1]) % 254 - 126.5) / 512
    weight[1, 0] = 127 / 512


def main(root):
    peer = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/quantize_peers.py"))["msmodelslim_quantize"]
    for seed, (model_type, settings) in enumerate(MODELS.items()):
        for dtype in ("bfloat16", "float16", "float32"):
            torch.manual_seed(seed)
            model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **SIZES, **settings))
            folders = [root / "plain" / f"{model_type}-{dtype}", root / "awkward" / f"{model_type}-{dtype}"]
            for folder in folders:
                model.to(getattr(torch, dtype)).save_pretrained(folder)
                ByT5Tokenizer().save_pretrained(folder)
                for name, weight in model.float().named_parameters():
                    if "proj" in name and weight.dim() == 2:
                        awkward(weight)
            peer(folders[1], root / "modelslim" / folders[1].name)


if __name__ == "__main__":
    with torch.no_grad():
        main(Path(sys.argv[1]))
