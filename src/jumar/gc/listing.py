"""The findings, for people and as JSON."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from jumar.gc.find import Findings
from jumar.gc.kinds import BY_DEFAULT, ON_REQUEST, Item

_REASONS_SHOWN = 12


def as_json(findings: Findings, stayed: dict[Path, str] | None) -> dict[str, Any]:
    def entry(item: Item) -> dict[str, Any]:
        state = "offered" if not item.chosen else "listed" if stayed is None else "removed"
        sizes = {"bytes": item.frees, "shared_bytes": item.shared}
        return {"path": str(item.path), "kind": item.kind, "state": state} | sizes

    items = [item for item in findings.items if not (item.chosen and item.path in (stayed or {}))]
    return {
        "bytes": sum(item.frees for item in items if item.chosen),
        "items": list(map(entry, items)),
        "kept": [{"path": str(path), "reason": why} for path, why in (findings.kept | (stayed or {})).items()],
        "warnings": [f"{effect}\n{cause}" for effect, cause in findings.warnings.items()],
    }


def as_text(findings: Findings) -> Iterator[str]:
    for (kind, chosen), group in groupby(findings.items, key=lambda item: (item.kind, item.chosen)):
        items = list(group)
        title = f"{(BY_DEFAULT | ON_REQUEST)[kind]}: {total(items)}"
        yield title if chosen else f"{title}, only with `--also {kind}`"
        yield from [f"  {len(items)} files"] if kind == "logs" else map(_line, items)
    reasons = Counter(findings.kept.values())
    yield f"Kept: {len(findings.kept)} results"
    yield from (f"  {count:9}  {reason}" for reason, count in reasons.most_common(_REASONS_SHOWN))
    if len(reasons) > _REASONS_SHOWN:
        yield "  --json has the others, and each result's reason."


def total(items: list[Item]) -> str:
    return decimal(sum(item.frees for item in items))


def _line(item: Item) -> str:
    shared = f"  (and {decimal(item.shared)} that hard links elsewhere keep)" if item.shared else ""
    path = os.path.relpath(item.path) if item.path.is_relative_to(Path.cwd()) else item.path
    return f"  {decimal(item.frees):>9}  {'part of ' * bool(item.released)}{path}{shared}"
