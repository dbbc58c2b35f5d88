"""Read one source, and leave out the rows that nothing can be learnt from."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from jumar.data.findings import LONG_CHARACTERS, Findings
from jumar.data.rows import Rows
from jumar.data.sources import Part
from jumar.data.spool import Spool

_ODD = np.uint64(0x9E3779B97F4A7C15)
# 1234,5 and 1.234,5 and 1 234, and the accountants' (12.5) and 12.5-. But 1,2 is more often a pair.
_UNCLEAR_NUMBER = re.compile(
    r"-?(\d{2,},\d|0,\d+|\d{4,},\d\d|\d{1,3}(\.\d{3})+,\d+|\d{1,3}(\s\d{3})+([.,]\d+)?)|\([\d.]+\)|\d[\d.,]*-"
)


@dataclass(frozen=True)
class Pool:
    """Rows of the spool, each with the hash of its problem."""

    rows: Any
    problems: Any

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> "Pool":
        return Pool(self.rows[chosen], self.problems[chosen])


def scrambled(hashes: Any) -> Any:
    return (hashes ^ (hashes >> np.uint64(31))) * _ODD


def hashes_of(texts: list[str]) -> Any:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64, len(texts))


def passed(findings: Findings, kind: str, found: Any, place: Callable[[int], str], kept: bool) -> Any:
    """Notes the rows found, and returns the mask of those that go on."""
    rows = np.flatnonzero(found)
    findings.note(kind, len(rows), map(place, map(int, rows)), kept)
    return ~found | kept


def screen(batches: Iterable[Rows], part: Part, spool: Spool, findings: Findings) -> tuple[Pool, int]:
    """Returns the usable rows, and how many were read."""
    keep, limit, first, read = part.source.keep, part.source.max_characters, len(spool), 0
    seen: set[int] = set()
    problems, repeats = [], []
    for rows in batches:
        read += len(rows.problems)
        place = rows.batch.place
        usable = passed(findings, "empty_questions", _empty(rows.problems), place, False)
        usable &= passed(findings, "empty_answers", usable & _empty(rows.answers), place, "empty_answers" in keep)
        hashes = hashes_of(rows.problems)
        repeated = np.zeros(len(usable), bool)
        repeated[usable] = _seen_before((hashes ^ scrambled(hashes_of(rows.answers)))[usable].tolist(), seen)
        usable &= passed(findings, "duplicates", repeated, place, "duplicates" in keep)
        long = usable & (rows.characters > (limit or LONG_CHARACTERS))
        usable &= passed(findings, "long_prompts", long, _with_length(rows), not limit)
        if unclear := set(filter(_UNCLEAR_NUMBER.fullmatch, set(rows.answers))):
            found = usable & np.array([answer in unclear for answer in rows.answers])
            passed(findings, "unclear_numbers", found, place, True)
        spool.add(rows.batch, usable)
        problems.append(hashes[usable])
        repeats.append(repeated[usable])
    pool = Pool(np.arange(first, len(spool)), np.concatenate(problems))
    return _without_conflicts(pool, np.concatenate(repeats), spool, findings, "conflicts" in keep), read


def _empty(texts: list[str]) -> Any:
    return ~np.fromiter(map(bool, texts), bool, len(texts))


def _seen_before(keys: list[int], seen: set[int]) -> list[bool]:
    answers = []
    for key in keys:
        answers.append(key in seen)
        seen.add(key)
    return answers


def _with_length(rows: Rows) -> Callable[[int], str]:
    return lambda row: f"{rows.batch.place(row)} ({rows.characters[row]:,} characters)"


def _without_conflicts(pool: Pool, repeated: Any, spool: Spool, findings: Findings, kept: bool) -> Pool:
    """Of two answers to one prompt at least one is wrong, and nothing says which."""
    problems, counts = np.unique(pool.problems[~repeated], return_counts=True)
    conflicting = np.isin(pool.problems, problems[counts > 1])
    named = pool[conflicting]
    order = np.argsort(named.problems, kind="stable")
    first = order[np.searchsorted(named.problems[order], named.problems)]

    def place(row: int) -> str:
        other = "" if first[row] == row else f" (same prompt as {spool.place(named.rows[first[row]])})"
        return spool.place(named.rows[row]) + other

    findings.note("conflicts", len(named), map(place, np.argsort(first, kind="stable")), kept)
    return pool[~conflicting | kept]
