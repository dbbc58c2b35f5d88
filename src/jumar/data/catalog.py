"""The built-in datasets: where their files are."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dataset:
    huggingface: str
    hub_files: tuple[str, ...]
    splits: tuple[str, ...]
    """Each is found among local files by name. A dataset without splits takes every file."""
    modelscope: str


CATALOG = {
    "gsm8k": Dataset(
        "openai/gsm8k",
        ("main/train-00000-of-00001.parquet", "main/test-00000-of-00001.parquet"),
        ("train", "test"),
        "AI-ModelScope/gsm8k",
    ),
    "dapo_math": Dataset(
        "BytedTsinghua-SIA/DAPO-Math-17k", ("data/dapo-math-17k.parquet",), (), "AI-ModelScope/DAPO-Math-17k"
    ),
}
ALL_ROWS = "all"
