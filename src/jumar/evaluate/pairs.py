"""Two evaluations, problem by problem."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from jumar.errors import fault
from jumar.evaluate.statistics import compare
from jumar.evaluate.summary import ANSWERS, RIGHT_OR_WRONG, Entry, shared_names
from jumar.store.files import read_json_lines

Problems = dict[str, Entry]


def by_problem(lines: Iterable[Entry]) -> Problems:
    """By what was asked and expected, so that the order of the rows does not matter."""
    return {
        repr([[(message["role"], message["content"]) for message in line["prompt"]], line["ground_truth"]]): line
        for line in lines
    }


def scored_problems(folder: Path) -> Problems:
    with suppress(ValueError, LookupError, TypeError):
        problems = by_problem(read_json_lines(folder / ANSWERS))
        if problems and all("score" in line["scores"] for line in problems.values()):
            return problems
    raise fault(folder, f"There is no {ANSWERS} of a finished evaluation here.")


def change_between(before: Problems, after: Problems) -> Entry:
    """In accuracy where both rewards report one, else in the reward, on the problems that both have."""
    shared = [problem for problem in before if problem in after]
    names = shared_names([side[problem] for side in (before, after) for problem in shared])
    name = next(name for name in RIGHT_OR_WRONG if name in names)
    old, new = ([side[problem]["scores"][name] for problem in shared] for side in (before, after))
    return {"score": name, "problems": len(shared), **compare(old, new)}
