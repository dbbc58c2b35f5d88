"""Runs in the `cpu` stack. For a tiny model of each kind, prints how far the plugin is from verl and transformers."""

import json
import os
import sys
from pathlib import Path
from unittest.mock import patch

os.environ |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "RANK": "0", "WORLD_SIZE": "1"}

import torch
from transformers import AutoConfig, AutoModelForCausalLM
from verl.trainer.config import CheckpointConfig
from verl.utils.tensordict_utils import get_tensordict
from verl.workers.config import FSDPEngineConfig, FSDPOptimizerConfig, HFModelConfig
from verl.workers.engine.fsdp.transformer_impl import FSDPEngineWithLMHead
from verl.workers.utils.padding import no_padding_2_padding

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "head_dim": 8, "vocab_size": 40}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WINDOWS = {"sliding_window": 3, "use_sliding_window": True, "max_window_layers": 1}
OWN = dict.fromkeys(["gemma3_text", "mistral", "phi3", "qwen2", "qwen3", "qwen3_moe"], WINDOWS)
OWN["smollm3"] = WINDOWS | {"no_rope_layer_interval": 2}
OWN["qwen3_moe"] = WINDOWS | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
# Among them: twins, a response that begins another, one of one token, and a prompt that begins another's response.
PROMPTS = [[1, 5, 6, 7], [1, 5, 6, 7], [1, 5, 6, 7], [1, 5, 9], [1, 5, 6, 7, 8], [3], [1, 5, 6, 7]]
RESPONSES = [[8, 9, 2], [8, 9, 2], [8, 9], [2], [9, 4, 4, 4, 4], [5, 6], [11, 0, 13]]


def nested(rows):
    return torch.nested.as_nested_tensor(list(map(torch.tensor, rows)), layout=torch.jagged)


def batch():
    whole = [prompt + response for prompt, response in zip(PROMPTS, RESPONSES, strict=True)]
    columns = {"input_ids": whole, "prompts": PROMPTS, "responses": RESPONSES}
    columns["position_ids"] = [list(range(len(row))) for row in whole]
    columns["loss_mask"] = [[1] * len(row) for row in RESPONSES]
    settings = {"temperature": 0.7, "use_remove_padding": False, "calculate_entropy": True}
    settings |= {"use_dynamic_bsz": False, "micro_batch_size_per_gpu": len(PROMPTS)}
    return get_tensordict({name: nested(rows) for name, rows in columns.items()}, settings)


def results(engine, kind):
    """Log-probabilities, entropies and gradients; and the number of tokens that went through the model."""
    data = batch()
    inputs, arguments = kind.prepare_model_inputs(engine, data)
    outputs = kind.prepare_model_outputs(engine, engine.module(**inputs, use_cache=False), arguments, data, None)
    scores = torch.cat([no_padding_2_padding(outputs[name], data).flatten() for name in ("log_probs", "entropy")])
    gradients = torch.autograd.grad(scores @ torch.linspace(-1, 1, len(scores)), list(engine.module.parameters()))
    return scores, torch.cat([each.flatten() for each in gradients]), inputs["input_ids"].numel()


def gap(ours, theirs):
    return float((ours - theirs).abs().max() / theirs.abs().max())


def sampling_gap(model, reference):
    drawn = sample(model, PROMPTS, {"temperature": 0.7}, 6, {2, 3, 4, 5})
    expected = []
    for prompt, each in zip(PROMPTS, drawn, strict=True):
        logits = reference(torch.tensor([prompt + each.tokens])).logits[0, len(prompt) - 1 : -1]
        expected.append((logits / 0.7).log_softmax(-1)[range(len(logits)), each.tokens])
    return gap(torch.tensor([value for each in drawn for value in each.log_probs]), torch.cat(expected))


def new_engine(kind, folder, attention, precision=None, **model):
    """The plugin changes the attention named `sdpa`, and leaves `eager` alone."""
    torch.manual_seed(0)
    model |= {"override_config": {"attn_implementation": attention}, "use_remove_padding": False}
    engine = kind(
        model_config=HFModelConfig(path=str(folder), load_tokenizer=False, **model),
        engine_config=FSDPEngineConfig(strategy="fsdp2", use_torch_compile=False, mixed_precision=precision),
        optimizer_config=FSDPOptimizerConfig(),
        checkpoint_config=CheckpointConfig(),
    )
    engine._build_model_optimizer()
    engine.module.train()  # with gradient checkpointing, as verl has it by default
    return engine


def compare(model_type, folder):
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **SIZES, **OWN.get(model_type, {}))
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    engines = [new_engine(CpuEngine, folder, attention) for attention in ("sdpa", "eager")]
    ours, theirs = results(engines[0], CpuEngine), results(engines[1], FSDPEngineWithLMHead)
    gaps = {"scores": gap(ours[0], theirs[0]), "gradients": gap(ours[1], theirs[1])}
    gaps["sampling"] = sampling_gap(*(engine.module.eval() for engine in engines))
    return {"gaps": gaps, "tokens": [ours[2], theirs[2]]}


def two_steps(engine):
    """The gradient's norm at each."""

    def loss(model_output, data, **_):
        return no_padding_2_padding(model_output["log_probs"], data).sum(), {}

    return [engine.train_batch(batch(), loss)["metrics"]["grad_norm"] for _ in range(2)]


def compare_training(folder, precision, **model):
    """With verl's own engine, which goes through FSDP. The plugin picks its precision by the processor."""
    with patch.object(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": precision == "bf16"}):
        ours = new_engine(CpuEngine, folder, "sdpa", **model)
    theirs = new_engine(FSDPEngineWithLMHead, folder, "eager", {"param_dtype": precision}, **model)
    return two_steps(ours), two_steps(theirs)


if __name__ == "__main__":
    from jumar.runtime.verl_cpu.prefix_tree import MODEL_TYPES
    from jumar.runtime.verl_cpu.sampling import sample
    from jumar.runtime.verl_cpu.worker import CpuEngine

    scratch = Path(sys.argv[1])
    found = {"models": {name: compare(name, scratch / name) for name in [*MODEL_TYPES, "gpt_neox"]}}
    found |= {precision: compare_training(scratch / "llama", precision) for precision in ("bf16", "fp32")}
    found["lora"] = compare_training(scratch / "llama", "fp32", lora_rank=2)
    (scratch / "found.json").write_text(json.dumps(found))
