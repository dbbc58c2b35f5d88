"""Stand-ins for `npu-smi` and `hccn_tool`, which need an NPU. They print the real programs' formats."""

import shlex
from pathlib import Path

HOLDER_PID = 424242

# What hccn_tool answers for the faulty device, by query.
_LINK_FAULTS = {
    "link_down": {"link": "link status: DOWN", "net_health": "net health status: Fault", "lldp": ""},
    "net_fault": {"net_health": "net health status: Receive timeout"},
    "no_netdetect": {"net_health": "net health status: Init", "netdetect": "netdetect address: 0.0.0.0"},
    "no_ip": {"ip": "Get ipconf failed, because no ip was preset there!"},
    "no_gateway": {"gateway": "default gateway:0.0.0.0, Iface:eth0"},
    "no_lldp": {"lldp": ""},
    "flapping": {
        "link_stat": "[devid 0]current time        : Tue Mar  3 09:00:00 2026\n[devid 0]link change records :"
        + "".join(f"\n[devid 0]    Tue Mar  3 0{hour}:10:00 2026    LINK DOWN" for hour in (7, 5, 2))
    },
}
FAULTS = ("missing_device", "warning", "alarm", "busy", "busy_unseen", "garbled", "tls_mixed", "tls_on", *_LINK_FAULTS)


def write_npu_tools(folder: Path, devices=8, fault=None, *, host=0, chips=1):
    """Write both programs into `folder`, and return it.

    `fault` is one of FAULTS and strikes the last device (`tls_on`: all of them). Hosts need different `host` numbers,
    or their devices share addresses. `chips` is 1 for A2 and 2 for A3.
    """
    assert fault is None or fault in FAULTS, fault
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("npu-smi", "hccn_tool"):
        cases = [
            f"{shlex.quote(' '.join(argv[1:]))}) printf '%s\\n' {shlex.quote(text)}; exit {code};;"
            for argv, (code, text) in npu_outputs(devices, fault, host=host, chips=chips).items()
            if argv[0] == name
        ]
        script = ["#!/bin/sh", 'case "$*" in', *cases, "*) echo 'Invalid parameter.'; exit 1;;", "esac", ""]
        (folder / name).write_text("\n".join(script))
        (folder / name).chmod(0o755)
    return folder


def npu_outputs(devices=8, fault=None, *, host=0, chips=1):
    """What those programs print, by argv."""
    present = devices - (fault == "missing_device")
    outputs = {("npu-smi", "info"): (0, _listing(present, fault, chips))}
    for index in range(present):
        struck = fault if index == present - 1 else None
        tls = int(fault == "tls_on" or struck == "tls_mixed")
        answers = {
            "link": "link status: UP",
            "net_health": "net health status: Success",
            "ip": f"ipaddr:198.18.{host}.{index + 10}\nnetmask:255.255.0.0",
            "netdetect": "netdetect address: 198.18.0.1",
            "gateway": f"default gateway:198.18.0.1, Iface:eth{index}",
            "lldp": f"Port ID TLV\n\tIfname: 200GE{host}/0/{index}",
            "tls": f"dev_id:{index}, tls switch[{tls}](0:disable, 1:enable), tls alarm time threshold[60]days",
            "link_stat": f"[devid {index}]current time        : Tue Mar  3 09:00:00 2026",
        } | _LINK_FAULTS.get(struck, {})
        outputs |= {("hccn_tool", "-i", str(index), f"-{query}", "-g"): (0, text) for query, text in answers.items()}
    return dict.fromkeys(outputs, (0, "a format of the future")) if fault == "garbled" else outputs


def _listing(devices, fault, chips):
    rule = f"+{'=' * 27}+{'=' * 15}+{'=' * 52}+"
    model, physical = ("910B2", "") if chips == 1 else ("Ascend910", "Phy-ID")

    def row(first, second, third):
        return f"| {first:<26}| {second:<14}| {third:<51}|"

    lines = [f"+{'-' * 96}+", f"| {'npu-smi 25.2.0                   Version: 25.2.0':<95}|", rule.replace("=", "-")]
    lines.append(row("NPU   Name", "Health", "Power(W)    Temp(C)           Hugepages-Usage(page)"))
    lines += [row(f"Chip  {physical}", "Bus-Id", "AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)"), rule]
    processes = [row("NPU     Chip", "Process id", "Process name             | Process memory(MB)"), rule]
    for index in range(devices):
        card, chip = divmod(index, chips)
        struck = fault if index == devices - 1 else None
        health = {"warning": "Warning", "alarm": "Alarm"}.get(struck, "OK")
        used = 51200 if struck in ("busy", "busy_unseen") else 3300
        lines.append(row(f"{card:<6}{model}", health, f"{'-' if chip else '95.5':<12}41{' ' * 16}0    / 0"))
        usage = f"0           0    / 0          {used:<5}/ 65536"
        lines += [row(f"{chip:<6}{index if physical else ''}", f"0000:{index + 1:02X}:00.0", usage), rule]
        if struck == "busy":
            processes += [row(f"{card:<8}{chip}", str(HOLDER_PID), f"{'python3':<25}| 47900"), rule]
        elif not chip:
            processes += [f"| {f'No running processes found in NPU {card}':<95}|", rule]
    return "\n".join(lines + processes)
