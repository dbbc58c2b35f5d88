"""The devices that memory is planned for."""

import re
from dataclasses import dataclass

GIB = 1 << 30


@dataclass(frozen=True)
class Device:
    name: str
    memory: int
    per_node: int = 8
    reserved: int = 2 * GIB
    """What the driver and the collectives' buffers take before any tensor exists."""
    host_memory: int | None = None


# An idle 64 GiB NPU shows about 3 GiB in use in `npu-smi info`; HCCL's buffers come on top.
DEVICES = {
    "A2": Device("A2", 64 * GIB, 8, 4 * GIB),
    "A2-32GB": Device("A2-32GB", 32 * GIB, 8, 4 * GIB),
    "A3": Device("A3", 64 * GIB, 16, 4 * GIB),
}
_OTHER_NAMES = {"A2-64GB": "A2", "A3-64GB": "A3", "910B": "A2", "910B3": "A2", "910B4": "A2-32GB", "910C": "A3"}


def device_named(written: str) -> Device:
    name = re.sub(r"(?<=\d)(GI?B?)?$", "", re.sub(r"[_: ]", "-", written.strip().upper()))
    for spelling in (name, f"{name}GB"):
        if device := DEVICES.get(_OTHER_NAMES.get(spelling, spelling)):
            return device
    if re.fullmatch(r"\d{1,5}(\.\d+)?", size := re.sub(r"-?GI?B?$", "", name)) and float(size):
        return Device(f"{size} GiB device", int(float(size) * GIB))
    raise ValueError(f"There is no device `{written}`. Choose from {', '.join(DEVICES)}, or give a size such as 80GB.")


def gib(size: float) -> str:
    return f"{size / GIB:,.1f} GiB"
