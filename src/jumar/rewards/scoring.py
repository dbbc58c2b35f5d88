"""Have a reward score some responses, in a Python of its own."""

import pickle
import re
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jumar.cluster import process
from jumar.cluster.facts import first_hosts
from jumar.config.setup import Setup
from jumar.envs.images import ready_environment
from jumar.errors import JumarError, fault
from jumar.rewards.default import verl_setting
from jumar.rewards.file import freeze_reward
from jumar.store.files import read_json
from jumar.store.job import Job

SECONDS_FOR_ONE = 300
_MANAGER = ("reward.reward_manager.name", "reward_model.reward_manager", "reward_manager.name")
_FIXES = {
    "No module named": "A reward is one file, and imports only from its stack's `packages`, or from `--python`.",
    "unexpected keyword": "verl passes `data_source`, `solution_str`, `ground_truth` and `extra_info` by name.",
    "required positional": "verl passes `data_source`, `solution_str`, `ground_truth` and `extra_info` by name.",
    "main thread": "verl calls rewards from threads, where signals cannot be used.",
    "threaded environment": "verl calls rewards from threads. `from jumar.runtime.reward import is_right` works there.",
}

Row = dict[str, Any]


@dataclass(frozen=True)
class Scored:
    numbers: dict[str, float]
    keys: list[str]
    """All that the reward returned, text too."""


@dataclass(frozen=True)
class Scorer:
    name: str
    """What an error points at: the user's file, or else the data."""
    reward: dict[str, Any] | None
    """`file`, `function` and `kwargs`, with `default` if the file is Jumar's. None for verl's own scorer."""
    work: Path
    start: Callable[[str, list[str], Callable[[str], None]], AbstractContextManager[list[process.Process]]]
    """Runs a Python, given a name for its log, its arguments, and a listener for its lines."""
    batched: bool = False
    before_0_7: bool = False

    def score(self, name: str, answered: list[tuple[Row, str]]) -> list[Scored]:
        """`answered` pairs rows of the data with responses."""
        request, output = self.work / f"{name}.pickle", self.work / f"{name}.json"
        calls = [
            {
                "data_source": row["data_source"],
                "solution_str": response,
                "ground_truth": row["reward_model"]["ground_truth"],
                "extra_info": row.get("extra_info") or {},
            }
            for row, response in answered
        ]
        order = {
            "reward": self.reward,
            "calls": calls,
            "batched": self.batched,
            "before_0_7": self.before_0_7,
            "seconds": SECONDS_FOR_ONE,
            "output": str(output),
        }
        request.write_bytes(pickle.dumps(order, protocol=4))  # `extra_info` may hold dates and bytes
        output.unlink(missing_ok=True)
        printed = deque[str](maxlen=5000)  # the stacks of many threads
        with self.start(name, ["-m", "jumar.runtime.score", str(request)], printed.append) as (python,):
            python.wait()
        request.unlink()
        if not (result := read_json(output)):
            raise self._stuck(python, "\n".join(printed)) or python.failure("Scoring")
        if failure := result.get("failure"):
            raise self._explain(failure, calls, python)
        return [Scored(*each) for each in result["scores"]]

    def _stuck(self, python: process.Process, printed: str) -> JumarError | None:
        """From the stacks that Python's faulthandler printed, which escapes all but ASCII."""
        stacks = printed.partition("Timeout (")[2]
        if not stacks:
            return None
        ending = "/".join(Path(self.reward["file"]).parts[-2:]) if self.reward else ""
        line = re.search(rf'{re.escape(ascii(ending)[1:-1])}", line (\d+)', stacks)
        cause = f"The reward gave no score within {SECONDS_FOR_ONE} s, and would hang training."
        return fault(self._place(line and line[1]), cause, f"The whole log is {python.log_file}")

    def _place(self, line: object) -> str:
        return f"{self.name}:{line}" if line and self.reward and "default" not in self.reward else self.name

    def _explain(self, failure: dict[str, Any], calls: list[Row], python: process.Process) -> JumarError:
        cause = failure["cause"][:1000]
        if failure["call"] is not None:
            call = calls[failure["call"]]
            truth, response = (repr(call[key])[:100] for key in ("ground_truth", "solution_str"))
            source = call["data_source"]
            cause += f"\nThis was a row of `{source}`, with the answer {truth} and the response {response}."
        fix = next((fix for sign, fix in _FIXES.items() if sign in failure["cause"]), "")
        return fault(self._place(failure["line"]), cause, f"{fix}\nThe whole log is {python.log_file}".strip())


def scorer_of(job: Job) -> Scorer:
    """A train or eval job's reward, inside its stack."""
    file, own = freeze_reward(job), job.setup.recipe.value.reward

    def start(name: str, arguments: list[str], on_line: Callable[[str], None]) -> Any:
        environment = ready_environment(job, first_hosts(job.setup.site.value, 1))
        return process.started(job, name, [environment.command([environment.python, *arguments])], on_line)

    return Scorer(
        own.file if own else job.setup.recipe.document.where("data"),
        job.step.settings["reward"] | {"file": str(file)} if file else None,
        job.work,
        start,
        is_batched(job.setup),
        bool(re.match(r"0\.[0-6]\.", job.setup.stack.value.verl or "")),
    )


def is_batched(setup: Setup) -> bool:
    return bool(verl_setting(setup, *_MANAGER) == "batch")
