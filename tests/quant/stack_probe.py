"""Runs in the stack and prints, as JSON, what test_serving.py judges: stack_probe.py FUNCTION FOLDER ARGUMENT..."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from jumar.runtime.w8a8 import LoadError, count_int8_layers, load_model
from jumar.runtime.w8a8_layers import Int8Linear, StaticInt8Linear, matmul_in_float

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 99}
MOE = {"moe_intermediate_size": 32, "num_experts_per_tok": 4}  # all experts are chosen, so noise cannot reroute
MODELS = {
    "qwen2": {"num_key_value_heads": 2, "tie_word_embeddings": True},
    "qwen3_moe": MOE | {"num_key_value_heads": 2, "num_experts": 4},
    "deepseek_v3": MOE
    | {"num_key_value_heads": 4, "n_routed_experts": 4, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 1},
}


def make(root):
    for model_type, settings in MODELS.items():
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **SIZES, **settings))
        for name, parameter in model.named_parameters():
            if name.endswith("proj.bias"):
                parameter.normal_(0, 0.1)
        model.bfloat16().save_pretrained(root / "float" / model_type, save_original_format=model_type != "qwen3_moe")


def stock(folder, **options):
    """Nothing of Jumar's: transformers with the compressed-tensors package."""
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(report.values()), report
    return model


def distance(folder, original, load=load_model):
    tokens = torch.arange(40, 80)[None]
    exact = load_model(Path(original), dtype=torch.float32)(tokens).logits
    return ((load(folder, dtype=torch.float32)(tokens).logits - exact).norm() / exact.norm()).item()


def stock_distance(folder, original):
    return distance(folder, original, stock)


def measure(root, smol, *questions):
    result = {}
    for folder in (root / "int8").iterdir():
        model, original = load_model(folder, dtype=torch.float32), root / "float" / folder.name
        result[folder.name] = {
            "error": distance(folder, original),
            "compressed_error": distance(root / "compressed" / folder.name, original),
            "layers": count_int8_layers(model),
            "int8_tensors": sum(tensor.dtype == torch.int8 for tensor in model.state_dict().values()),
        }
    result["stock_error"] = stock_distance(root / "compressed/qwen2", root / "float/qwen2")
    result["generated"] = generate(Path(smol), *questions)
    for folder in (root / "damaged").iterdir():
        try:
            load_model(folder)
        except LoadError as error:
            result[folder.name] = str(error)

    layer = Int8Linear(3, 1, bias=False)
    layer.weight.copy_(torch.tensor([[1, 2, 100]]))
    layer.weight_scale.fill_(0.5)
    result["by_hand"] = layer(torch.tensor([[127, 1.4, 0.4], [254, 2.8, 0.8], [0, 0, 0]])).flatten().tolist()
    layer = StaticInt8Linear(3, 1, scale_as_bits=True)
    values = {"weight": [[1, 2, 100]], "input_scale": [2], "input_offset": [-3], "quant_bias": [7]}
    layer.load_state_dict({name: torch.tensor(value) for name, value in (values | {"deq_scale": [0x3F000000]}).items()})
    result["static_by_hand"] = layer(torch.tensor([[10.0, 1000, 6]])).item()
    left, right = torch.randint(100, 128, (5, 3000), dtype=torch.int8), torch.randint(-128, -99, (3000, 7)).char()
    result["fallback_is_exact"] = torch.equal(matmul_in_float(left, right).long(), left.long() @ right.long())
    return result


def generate(folder, *questions):
    model, tokenizer = load_model(folder, dtype=torch.float32), AutoTokenizer.from_pretrained(folder)
    chats = [[{"role": "user", "content": question}] for question in questions]
    tokenizer.padding_side = "left"
    inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=8, do_sample=False)
    return tokenizer.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


if __name__ == "__main__":
    with torch.no_grad():
        print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])))
