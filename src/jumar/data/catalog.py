"""The built-in datasets: where their files are, and how their scorers want a question asked."""

from dataclasses import dataclass

from jumar.runtime.reward import DAPO, GSM8K, scored_like_dapo


@dataclass(frozen=True)
class Repository:
    name: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class Dataset:
    data_source: str
    huggingface: Repository
    modelscope: Repository
    splits: tuple[str, ...] = ()
    """Each is found among local files by name. A dataset without splits takes every file."""


_GSM8K_FILES = ("main/train-00000-of-00001.parquet", "main/test-00000-of-00001.parquet")
_DAPO_FILES = ("data/dapo-math-17k.parquet",)

CATALOG = {
    # ModelScope also has `modelscope/gsm8k`; this one is a copy of the Parquet files on Hugging Face.
    "gsm8k": Dataset(
        GSM8K,
        Repository("openai/gsm8k", _GSM8K_FILES),
        Repository("AI-ModelScope/gsm8k", _GSM8K_FILES),
        ("train", "test"),
    ),
    "dapo_math": Dataset(
        DAPO,
        Repository("BytedTsinghua-SIA/DAPO-Math-17k", _DAPO_FILES),
        Repository("AI-ModelScope/DAPO-Math-17k", _DAPO_FILES),
    ),
    # ModelScope has the same problems as a plain table, which gets DAPO's wording here.
    "aime_2024": Dataset(
        DAPO,
        Repository("BytedTsinghua-SIA/AIME-2024", ("data/aime-2024.parquet",)),
        Repository("AI-ModelScope/AIME_2024", ("aime_2024_problems.parquet",)),
    ),
}
ARITHMETIC = "arithmetic"
ALL_ROWS = "all"

# What stands before and after a question. The first two are the datasets' own, word for word.
GSM8K_WORDING = ("", ' Let\'s think step by step and output the final answer after "####".')
DAPO_WORDING = (
    "Solve the following math problem step by step. The last line of your response should be of the form "
    "Answer: $Answer (without quotes) where $Answer is the answer to the problem.\n\n",
    '\n\nRemember to put your answer on its own line after "Answer:".',
)
BOXED_WORDING = ("", "\nThink step by step, and put your final answer within \\boxed{}.")


def wording_for(data_source: str) -> tuple[str, str]:
    """Asks for the answer in the form that this source's scorer looks for."""
    return GSM8K_WORDING if data_source == GSM8K else DAPO_WORDING if scored_like_dapo(data_source) else BOXED_WORDING
