"""Call a reward the way verl does in training: `python -m jumar.runtime.score ORDER.pickle`."""

import asyncio
import faulthandler
import importlib.util
import inspect
import json
import math
import numbers
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

_AT_ONCE = 32
_BATCH_NAMES = {
    "data_source": "data_sources",
    "solution_str": "solution_strs",
    "ground_truth": "ground_truths",
    "extra_info": "extra_infos",
}


def _load(order: dict[str, Any]) -> Callable[..., Any]:
    if not (reward := order["reward"]):
        from verl.utils.reward_score import default_compute_score

        return partial(default_compute_score)
    spec = importlib.util.spec_from_file_location("custom_module", reward["file"])
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    if order["before_0_7"]:  # later releases do not register it, which some dataclasses trip over
        sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return partial(getattr(module, reward["function"]), **reward["kwargs"])


def _checked(result: Any) -> tuple[dict[str, float], list[str]]:
    values = result if isinstance(result, dict) else {"score": result}
    values = {name: v.item() if getattr(v, "ndim", None) == 0 else v for name, v in values.items()}
    scores = {name: float(v) for name, v in values.items() if isinstance(v, numbers.Real) and math.isfinite(v)}
    if "score" not in scores:
        raise TypeError(f"the reward must be a finite number, or a dictionary with one under `score`, not {result!r}")
    return scores, list(values) if isinstance(result, dict) else ["acc"]  # verl's name for a bare number


async def _call(scorer: Callable[..., Any], call: dict[str, Any], order: dict[str, Any]) -> Any:
    call = call | {"extra_info": call["extra_info"] | {"num_turns": 2, "rollout_reward_scores": {}}}
    if order["batched"]:
        return scorer(**{_BATCH_NAMES[name]: [value] for name, value in call.items()})[0]
    if inspect.iscoroutinefunction(scorer):
        return await scorer(**call)
    return scorer(**call) if order["before_0_7"] else await asyncio.to_thread(scorer, **call)


async def _score_all(scorer: Callable[..., Any], order: dict[str, Any]) -> None:
    slots = asyncio.Semaphore(_AT_ONCE)

    async def score(number: int, call: dict[str, Any]) -> Any:
        async with slots:
            try:
                return _checked(await _call(scorer, call, order))
            except (Exception, SystemExit) as error:
                _fail(order, error, number, scorer)
            finally:
                faulthandler.dump_traceback_later(order["seconds"], exit=True)

    _finish(order, {"scores": await asyncio.gather(*map(score, range(len(order["calls"])), order["calls"]))})


def _fail(order: dict[str, Any], error: BaseException, call: int | None, scorer: Any = None) -> NoReturn:
    """Names the last line of the reward's file that ran, or else the function's first."""
    traceback.print_exception(error)
    file = order["reward"] and order["reward"]["file"]
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    code = getattr(getattr(scorer, "func", None), "__code__", None)
    line = lines[-1] if lines else code.co_firstlineno if code and code.co_filename == file else None
    _finish(order, {"failure": {"line": line, "cause": f"{type(error).__name__}: {error}", "call": call}})


def _finish(order: dict[str, Any], result: dict[str, Any]) -> NoReturn:
    Path(order["output"]).write_text(json.dumps(result))
    sys.stdout.flush()
    os._exit(int("failure" in result))  # without waiting for threads that the reward left running


def main(order_file: str) -> None:
    order = pickle.loads(Path(order_file).read_bytes())
    faulthandler.dump_traceback_later(order["seconds"], exit=True)
    try:
        scorer = _load(order)
    except (Exception, SystemExit) as error:
        _fail(order, error, None)
    asyncio.run(_score_all(scorer, order))


if __name__ == "__main__":
    main(sys.argv[1])
