"""The default reward where there is no verl, as for `jumar evaluate` in Jumar's own environment."""

import re
from typing import Any

from jumar.runtime.reward import GSM8K, is_right

_GSM8K_ENDING = 300  # verl looks no further back
_GSM8K_RESULT = re.compile(r"#### (-?[0-9.,]+)")


def compute_score(data_source: str, solution_str: str, ground_truth: Any, **_: Any) -> dict[str, float]:
    """GSM8K is scored as verl scores it, so `#### 18.` and `#### $18` are wrong."""
    if data_source == GSM8K:
        results = _GSM8K_RESULT.findall(solution_str[-_GSM8K_ENDING:])
        right = bool(results) and results[-1].replace(",", "") == ground_truth
    else:
        right = is_right(solution_str, ground_truth)
    return dict.fromkeys(("score", "acc"), float(right))
