"""The planner's layouts, for a terminal and as JSON."""

import shlex
from collections.abc import Iterator
from typing import Any

from jumar.preflight.devices import GIB
from jumar.preflight.planner import Layouts
from jumar.preflight.search import Choice, Rollout


def _rollout(rollout: Rollout) -> dict[str, Any]:
    return rollout.sizes | {"weight_bytes": round(rollout.weights), "kv_cache_tokens": rollout.cached_tokens}


def as_json(layouts: Layouts) -> dict[str, Any]:
    return {
        "parameters": layouts.shape.parameters,
        "nodes": layouts.nodes,
        "devices_per_node": layouts.devices_per_node,
        "host_memory_bytes": layouts.host_memory,
        "fewest_nodes": layouts.fewest_nodes,
        "sequence_length": layouts.sequence,
        "layouts": [
            {
                "engine": choice.engine,
                **choice.sizes,
                "rollout": _rollout(choice.rollout),
                "peak_bytes": round(choice.peak),
                "host_bytes": round(choice.host),
                "cost": round(choice.seconds / layouts.choices[0].seconds, 3),
                "overrides": layouts.overrides(choice),
            }
            for choice in layouts.choices
        ],
        "rollouts": [
            _rollout(each) | {"cost": round(each.seconds / layouts.rollouts[0].seconds, 3)} for each in layouts.rollouts
        ],
    }


def as_text(layouts: Layouts, top: int, pick: int) -> Iterator[str]:
    choices, size = layouts.choices, f"{layouts.nodes} x {layouts.devices_per_node} devices"
    yield f"{layouts.shape.parameters / 1e9:,.2f}B parameters, sequences of {layouts.sequence:,} tokens."
    if not layouts.fewest_nodes:
        yield "No layout fits, on any number of hosts. Shorten the sequences, or give fewer overrides."
        return
    hosts = f", with {layouts.host_memory // GIB:,} GiB each" if layouts.host_memory else ""
    yield f"The fewest hosts that can work{hosts}: {layouts.fewest_nodes}."
    if not choices:
        yield f"No layout on {size} passes every rule and fits."
        return
    yield f"Layouts on {size} that pass every rule and fit: {len(choices)}. The best by the update's cost:\n"
    header = [
        "",
        "cost",
        "engine",
        "TP",
        "PP",
        "CP",
        "EP",
        "ETP",
        "DP",
        "ends",
        "Adam on",
        "rollout",
        "device GiB",
        "host GiB",
    ]
    rows = [header, *([str(rank), *_row(choice, choices[0])] for rank, choice in enumerate(choices[:top], 1))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.rjust, row, widths)) for row in rows)
    pick = min(pick, len(choices))
    yield f"\nOverrides for layout {pick}:"
    yield " \\\n".join(f"  {shlex.quote(word)}" for word in layouts.overrides(choices[pick - 1]))


def _row(choice: Choice, best: Choice) -> list[str]:
    sizes, rollout = choice.sizes, choice.rollout.sizes
    ends = [sizes["first_stage_layers"], sizes["last_stage_layers"]]
    return [
        f"{choice.seconds / best.seconds:.2f}",
        choice.engine,
        *(str(sizes[name]) for name in ("tensor", "pipeline", "context", "expert", "expert_tensor", "data")),
        "/".join(str(end or "-") for end in ends) if any(ends) else "",
        "host" if sizes["optimizer_on_host"] else "device",
        f"TP {rollout['tensor']}" + f" x DP {rollout['data']}" * (rollout["data"] > 1),
        f"{choice.peak / GIB:.1f}",
        f"{choice.host / GIB:,.0f}",
    ]
