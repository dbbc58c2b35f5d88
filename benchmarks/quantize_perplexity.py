"""Perplexity of float and W8A8 folders on the start of a text, with activations rounded as on an NPU.

PYTHONPATH=src STACK/bin/python benchmarks/quantize_perplexity.py GSM8K_TEST.jsonl MODEL...
"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoTokenizer

from jumar.runtime.w8a8 import load_model

WINDOWS, WIDTH = 8, 512

if __name__ == "__main__":
    rows, *folders = map(Path, sys.argv[1:])
    text = "\n\n".join("\n".join(json.loads(line).values()) for line in rows.read_text().splitlines()[:100])
    tokens = AutoTokenizer.from_pretrained(folders[0])(text, return_tensors="pt").input_ids[0, : WINDOWS * WIDTH]
    for folder in folders:
        with torch.no_grad():
            model = load_model(folder, dtype=torch.float32)
            losses = [model(window[None], labels=window[None]).loss for window in tokens.split(WIDTH)]
        print(f"{torch.stack(losses).mean().exp():.3f}  {folder}", flush=True)
