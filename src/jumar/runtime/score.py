"""Score answers with the very function that training uses: `python -m jumar.runtime.score REQUEST.json`."""

import asyncio
import importlib.util
import inspect
import json
import math
import numbers
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any


def _load_scorer(reward: dict[str, Any] | None) -> Callable[..., Any]:
    if reward is None:
        from verl.utils.reward_score import default_compute_score

        return partial(default_compute_score)
    spec = importlib.util.spec_from_file_location("custom_module", reward["file"])
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return partial(getattr(module, reward["function"]), **reward["kwargs"])


def _numbers(result: Any) -> dict[str, float]:
    values = result if isinstance(result, dict) else {"score": result}
    values = {name: value.item() if hasattr(value, "item") else value for name, value in values.items()}
    scores = {name: float(v) for name, v in values.items() if isinstance(v, numbers.Real) and math.isfinite(v)}
    if "score" not in scores:
        raise TypeError(f"the reward must be a finite number, or a dictionary with one under `score`, not {result!r}")
    return scores


def main(request_file: str) -> None:
    request = json.loads(Path(request_file).read_bytes())
    scorer = _load_scorer(request["reward"])
    scores = []
    for arguments in request["answers"]:
        result = scorer(**arguments)
        scores.append(_numbers(asyncio.run(result) if inspect.iscoroutine(result) else result))
    Path(request["output"]).write_text(json.dumps(scores))


if __name__ == "__main__":
    main(sys.argv[1])
