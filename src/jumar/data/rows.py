"""Each built-in dataset's rows, in verl's schema."""

import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jumar.data.reading import read_rows
from jumar.errors import fault

Row = dict[str, Any]

# verl's own preprocessing appends these words, and its scorer looks for the mark.
_GSM8K_INSTRUCTION = 'Let\'s think step by step and output the final answer after "####".'
_GSM8K_RESULT = re.compile(r"#### (-?[0-9.,]+)")
_LARGEST_OPERAND = 20


def _row(source: str, prompt: list[dict[str, str]], answer: str, /, **extra: Any) -> Row:
    return {
        "data_source": source,
        "prompt": prompt,
        "ability": "math",
        "reward_model": {"style": "rule", "ground_truth": answer},
        "extra_info": extra,
    }


def gsm8k(split: str, paths: list[Path]) -> list[Row]:
    rows: list[Row] = []
    for path in paths:
        for where, raw in read_rows(path, ["question", "answer"]):
            question, answer = raw["question"], raw["answer"]
            if not isinstance(question, str) or not question.strip():
                raise fault(where, "`question` is empty, or is not text.")
            if not isinstance(answer, str) or not (result := _GSM8K_RESULT.search(answer)):
                raise fault(where, "`answer` has no final number.", "End it with a line such as `#### 18`.")
            prompt = [{"role": "user", "content": f"{question} {_GSM8K_INSTRUCTION}"}]
            extra = {"split": split, "index": len(rows), "answer": answer, "question": question}
            rows.append(_row("openai/gsm8k", prompt, result[1].replace(",", ""), **extra))
    return rows


def dapo_math(paths: list[Path]) -> Iterator[Row]:
    """These are in verl's schema already."""
    for path in paths:
        for where, row in read_rows(path, ["data_source", "prompt", "reward_model"]):
            messages, reward = row["prompt"], row["reward_model"]
            if not (isinstance(messages, list) and messages and all(map(_is_message, messages))):
                raise fault(where, "`prompt` must be a list of messages, each with `role` and `content`.")
            if not (
                isinstance(reward, dict) and isinstance(reward.get("ground_truth"), str) and reward["ground_truth"]
            ):
                raise fault(where, "`reward_model.ground_truth` is empty, or is not text.", "Write numbers in quotes.")
            yield row


def _is_message(message: object) -> bool:
    return isinstance(message, dict) and all(isinstance(message.get(key), str) for key in ("role", "content"))


def arithmetic() -> list[Row]:
    """The larger operand comes first, so that no held-out sum is a training sum turned round."""
    rows: list[Row] = []
    for larger in range(1, _LARGEST_OPERAND + 1):
        for smaller in range(1, larger + 1):
            for sign, result in (("+", larger + smaller), ("-", larger - smaller)):
                question = {"role": "user", "content": f"{larger} {sign} {smaller} ="}
                prompt = [{"role": "system", "content": "You are a calculator."}, question]
                rows.append(_row("arithmetic", prompt, str(result), index=len(rows)))
    return rows


def prompt_key(row: Row) -> tuple[str, ...]:
    return tuple(message["content"] for message in row["prompt"])


def hold_out(rows: list[Row], count: int, seed: int) -> dict[str, list[Row]]:
    draws = random.Random(seed)
    # Of Python's random functions, only random() is promised to stay the same between releases.
    shuffled = sorted(rows, key=lambda _: draws.random())
    return {"train": shuffled[count:], "test": shuffled[:count]}
