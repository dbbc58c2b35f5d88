"""Lists of hosts: names, ranges such as `npu[01-16,20]`, and MPI hostfiles."""

import re
from collections.abc import Iterator
from pathlib import Path

from jumar.config.document import read_limited
from jumar.errors import fault

MAX_HOSTS = 10_000
_BRACKETS = re.compile(r"\[([0-9,-]+)\]")
_NUMBERS = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def _names(pattern: str) -> Iterator[str]:
    if not (found := _BRACKETS.search(pattern)):
        yield pattern
        return
    for part in found[1].split(","):
        if not (ends := _NUMBERS.fullmatch(part)) or int(ends[2] or ends[1]) < int(ends[1]):
            raise ValueError(f"`{pattern}` must count upwards, as in `npu[01-16,20]`")
        for number in range(int(ends[1]), int(ends[2] or ends[1]) + 1):
            yield from _names(f"{pattern[: found.start()]}{number:0{len(ends[1])}}{pattern[found.end() :]}")


def _add(hosts: dict[str, None], pattern: str) -> None:
    for host in _names(pattern) if len(pattern) < 256 else [pattern[:40] + "…"]:
        if not re.fullmatch(r"\w[\w.@:-]*", host):
            raise ValueError(f"`{host}` is not a host name or a range such as `npu[01-32]`")
        if host in hosts:
            raise ValueError(f"`{host}` is listed twice")
        if len(hosts) == MAX_HOSTS:
            raise ValueError(f"A site has at most {MAX_HOSTS:,} hosts")
        hosts[host] = None


def expand_hosts(patterns: list[str]) -> list[str]:
    hosts: dict[str, None] = {}
    for pattern in patterns:
        _add(hosts, pattern)
    return list(hosts)


def read_hostfile(path: Path, label: str) -> list[str]:
    """Takes `npu01 slots=8` and `npu01:8`. A name or range may stand once for each of its slots."""
    hosts: dict[str, None] = {}
    patterns = set()
    for number, line in enumerate(read_limited(path, label).decode("utf-8-sig", "replace").splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        try:
            if stray := next((word for word in words[1:] if "=" not in word), None):
                raise ValueError(f"`{stray[:40]}` is not an option such as `slots=8`")
            if (pattern := re.sub(r"^([^:]+):\d+$", r"\1", words[0])) not in patterns:
                patterns.add(pattern)
                _add(hosts, pattern)
        except ValueError as error:
            raise fault(f"{label}:{number}", f"{error}.", "Write one host on each line, in UTF-8.") from None
    if not hosts:
        raise fault(label, "The file lists no host.", "Write one host on each line.")
    return list(hosts)
