"""Calibrated W8A8 with the released ModelSlim: smoothing, static attention and dynamic MLPs.

It takes the options of the vendor's scripts, and writes the weights and their description.
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

import msmodelslim
import torch
from msmodelslim.pytorch.llm_ptq.anti_outlier import AntiOutlier, AntiOutlierConfig
from msmodelslim.pytorch.llm_ptq.llm_ptq_tools import Calibrator, QuantConfig
from transformers import AutoModelForCausalLM, AutoTokenizer

_OWN_PROMPTS = Path(msmodelslim.__file__).parent / "lab_calib"
_MOST_TOKENS = 2048


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model_path", required=True)
    parser.add_argument("--save_path", required=True)
    parser.add_argument("--anti_dataset", type=Path, default=_OWN_PROMPTS / "anti_prompt.json")
    parser.add_argument("--calib_dataset", type=Path, default=_OWN_PROMPTS / "anti_prompt.json")
    parser.add_argument("--anti_method", default="m4")
    parser.add_argument("--disable_anti", action="store_true")
    parser.add_argument("--layers", nargs="+", required=True)
    parser.add_argument("--device", choices=["cpu", "npu"], required=True)
    parser.add_argument("--trust_remote_code", action="store_true")
    arguments = parser.parse_args()
    device, trusted = arguments.device, {"trust_remote_code": arguments.trust_remote_code}

    tokenizer = AutoTokenizer.from_pretrained(arguments.model_path, **trusted)
    model, report = AutoModelForCausalLM.from_pretrained(
        arguments.model_path,
        torch_dtype="auto",
        attn_implementation="eager",
        device_map="auto" if device == "npu" else None,
        output_loading_info=True,
        **trusted,
    )
    if missing := sorted(report["missing_keys"]):  # transformers has made up their values
        sys.exit(
            f"This stack's transformers finds {len(missing)} tensors missing from the model, such as {missing[0]}."
        )
    model.eval().config.use_cache = False
    if model.get_output_embeddings().weight is model.get_input_embeddings().weight:
        # Should smoothing rescale the head, it must not take the embedding with it.
        model.get_output_embeddings().weight = torch.nn.Parameter(model.get_input_embeddings().weight.clone())

    def batches(file: Path) -> list[list[torch.Tensor]]:
        options = {"return_tensors": "pt", "truncation": True, "max_length": _MOST_TOKENS}
        encoded = (tokenizer(prompt, **options).to(model.device) for prompt in json.loads(file.read_bytes()))
        return [[tokens["input_ids"], tokens["attention_mask"]] for tokens in encoded]

    place = {"dev_type": device, "dev_id": model.device.index}
    if not arguments.disable_anti:
        smoothing = AntiOutlierConfig(anti_method=arguments.anti_method, **place)
        AntiOutlier(model, calib_data=batches(arguments.anti_dataset), cfg=smoothing).process()
    linear = [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    spared = [name for name in linear if name.rpartition(".")[2] not in arguments.layers]
    settings = QuantConfig(w_bit=8, a_bit=8, mm_tensor=False, is_dynamic=True, disable_names=spared, **place)
    rule = {"*.mlp.*": "w8a8_dynamic", "*": "w8a8"}
    calibrator = Calibrator(model, settings, calib_data=batches(arguments.calib_dataset), mix_cfg=rule)
    calibrator.run()
    calibrator.save(
        arguments.save_path, json_name="quant_model_description.json", save_type=["ascendV1"], part_file_size=4
    )


if __name__ == "__main__":
    with torch.no_grad():
        main()
