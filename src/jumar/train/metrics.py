"""One row of metrics for each step, however many attempts the run took."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

from jumar.config.verl.release import version_of
from jumar.store.files import read_json_lines, write_json_lines, write_text

HISTORY, TABLE = "metrics.jsonl", "metrics.csv"
LIVE = ".attempt-metrics.jsonl"  # verl empties its file each time it starts
REWARD = "critic/score/mean"
STEP_SECONDS, SAVE_SECONDS, TEST_SECONDS = "timing_s/step", "timing_s/save_checkpoint", "timing_s/testing"
_CONSOLE_LINE = re.compile(r"(?:^|^\(\w+ pid=[^)]*\) )step:(\d{1,9}) - (.+)")
_NUMBER = re.compile(r"(?:np\.\w+\()?(-?\d+\.?\d*(?:e[-+]?\d+)?)\)?")

Row = dict[str, Any]


def _flat(entry: dict[str, Any]) -> Row:
    return {"step": None, **entry["data"]} | {"step": entry["step"]}


def read_history(run: Path) -> list[Row]:
    by_step: dict[int, Row] = {}
    for row in [*read_json_lines(run / HISTORY), *map(_flat, read_json_lines(run / LIVE))]:
        by_step.setdefault(row["step"], {}).update(row)  # validation on resuming repeats a step's number
    return [by_step[step] for step in sorted(by_step)]


def write_history(run: Path, rows: list[Row], through: int) -> None:
    """Steps after the checkpoint will be trained again, so their rows go."""
    rows = [row for row in rows if row["step"] <= through]
    # verl saves before it logs. A kill in between leaves a step that is worth keeping, but has no figures.
    if through and (not rows or rows[-1]["step"] < through):
        rows.append({"step": through})
    write_json_lines(run / HISTORY, rows)
    table = io.StringIO()
    writer = csv.DictWriter(table, ["step", *sorted({name for row in rows for name in row} - {"step"})])
    writer.writeheader()
    writer.writerows(rows)
    write_text(run / TABLE, table.getvalue())
    (run / LIVE).unlink(missing_ok=True)


def has_file_logger(release: str | None) -> bool:
    """Before 0.7.1, verl's file logger never flushes, and stops training at the first NumPy integer."""
    return version_of(release or "") >= (0, 7, 1)


def record_console_line(run: Path, line: str) -> None:
    """Write what the file logger would have, from a line such as `step:3 - critic/score/mean:np.float32(0.5)`."""
    if found := _CONSOLE_LINE.search(line):
        pairs = (pair.rpartition(":") for pair in found[2].split(" - "))
        numbers = ((name, _NUMBER.fullmatch(text.strip())) for name, _, text in pairs)
        data = {name: float(number[1]) if number else None for name, number in numbers}
        with (run / LIVE).open("a") as file:
            print(json.dumps({"step": int(found[1]), "data": data}), file=file)


class LiveMetrics:
    def __init__(self, run: Path) -> None:
        self._path, self._offset = run / LIVE, 0

    def new_rows(self) -> list[Row]:
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines = file.read().split(b"\n")[:-1]
        self._offset += sum(len(line) + 1 for line in lines)
        return [_flat(json.loads(line)) for line in lines]
