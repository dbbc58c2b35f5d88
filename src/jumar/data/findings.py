"""Count the rows that deserve a look, and name them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

LONG_CHARACTERS = 8000
MOST_NAMED = 10_000
_MOST_SHOWN = 10

_KINDS = {
    "empty_questions": "No question",
    "empty_answers": "No answer",
    "unclear_numbers": "Number that a scorer will not read as one (write it like -1234.5)",
    "duplicates": "Duplicate of an earlier row",
    "conflicts": "Conflicting answers to one prompt",
    "long_prompts": "Very long prompt",
    "overlap": "Overlap of training rows with held-out problems",
    "in_several_sources": "Also in an earlier source of the mixture",
}


@dataclass
class Finding:
    left_out: int = 0
    kept: int = 0
    places: list[str] = field(default_factory=list)


class Findings(dict[str, Finding]):
    def __init__(self) -> None:
        super().__init__({kind: Finding() for kind in _KINDS})

    def note(self, kind: str, count: int, places: Iterable[str], kept: bool) -> None:
        finding = self[kind]
        finding.kept += count * kept
        finding.left_out += count * (not kept)
        # A duplicate loses nothing, and DAPO's file has over a million.
        room = (_MOST_SHOWN if kind == "duplicates" else MOST_NAMED) - len(finding.places)
        finding.places += islice(places, room)

    def lines(self) -> Iterator[str]:
        for kind, finding in self.items():
            if count := finding.kept + finding.left_out:
                fates = {"left out": finding.left_out, "kept": finding.kept}
                yield f"{_KINDS[kind]}: {', '.join(f'{rows:,} {fate}' for fate, rows in fates.items() if rows)}"
                yield from (f"  {place}" for place in finding.places[:_MOST_SHOWN])
                if count > _MOST_SHOWN:
                    yield f"  and {count - _MOST_SHOWN:,} more"
