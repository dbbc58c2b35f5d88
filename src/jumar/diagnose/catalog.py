"""What is known of log lines. The knowledge itself is in signatures/."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from jumar.diagnose.matcher import Matcher

SAMPLE_STARTS = (b"[response]", b"[prompt]")
"""What verl prints before a model's text."""


class Weight(IntEnum):
    """How much a line says about the cause; most first."""

    CAUSE = 0
    """Names the fault."""
    LIKELY = 1
    """A first-hand error that usually means this."""
    SUSPECT = 2
    """A first-hand error that several faults can produce."""
    SYMPTOM = 3
    """The fault if nothing came before it, and otherwise a consequence: timeouts, broken connections."""
    LOSS = 4
    """Says that a process is gone, not why."""
    ECHO = 5
    """Says only that something failed."""
    HARMLESS = 6
    FINISHED = 7


@dataclass(frozen=True, eq=False)
class Signature:
    name: str
    weight: Weight
    match: list[str] = field(default_factory=list)
    codes: list[int | str] = field(default_factory=list)
    """CANN's runtime return codes (507010) and message codes (EI0002)."""
    in_error: list[str] = field(default_factory=list)
    """Patterns that count only after the word Error. Leading a pattern with that word would slow every search."""
    kind: str = "unknown"
    cause: str = "The run failed with an error that Jumar does not know."
    fix: str = "Read the log around the quoted line."
    retry: bool = False
    bad_host: bool = False
    ends: bool = False
    """A process does not outlive this line."""
    fails_job: bool = False
    """Says that the whole job failed, even after its last step."""
    any_level: bool = False
    """Counts even when logged as a warning or as information."""
    fallback: bool = False
    """Applies only to a line that no other signature matches."""
    in_services: bool = False
    """Counts in the logs of Ray's own services too, which show errors in healthy runs."""
    by_frames: bool = False
    """Gives way to the signature whose `frame` matches a frame of the traceback."""
    frame: str = ""
    recurring: bool = False
    """A run can get over this; it matters when the last steps still show it."""

    @property
    def patterns(self) -> list[str]:
        returned = [code for code in self.codes if isinstance(code, int)]
        return [
            *self.match,
            *(rf"([Cc]ode|result|ret|failed)( is|:| :| ?=)? ?{code}\b" for code in returned),
            *(rf"{code}(:|\)| *\[)" for code in self.codes if code not in returned),
        ]


@dataclass(frozen=True)
class Catalog:
    signatures: list[Signature]
    """The strongest claim on a line comes first."""
    matcher: Matcher
    progress: Matcher
    sample_starts: Matcher
    quoted: re.Pattern[bytes]
    caught: re.Pattern[bytes]
    service_logs: re.Pattern[str]
    not_logs: re.Pattern[str]

    def claim(self, group: int) -> tuple[Signature, bool]:
        """The signature behind one of the matcher's groups, and whether that group is its `in_error`."""
        return self.signatures[group // 2], bool(group % 2)


def _read(name: str) -> Any:
    text = files("jumar.diagnose").joinpath("signatures", f"{name}.yaml").read_text(encoding="utf-8")
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@cache
def catalog() -> Catalog:
    signatures = [
        Signature(name, **{"kind": kind, **entry, "weight": Weight[entry["weight"].upper()]})
        for kind, entries in _read("faults").items()
        for name, entry in entries.items()
    ]
    signatures.sort(key=lambda each: (each.weight is not Weight.HARMLESS, each.fallback, each.weight))
    context = _read("context")
    return Catalog(
        signatures,
        Matcher([group for each in signatures for group in (each.patterns, each.in_error)], once=True),
        Matcher([context["progress"]], once=False),
        Matcher([[re.escape(each.decode()) for each in SAMPLE_STARTS]], once=True),
        re.compile("|".join(context["quoted"]).encode()),
        re.compile("|".join(context["caught"]).encode()),
        re.compile("|".join(context["service_logs"])),
        re.compile("|".join(context["not_logs"])),
    )
