"""Lists of hosts: names, ranges such as `npu[01-16,20]`, and MPI hostfiles."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from jumar.config.document import MAX_BYTES
from jumar.errors import fault

MAX_HOSTS = 10_000
_BRACKETS = re.compile(r"\[([0-9,-]+)\]")
_NUMBERS = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")


def _names(pattern: str) -> Iterator[str]:
    if not (found := _BRACKETS.search(pattern)):
        yield pattern
        return
    for part in found[1].split(","):
        if not (ends := _NUMBERS.fullmatch(part)) or int(ends[2] or ends[1]) < int(ends[1]):
            raise ValueError(f"`{pattern}` must count upwards, as in `npu[01-16,20]`")
        for number in range(int(ends[1]), int(ends[2] or ends[1]) + 1):
            yield from _names(f"{pattern[: found.start()]}{number:0{len(ends[1])}}{pattern[found.end() :]}")


def expand_hosts(patterns: list[str]) -> list[str]:
    hosts: dict[str, None] = {}
    for pattern in patterns:
        for host in islice(_names(pattern) if len(pattern) < 256 else [pattern[:40] + "…"], MAX_HOSTS + 1):
            if not re.fullmatch(r"\w[\w.@:-]*", host):
                raise ValueError(f"`{host}` is not a host name or a range such as `npu[01-32]`")
            if host in hosts:
                raise ValueError(f"`{host}` is listed twice")
            hosts[host] = None
        if len(hosts) > MAX_HOSTS:
            raise ValueError(f"A site has at most {MAX_HOSTS:,} hosts")
    return list(hosts)


def read_hostfile(path: Path, label: str) -> list[str]:
    """Takes `npu01 slots=8` and `npu01:8`. A host may stand once for each of its slots."""
    if path.stat().st_size > MAX_BYTES:
        raise fault(label, f"The file is larger than the limit of {MAX_BYTES >> 20} MiB.")
    hosts: dict[str, None] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        try:
            if stray := next((word for word in words[1:] if "=" not in word), None):
                raise ValueError(f"`{stray[:40]}` is not an option such as `slots=8`")
            hosts |= dict.fromkeys(expand_hosts([re.sub(r"^([^:]+):\d+$", r"\1", words[0])]))
            if len(hosts) > MAX_HOSTS:
                raise ValueError(f"A site has at most {MAX_HOSTS:,} hosts")
        except ValueError as error:
            raise fault(f"{label}:{number}", f"{error}.", "Write one host on each line, in UTF-8.") from None
    return list(hosts)
