"""The reward of the `smoke` recipe, and a pattern for your own. Half is for form, half for the right result."""

import re

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
# One finished statement of a result, such as "7 + 5 = 12." or "12".
_BRIEF = re.compile(r"(\d+ [-+] \d+ (=|is|equals) )?-?\d+\.?")


def compute_score(data_source: str, solution_str: str, ground_truth: str, **_: object) -> dict[str, float]:
    numbers = _NUMBER.findall(solution_str)
    correct = float(numbers[-1:] == [ground_truth])
    brief = float(_BRIEF.fullmatch(solution_str.strip()) is not None)
    return {"score": (correct + brief) / 2, "correct": correct, "format": brief}
