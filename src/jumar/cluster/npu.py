"""Judge a host's NPUs from what `npu-smi` and `hccn_tool` print. Nothing here runs a program."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

Outputs = Mapping[tuple[str, ...], tuple[int, str]]
"""The exit code and text of each probe."""

_SMI = ("npu-smi", "info")
_BUSY_MB = 6144  # an idle device shows about 3,000 MB in use
_FLAPS_A_DAY = 3
_BROKEN = {"alarm", "critical", "unknown"}
_NO_ADDRESS = "0.0.0.0"
_NOT_FOUND = 127

_CARD_ROW = re.compile(r"\|\s*(\d{1,9})\s+([^|\s][^|]*?)\s*\|\s*([A-Za-z]+)\s*\|[^|]*\|")
_CHIP_ROW = re.compile(r"\|\s*(\d{1,9})?(?:\s+\d{1,9})?\s*\|\s*(?:\w+:\w+:\w+\.\w+|NA)\s*\|([^|]*)\|")
_PROCESS_ROW = re.compile(r"\|\s*(\d{1,9})(?:\s+(\d{1,9}))?\s*\|\s*(\d{1,9})\s*\|([^|]*)\|.*")
_USAGE = re.compile(r"\b(\d{1,9})\s*/\s*(\d{1,9})\s*$")

_ANSWERS = {
    "link": r"link status\s*:\s*(UP|DOWN)\b",
    "net_health": r"net health status\s*:[ \t]*(\S[^\r\n]*)",
    "ip": r"ipaddr\s*:\s*([\d.]{7,})|no ip was preset",
    "netdetect": r"netdetect address\s*:[ \t]*([\d.]*)",
    "gateway": r"default gateway\s*:[ \t]*([\d.]*)|no gateway",
    "lldp": r"Ifname\s*:[ \t]*(\S+)",
    "tls": r"tls switch\s*\[([01])\]",
    "link_stat": r"(?s)(current time.*)",
}
"""For each of hccn_tool's queries, how its answer reads. No group, or an empty one, means that nothing is set."""


@dataclass(frozen=True)
class Problem:
    cause: str
    fix: str
    blocking: bool


@dataclass(frozen=True)
class Device:
    """One chip: an A2 card has one, an A3 card two."""

    card: int
    chip: int
    model: str
    health: str
    used_mb: int
    total_mb: int
    processes: list[str]


@dataclass(frozen=True)
class Listing:
    devices: list[Device]
    complete: bool


def probes(devices: int, visible: Sequence[int] = ()) -> list[list[str]]:
    """`visible` is ASCEND_RT_VISIBLE_DEVICES; without it a run takes a host's first devices."""
    return [list(_SMI), *(list(_probe(index, query)) for index in _used(devices, visible) for query in _ANSWERS)]


def judge(outputs: Outputs, devices: int, links: bool, visible: Sequence[int] = ()) -> list[Problem]:
    used = _used(devices, visible)
    problems = list(_device_problems(*outputs.get(_SMI, (1, "")), used))
    return problems + list(_link_problems(outputs, used)) if links else problems


def across_hosts(outputs_by_host: Mapping[str, Outputs]) -> dict[str, list[Problem]]:
    """What must agree, or differ, between hosts. Every host has an entry."""
    problems: dict[str, list[Problem]] = {host: [] for host in outputs_by_host}
    switches = {host: set(_answers(outputs, "tls").values()) for host, outputs in outputs_by_host.items()}
    for host, own, usual, example in _odd_ones_out(switches):
        cause = f"The devices' TLS switch is {own} here and {usual} on {example}, so HCCL cannot connect them."
        problems[host].append(Problem(cause, f"Run `hccn_tool -i N -tls -s enable {usual}` for each device.", True))
    models = {
        host: {f"{each.model} with {each.total_mb} MB" for each in read_listing(outputs.get(_SMI, (1, ""))[1]).devices}
        for host, outputs in outputs_by_host.items()
    }
    for host, own, usual, example in _odd_ones_out(models):
        cause = f"The devices are {own} here and {usual} on {example}."
        problems[host].append(Problem(cause, "Use hosts of one model: the weakest sets the limits for all.", False))
    owners: dict[str, dict[str, int]] = defaultdict(dict)
    addresses = {host: _addresses(outputs) for host, outputs in outputs_by_host.items()}
    for host in addresses:
        for index, address in addresses[host].items():
            owners[address][host] = index
    for host in addresses:
        if clashes := [
            f"device {index} has {address}, as has device {owners[address][other]} of {other}"
            for index, address in addresses[host].items()
            if (other := next((each for each in owners[address] if each != host), None)) is not None
        ]:
            problems[host].append(Problem(f"Device addresses are not unique: {'; '.join(clashes)}.", _SET_IP, True))
    return problems


def read_listing(text: str) -> Listing:
    """The tables of `npu-smi info`. Their columns move between driver releases, so only the bars are trusted."""
    rows = [" ".join(line.split()) for line in text.splitlines() if line.lstrip().startswith(("|", "+"))]
    devices: dict[tuple[int, int], Device] = {}
    read = 0
    for above, row in zip(["", *rows], rows, strict=False):
        if (card := _CARD_ROW.fullmatch(above)) and (chip := _CHIP_ROW.fullmatch(row)):
            if usage := _USAGE.search(chip[2]):
                place = int(card[1]), int(chip[1] or 0)
                devices[place] = Device(*place, card[2], card[3], int(usage[1]), int(usage[2]), [])
                read += 2
        elif (held := _PROCESS_ROW.fullmatch(row)) and (device := devices.get((int(held[1]), int(held[2] or 0)))):
            device.processes.append(f"{held[3]} ({held[4].strip()})".removesuffix(" ()"))
            read += 1
    numbered = sum(bool(re.match(r"\| ?\d", row)) for row in rows)
    return Listing(list(devices.values()), bool(devices) and read >= numbered and rows[-1].startswith("+"))


def _used(devices: int, visible: Sequence[int]) -> Sequence[int]:
    return visible[:devices] or range(devices)


def _probe(index: int, query: str) -> tuple[str, ...]:
    return "hccn_tool", "-i", str(index), f"-{query}", "-g"


def _named(indices: Iterable[int]) -> str:
    numbers = [str(index) for index in indices]
    return f"device{'s' * (len(numbers) > 1)} {', '.join(numbers)}"


def _unread(command: str, code: int, text: str, unchecked: str) -> Problem:
    said = next((" ".join(line.split())[:200] for line in text.splitlines() if line.strip(" +-=")), "no output")
    fix = "Run it on the host and judge its output yourself."
    if code == _NOT_FOUND:
        fix = "Put it on the PATH (the driver keeps it in /usr/local/Ascend/driver/tools), or mount it."
    return Problem(f"Could not read `{command}` (exit code {code}: {said}). Not checked: {unchecked}.", fix, False)


def _device_problems(code: int, text: str, used: Sequence[int]) -> Iterator[Problem]:
    listing = read_listing(text)
    found = len(listing.devices)
    if not found and "because the device is used" in text:
        yield Problem("Another container holds the devices.", "Stop it; `docker ps` on the host lists them.", True)
        return
    if code or not listing.complete:
        yield _unread("npu-smi info", code, text, "the devices' number, health and use")
    elif used and found <= max(used):
        cause = f"The host shows {found} device{'s' * (found > 1)}, and the run needs {max(used) + 1}."
        yield Problem(cause, "Lower devices_per_node, or pass every /dev/davinci* into the container.", True)
    devices = {index: device for index, device in enumerate(listing.devices) if index in used}
    for index, device in devices.items():
        look = f"`npu-smi info -t health -i {device.card} -c {device.chip}` gives the error code."
        cause = f"Device {index} has health {device.health}, not OK (NPU {device.card}, chip {device.chip})."
        if device.health.lower() in _BROKEN:
            yield Problem(cause, f"Use another host. {look}", True)
        elif device.health.lower() != "ok":
            yield Problem(cause, look, False)
    elsewhere = "or choose free devices with ASCEND_RT_VISIBLE_DEVICES."
    if held := [f"device {index} by pid {', '.join(d.processes)}" for index, d in devices.items() if d.processes]:
        yield Problem(f"Other processes hold {'; '.join(held)}.", f"Wait for them or end them, {elsewhere}", True)
    if full := {index: d.used_mb for index, d in devices.items() if not d.processes and d.used_mb > _BUSY_MB}:
        cause = f"Up to {max(full.values())} MB are in use on {_named(full)}, by processes that cannot be seen here."
        yield Problem(cause, f"Find them with `npu-smi info` outside any container, {elsewhere}", True)


def _answers(outputs: Outputs, query: str) -> dict[int, str]:
    """By device, leaving out what cannot be read."""
    return {
        int(argv[2]): (match[1] or "").strip()
        for argv, (_, text) in outputs.items()
        if argv[3:4] == (f"-{query}",) and (match := re.search(_ANSWERS[query], text, re.I))
    }


def _addresses(outputs: Outputs) -> dict[int, str]:
    return {index: address for index, address in _answers(outputs, "ip").items() if _is_set(address)}


def _is_set(address: str) -> bool:
    return address not in ("", _NO_ADDRESS)


_SET_IP = "Give each device its own address with `hccn_tool -i N -ip -s address A netmask M`."


def _link_problems(outputs: Outputs, used: Sequence[int]) -> Iterator[Problem]:
    answers = {query: {i: a for i, a in _answers(outputs, query).items() if i in used} for query in _ANSWERS}
    down = [index for index, state in answers["link"].items() if state.upper() == "DOWN"]
    unaddressed = [index for index, address in answers["ip"].items() if not _is_set(address)]
    up = [index for index in used if index not in down + unaddressed]  # the other checks would only repeat those two
    untargeted = [index for index in up if not _is_set(answers["netdetect"].get(index, "unread"))]
    health = {i: state for i, state in answers["net_health"].items() if i in up and i not in untargeted}
    failing = {index: state for index, state in health.items() if state.lower() not in ("success", "init")}
    addresses = {index: address for index, address in _addresses(outputs).items() if index in used}
    uses = Counter(addresses.values())
    tls = answers["tls"]
    cable = "Check the cable, the optical module (`hccn_tool -i N -optical -g`) and the switch port."
    checks: list[tuple[Iterable[int], str, str, bool]] = [
        (down, "The link is down on {}.", cable, True),
        (unaddressed, "No IP address is set on {}.", _SET_IP, True),
        ([i for i in addresses if uses[addresses[i]] > 1], "One IP address is shared by {}.", _SET_IP, True),
        (
            failing,
            f"The network health is {' or '.join(sorted(set(failing.values())))}, not Success, on {{}}.",
            "The device cannot reach its `hccn_tool -i N -netdetect -g` address: check that, and the switch.",
            True,
        ),
        (
            [index for index in tls if tls[index] == "1"] if len(set(tls.values())) > 1 else [],
            "The TLS switch is on for {} and off for the others, so HCCL cannot connect them.",
            "Set it alike everywhere with `hccn_tool -i N -tls -s enable 0` (or 1).",
            True,
        ),
        (
            sorted(untargeted + [index for index, state in health.items() if state.lower() == "init"]),
            "The network health has not been tested on {}.",
            "Give it an address to test, usually the gateway: `hccn_tool -i N -netdetect -s address A`.",
            False,
        ),
        (
            [index for index in up if not _is_set(answers["gateway"].get(index, "unread"))],
            "No gateway is set on {}, which matters if the hosts' devices are on different subnets.",
            "Set it with `hccn_tool -i N -gateway -s gateway A`.",
            False,
        ),
        (
            [index for index in up if _recent_drops(answers["link_stat"].get(index, "")) >= _FLAPS_A_DAY],
            f"The link dropped {_FLAPS_A_DAY} times or more in the last day on {{}}.",
            cable,
            False,
        ),
    ]
    for indices, cause, fix, blocking in checks:
        if indices:
            yield Problem(cause.replace("{}", _named(indices)), fix, blocking)
    unread = {query: indices for query in _ANSWERS if (indices := [i for i in up if i not in answers[query]])}
    if unread:
        query, indices = next(iter(unread.items()))
        argv = _probe(indices[0], query)
        unchecked = f"{', '.join(unread)} of {_named(sorted(set().union(*unread.values())))}"
        yield _unread(" ".join(argv), *outputs.get(argv, (1, "")), unchecked)


def _recent_drops(record: str) -> int:
    """The record starts with the device's present time."""
    events = []
    for stamp, drop in re.findall(r"(\w{3} +\d+ [\d:]{8} \d{4})( +LINK DOWN)?", record):
        with suppress(ValueError):
            events.append((datetime.strptime(stamp, "%b %d %H:%M:%S %Y"), drop))
    return sum(events[0][0] - time <= timedelta(days=1) for time, drop in events if drop)


def _odd_ones_out(values: Mapping[str, set[str]]) -> Iterator[tuple[str, str, str, str]]:
    """Each host that differs from most: the host, its value, the usual one, and a host that has that."""
    uniform = {host: min(own) for host, own in values.items() if len(own) == 1}
    for usual, _ in Counter(uniform.values()).most_common(1):
        example = next(host for host, own in uniform.items() if own == usual)
        yield from ((host, own, usual, example) for host, own in uniform.items() if own != usual)
