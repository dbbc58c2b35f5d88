"""From sources to train.parquet and test.parquet: split, separate, sample, mix and write."""

import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jumar.config.sections.data import Data
from jumar.data.arithmetic import arithmetic_rows
from jumar.data.catalog import ALL_ROWS, ARITHMETIC
from jumar.data.findings import Findings
from jumar.data.rows import Rows, read_rows
from jumar.data.screening import Pool, hashes_of, passed, scrambled, screen
from jumar.data.sources import Part
from jumar.data.spool import Spool
from jumar.errors import fault
from jumar.progress import log
from jumar.store.files import replacing

SPLITS = ("train", "test")
_MOST_HELD_OUT = 200
MAX_REPEATED_ROWS = 20_000_000

Files = dict[str, list[Path]]


@dataclass
class _Taken:
    part: Part
    read: int = 0
    columns: dict[str, str] = field(default_factory=dict)
    pools: dict[str, Pool] = field(default_factory=dict)


def assemble(data: Data, sources: list[tuple[Part, Files]], folder: Path) -> dict[str, Any]:
    """Writes both files or neither, and returns what became of the rows."""
    findings = Findings()
    with tempfile.TemporaryFile(dir=folder) as file, ExitStack() as drafts:
        spool = Spool(file)
        try:
            taken = [_take(data, part, files, spool, findings) for part, files in sources]
            _separate(taken, data.seed, spool, findings)
        finally:
            for line in findings.lines():
                log.warning("%s", line)
        counts = {}
        for split in SPLITS:
            rows = [np.tile(each.pools[split].rows, _repeats(each, split)) for each in taken if split in each.pools]
            counts[split] = spool.write(
                _interleaved(rows), drafts.enter_context(replacing(folder / f"{split}.parquet"))
            )
    totals = {split: sum(found.values()) for split, found in counts.items()}
    log.info("Rows: %s to train on, %s held out", *(f"{count:,}" for count in totals.values()))
    return {
        "rows": totals,
        "data_sources": counts,
        "sources": [
            {"name": each.part.name, "read": each.read, "columns": each.columns}
            | {split: len(each.pools.get(split, ())) for split in SPLITS}
            for each in taken
        ],
        "findings": {kind: asdict(finding) for kind, finding in findings.items()},
    }


def _take(data: Data, part: Part, files: Files, spool: Spool, findings: Findings) -> _Taken:
    taken, tested_elsewhere = _Taken(part), bool(data.test or data.test_file)

    def batches(split: str) -> Iterator[Rows]:
        if part.source.dataset == ARITHMETIC:
            yield arithmetic_rows(part)
        count = 0
        for path in files.get(split, []):
            for rows in read_rows(path, part, split, count, taken.columns):
                count += len(rows.problems)
                yield rows

    uses = ["test"] if part.for_test else SPLITS if part.has_splits and not tested_elsewhere else ["train"]
    for use in uses:
        taken.pools[use], read = screen(batches(use if part.has_splits else ALL_ROWS), part, spool, findings)
        taken.read += read
        if not taken.pools[use]:
            fix = "Put right what is listed above, or name the kind of row under `keep` (`--keep`)."
            raise fault(part.name, f"None of its {read:,} rows can be used.", fix)
    if taken.columns:
        log.info("%s: %s", part.name, ", ".join(f"the {role} is `{name}`" for role, name in taken.columns.items()))
    if not part.for_test and not part.has_splits and (data.held_out or not tested_elsewhere):
        taken.pools = _hold_out(taken.pools["train"], part, data)
    return taken


def _ranks(pool: Pool, seed: int) -> Any:
    """Each row's problem's turn in a draw. It depends on the problem alone, so other edits to a file barely move it."""
    return np.unique(scrambled(scrambled(pool.problems ^ hashes_of([str(seed)]))), return_inverse=True)[1]


def _hold_out(pool: Pool, part: Part, data: Data) -> dict[str, Pool]:
    if part.source.dataset == ARITHMETIC:  # generated from easy to hard, so it is shuffled whole
        draws = random.Random(data.seed)
        # Of Python's random functions, only random() is promised to stay the same between releases.
        pool, ranks = pool[np.argsort([draws.random() for _ in pool.rows])], np.arange(len(pool))
    else:
        ranks = _ranks(pool, data.seed)
    problems = int(ranks.max()) + 1
    if (count := data.held_out or max(1, min(_MOST_HELD_OUT, problems // 10))) >= problems:
        cause = f"Holding out {count:,} of {problems:,} problems leaves none to train on."
        raise fault(part.name, cause, "Lower `held_out` (`--held-out`), add problems, or give a `test_file`.")
    # Held-out rows stand in the order drawn, so that the first few are a fair sample.
    return {"train": pool[ranks >= count], "test": pool[np.argsort(ranks, kind="stable")[: (ranks < count).sum()]]}


def _separate(taken: list[_Taken], seed: int, spool: Spool, findings: Findings) -> None:
    """Take the held-out problems out of every source's training rows, and apply each source's `rows`."""
    for each in taken:
        if each.part.for_test:
            each.pools["test"] = _sample(each.pools["test"], each.part, seed)
    held_out = np.concatenate([each.pools["test"].problems for each in taken if "test" in each.pools])
    earlier = held_out[:0]
    for each in (each for each in taken if "train" in each.pools):
        pool, kept = each.pools["train"], "overlap" in each.part.source.keep
        pool = pool[passed(findings, "overlap", np.isin(pool.problems, held_out), _placer(spool, pool), kept)]
        if not pool:
            fix = "Remove `test_file` to hold some out, or write `keep: overlap` to score on what is trained on."
            raise fault(each.part.name, "Every one of its problems is also among the held-out ones.", fix)
        each.pools["train"] = pool = _sample(pool, each.part, seed)
        passed(findings, "in_several_sources", np.isin(pool.problems, earlier), _placer(spool, pool), True)
        earlier = np.concatenate([earlier, pool.problems])


def _placer(spool: Spool, pool: Pool) -> Callable[[int], str]:
    return lambda row: spool.place(pool.rows[row])


def _sample(pool: Pool, part: Part, seed: int) -> Pool:
    if not part.source.rows:
        return pool
    if part.source.rows > len(pool):
        log.warning("%s has only %d rows to take, not %d", part.name, len(pool), part.source.rows)
    return pool[np.sort(np.argsort(_ranks(pool, seed), kind="stable")[: part.source.rows])]


def _repeats(taken: _Taken, split: str) -> int:
    part, rows = taken.part, len(taken.pools[split])
    repeat = part.source.repeat if part.for_test or split == "train" else 1
    if repeat > 1 and rows * repeat > MAX_REPEATED_ROWS:
        cause = f"{rows:,} rows x {repeat:,} are past the limit of {MAX_REPEATED_ROWS:,} repeated rows."
        raise fault(part.where("repeat"), cause, "Raise `trainer.total_epochs` to see the same rows more often.")
    return repeat


def _interleaved(sources: list[Any]) -> Any:
    """Every stretch holds each source in proportion, also where verl is told not to shuffle."""
    progress = np.concatenate([(np.arange(len(rows)) + 0.5) / len(rows) for rows in sources])
    return np.concatenate(sources)[np.argsort(progress, kind="stable")]
