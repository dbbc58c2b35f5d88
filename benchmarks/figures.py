"""One form for the figures that have a goal, so that `all.py` can gather them."""

import json
import os

GATHER_IN = "JUMAR_BENCHMARK_FIGURES"


def figure(name, value, unit, at_least=None, at_most=None):
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    goal = f">= {at_least:g}" if at_least is not None else f"<= {at_most:g}" if at_most is not None else ""
    line = f"{name:64} {value:9.2f} {unit:4} {goal:9} {'' if not goal else 'met' if met else 'MISSED'}".rstrip()
    print(line, flush=True)
    if path := os.environ.get(GATHER_IN):
        with open(path, "a") as file:  # noqa: PTH123
            print(json.dumps(line), file=file)
