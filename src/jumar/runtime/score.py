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
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

_AT_ONCE = 32
_REARM_SHARE = 0.001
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


class _Work:
    """Each worker takes call after call: handing every call to a thread costs more than most rewards do."""

    def __init__(self, scorer: Callable[..., Any], order: dict[str, Any]) -> None:
        self._scorer, self._order = scorer, order
        self._waiting = enumerate(order["calls"])
        self._armed = time.monotonic()
        self._arming = threading.Lock()
        self.scores: list[Any] = [None] * len(order["calls"])
        self.errors: dict[int, BaseException] = {}

    def run(self) -> None:
        if self._order["batched"] or (self._order["before_0_7"] and not inspect.iscoroutinefunction(self._scorer)):
            self._plainly()
        elif inspect.iscoroutinefunction(self._scorer):
            asyncio.run(self._together())
        else:
            with ThreadPoolExecutor(_AT_ONCE) as pool:
                for _ in range(_AT_ONCE):
                    pool.submit(self._plainly)

    def _calls(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """A call that was taken is made, so the first error is the same in every run."""
        while not self.errors and (taken := next(self._waiting, None)):
            number, call = taken
            yield number, call | {"extra_info": call["extra_info"] | {"num_turns": 2, "rollout_reward_scores": {}}}

    @contextmanager
    def _watched(self, number: int) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.errors[number] = error
        if time.monotonic() - self._armed > self._order["seconds"] * _REARM_SHARE:  # it starts a thread
            with self._arming:
                self._armed = time.monotonic()
                faulthandler.dump_traceback_later(self._order["seconds"], exit=True)

    def _plainly(self) -> None:
        for number, call in self._calls():
            with self._watched(number):
                if self._order["batched"]:
                    result = self._scorer(**{_BATCH_NAMES[name]: [value] for name, value in call.items()})[0]
                else:
                    result = self._scorer(**call)
                self.scores[number] = _checked(result)

    async def _together(self) -> None:
        async def worker() -> None:
            for number, call in self._calls():
                with self._watched(number):
                    self.scores[number] = _checked(await self._scorer(**call))

        await asyncio.gather(*(worker() for _ in range(_AT_ONCE)))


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
    (work := _Work(scorer, order)).run()
    if work.errors:
        _fail(order, work.errors[first := min(work.errors)], first, scorer)
    _finish(order, {"scores": work.scores})


if __name__ == "__main__":
    main(sys.argv[1])
