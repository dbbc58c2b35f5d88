"""Tiny models, rows and checkpoints."""

import io
import json
import zipfile

import numpy
import pyarrow
import pyarrow.parquet
import safetensors.numpy


def model_files(layers=2, stored_layers=None, **config):
    """Two shards. With more stored layers than the config counts, the rest are prediction layers."""
    tensors = {
        f"model.layers.{layer}.mlp.up_proj.weight": numpy.random.default_rng(layer).random((64, 64), "float32")
        for layer in range(stored_layers or layers)
    }
    first, *rest = tensors
    shards = {"model-00001-of-00002.safetensors": [first], "model-00002-of-00002.safetensors": rest}
    index = {"weight_map": {name: shard for shard, names in shards.items() for name in names}}
    return {
        "config.json": json.dumps({"model_type": "llama", "num_hidden_layers": layers, **config}).encode(),
        "model.safetensors.index.json": json.dumps(index).encode(),
        **{shard: safetensors.numpy.save({name: tensors[name] for name in names}) for shard, names in shards.items()},
    }


def save_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, body in files.items():
        (folder / name).write_bytes(body)
    return folder


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer := io.BytesIO())
    return buffer.getvalue()


def dapo_rows(count):
    return [
        {
            "data_source": "math_dapo",
            "prompt": [{"content": f"求 {number} 的平方", "role": "user"}],
            "ability": "MATH",
            "reward_model": {"ground_truth": str(number**2), "style": "rule"},
            "extra_info": {"index": f"id-{number}"},
        }
        for number in range(count)
    ]


def fsdp_checkpoint(run, step, ranks=1):
    folder = run / "checkpoints" / f"global_step_{step}"
    (folder / "actor").mkdir(parents=True)
    names = [f"actor/{kind}_world_size_{ranks}_rank_{rank}.pt" for kind in ("model", "optim") for rank in range(ranks)]
    for name in [*names, "data.pt"]:
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("data.pkl", str(step) * 100)
    return folder
