"""Have a job's reward score some responses, inside its stack."""

import pickle
import re
from collections import deque
from dataclasses import dataclass
from typing import Any

from jumar.cluster import process
from jumar.cluster.facts import first_hosts
from jumar.envs.images import ready_environment
from jumar.errors import JumarError, fault
from jumar.rewards.default import verl_setting
from jumar.rewards.file import FROZEN_NAME, freeze_reward
from jumar.store.files import read_json
from jumar.store.job import Job

SECONDS_FOR_ONE = 300
_MANAGER = ("reward.reward_manager.name", "reward_model.reward_manager", "reward_manager.name")
_FIXES = {
    "No module named": "A reward is one file, and imports only from the stack: add packages to its `packages`.",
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


def reward_name(job: Job) -> str:
    reward = job.setup.recipe.value.reward
    return reward.file if reward else job.setup.recipe.document.where("data")


def score(job: Job, name: str, answered: list[tuple[Row, str]]) -> list[Scored]:
    """`answered` pairs rows of the data with responses."""
    file, request, output = freeze_reward(job), job.work / f"{name}.pickle", job.work / f"{name}.json"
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
        "reward": file and job.step.settings["reward"] | {"file": str(file)},
        "calls": calls,
        "batched": verl_setting(job.setup, *_MANAGER) == "batch",
        "before_0_7": bool(re.match(r"0\.[0-6]\.", job.setup.stack.value.verl or "")),
        "seconds": SECONDS_FOR_ONE,
        "output": str(output),
    }
    request.write_bytes(pickle.dumps(order, protocol=4))  # `extra_info` may hold dates and bytes
    output.unlink(missing_ok=True)
    environment = ready_environment(job, first_hosts(job.setup.site.value, 1))
    command = environment.command([environment.python, "-m", "jumar.runtime.score", str(request)])
    printed = deque[str](maxlen=5000)  # the stacks of many threads
    with process.started(job, name, [command], printed.append) as (scorer,):
        scorer.wait()
    if not (result := read_json(output)):
        raise _stuck(job, scorer, "\n".join(printed)) or scorer.failure("Scoring")
    if failure := result.get("failure"):
        raise _explain(job, failure, calls, scorer)
    return [Scored(*each) for each in result["scores"]]


def _stuck(job: Job, scorer: process.Process, printed: str) -> JumarError | None:
    """From the stacks that Python's faulthandler printed."""
    stacks = printed.partition("Timeout (")[2]
    if not stacks:
        return None
    line = re.search(rf'{job.step.fingerprint}/{FROZEN_NAME}", line (\d+)', stacks)
    cause = f"The reward gave no score within {SECONDS_FOR_ONE} s, and would hang training."
    return fault(_place(job, line and line[1]), cause, f"The whole log is {scorer.log_file}")


def _place(job: Job, line: object) -> str:
    return f"{reward_name(job)}:{line}" if line and job.setup.recipe.value.reward else reward_name(job)


def _explain(job: Job, failure: dict[str, Any], calls: list[Row], scorer: process.Process) -> JumarError:
    cause = failure["cause"][:1000]
    if failure["call"] is not None:
        call = calls[failure["call"]]
        truth, response = (repr(call[key])[:100] for key in ("ground_truth", "solution_str"))
        cause += f"\nThis was a row of `{call['data_source']}`, with the answer {truth} and the response {response}."
    fix = next((fix for sign, fix in _FIXES.items() if sign in failure["cause"]), "")
    return fault(_place(job, failure["line"]), cause, f"{fix}\nThe whole log is {scorer.log_file}".strip())
