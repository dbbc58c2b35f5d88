"""Findings and memory plans, for a terminal and as JSON."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from jumar.config.verl.values import Unresolved
from jumar.preflight.devices import GIB, gib
from jumar.preflight.engine import engine_of
from jumar.preflight.finding import passes
from jumar.preflight.memory import Phase, cached_tokens, serving_memory, training_memory
from jumar.preflight.run import BadValue, Moot, Run, Unjudged
from jumar.preflight.verdict import Verdict

_BAR = 24
_ORDER = ["rollout", "log-probabilities", "update", "weight sync", "checkpoint", "serving"]
_COLUMNS = {
    "weights": ("weights", "reference", "gathered layers", "staged weights"),
    "gradients": ("gradients", "gathered gradients"),
    "optimizer": ("optimizer",),
    "activations": ("activations", "logits", "engine workspace"),
    "engine": ("engine weights",),
    "KV cache": ("KV cache",),
    "other": ("driver", "transfer buffers"),
}


def _memory(run: Run) -> dict[str, Any] | None:
    with suppress(BadValue, Moot, Unjudged, Unresolved):
        training = training_memory(run) if run.stage == "train" else None
        phases = sorted(
            training.phases if training else [serving_memory(run)], key=lambda phase: _ORDER.index(phase.name)
        )
        assert run.device
        return {
            "stage": run.stage,
            "device": run.device.name,
            "device_bytes": run.device.memory,
            "parameters": run.shape.parameters,
            "phases": [
                _phase(phase)
                for _, alike in groupby(phases, lambda phase: phase.name)
                for phase in _distinct(list(alike))
            ],
            "kv_cache_tokens": cached_tokens(engine_of(run)),
            "host_bytes": round(sum(training.host.values())) if training else None,
            "checkpoint_bytes": round(training.checkpoint) if training else None,
        }
    return None


def _distinct(stages: list[Phase]) -> list[Phase]:
    """A phase that is the same in every stage takes one row."""
    return [replace(stages[0], stage=None)] if all(each.parts == stages[0].parts for each in stages) else stages


def _phase(phase: Phase) -> dict[str, Any]:
    parts = {name: round(size) for name, size in phase.parts.items()}
    return {"name": phase.label, "bytes": round(phase.total), "at_least": round(phase.floor), "parts": parts}


def as_json(verdict: Verdict) -> dict[str, Any]:
    findings = [finding.as_json() for finding in verdict.findings]
    return {
        "ok": passes(verdict.findings),
        "findings": findings,
        "memory": list(filter(None, map(_memory, verdict.runs))),
    }


def as_text(verdict: Verdict) -> Iterator[str]:
    for memory in filter(None, map(_memory, verdict.runs)):
        yield from _table(memory)
        yield ""
    for finding in verdict.findings:
        yield f"{finding.level}: {finding.as_error()}\n"
    errors = sum(finding.level == "error" for finding in verdict.findings)
    counts = {"error": errors, "warning": len(verdict.findings) - errors}
    summary = ", ".join(f"{count} {name}{'s' * (count != 1)}" for name, count in counts.items())
    yield f"{'This cannot work' if errors else 'Passed'}: {summary}."


def _table(memory: dict[str, Any]) -> Iterator[str]:
    size, what = memory["device_bytes"], "Training" if memory["stage"] == "train" else "Serving"
    yield (
        f"{what} {memory['parameters'] / 1e9:,.2f}B parameters: estimated GiB on each device, "
        f"of {size / GIB:.0f} ({memory['device']})"
    )
    width = max(len(phase["name"]) for phase in memory["phases"])
    yield "  ".join([" " * width, *_COLUMNS, "  total"])
    for phase in memory["phases"]:
        sums = {name: sum(phase["parts"].get(part, 0) for part in parts) / GIB for name, parts in _COLUMNS.items()}
        cells = [(f"{value:.1f}" if value else "").rjust(len(name)) for name, value in sums.items()]
        bar = ("#" * min(_BAR, round(_BAR * phase["bytes"] / size))).ljust(_BAR, ".") + " over" * (
            phase["bytes"] > size
        )
        yield "  ".join([phase["name"].ljust(width), *cells, f"{phase['bytes'] / GIB:7.1f}", bar])
    notes = [f"The KV cache holds {memory['kv_cache_tokens']:,} tokens."] * bool(memory["kv_cache_tokens"])
    if memory["host_bytes"]:
        notes.append(
            f"The fullest host needs {gib(memory['host_bytes'])}, and a checkpoint {gib(memory['checkpoint_bytes'])}."
        )
    yield from [" ".join(notes)] * bool(notes)
