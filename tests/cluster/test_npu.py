import subprocess

import pytest
from support.npu import HOLDER_PID, npu_outputs, write_npu_tools

from jumar.cluster.npu import across_hosts, judge, probes, read_listing

SMI = ("npu-smi", "info")


def test_the_probes_run_and_a_healthy_host_has_no_problem(tmp_path):
    tools = str(write_npu_tools(tmp_path, 2))
    done = {
        tuple(argv): subprocess.run(argv, env={"PATH": tools}, capture_output=True, text=True) for argv in probes(2)
    }
    assert judge({argv: (each.returncode, each.stdout) for argv, each in done.items()}, 2, links=True) == []


@pytest.mark.parametrize(("devices", "chips"), [(8, 1), (16, 2)])
@pytest.mark.parametrize(
    ("fault", "blocking", "said"),
    [
        ("missing_device", True, "shows {last} devices"),
        ("warning", False, "Device {last} has health Warning"),
        ("alarm", True, "Device {last} has health Alarm"),
        ("busy", True, f"device {{last}} by pid {HOLDER_PID} (python3)"),
        ("busy_unseen", True, "51200 MB are in use on device {last}"),
        ("link_down", True, "link is down on device {last}"),
        ("net_fault", True, "Receive timeout, not Success, on device {last}"),
        ("no_ip", True, "No IP address is set on device {last}"),
        ("tls_mixed", True, "TLS switch is on for device {last}"),
        ("no_netdetect", False, "not been tested on device {last}"),
        ("no_gateway", False, "No gateway is set on device {last}"),
        ("no_lldp", False, "lldp of device {last}"),
        ("flapping", False, "last day on device {last}"),
    ],
)
def test_each_fault_is_one_problem(devices, chips, fault, blocking, said):
    [problem] = judge(npu_outputs(devices, fault, chips=chips), devices, links=fault != "missing_device")
    assert problem.blocking == blocking
    assert said.format(last=devices - 1) in problem.cause


def test_only_what_the_run_uses_is_judged():
    assert judge(npu_outputs(8, "link_down"), 8, links=False) == []
    assert judge(npu_outputs(8, "busy"), 4, links=True) == []
    assert "device 7 by pid" in judge(npu_outputs(8, "busy"), 2, links=True, visible=[6, 7])[0].cause


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("  ", "     "),
        lambda text: " \n".join(" ".join(line.split()) for line in text.splitlines()),
        lambda text: "Welcome to this host\nDrvMngGetConsoleLogLevel failed. (ret=4)\n" + text,
        lambda text: text.replace("python3", "       "),
    ],
)
def test_the_layout_of_the_table_does_not_matter(change):
    listing = read_listing(change(npu_outputs(16, "busy", chips=2)[SMI][1]))
    last = listing.devices[-1]
    assert (listing.complete, len(listing.devices), last.card, last.chip, last.used_mb) == (True, 16, 7, 1, 51200)
    assert last.processes[0].startswith(str(HOLDER_PID))


TABLE = npu_outputs(8)[SMI][1]


@pytest.mark.parametrize(
    "outputs",
    [
        {},
        npu_outputs(8, "garbled"),
        dict.fromkeys(npu_outputs(8), (127, "sh: not found")),
        npu_outputs(8) | {SMI: (0, TABLE[:1500])},
        npu_outputs(8) | {SMI: (124, "\n".join(TABLE.splitlines()[:9]))},
        npu_outputs(8) | {SMI: (0, TABLE.replace("| OK ", "| ?? ", 1))},
        npu_outputs(8) | {SMI: (0, TABLE.replace("| OK ", "| Fine", 1))},
    ],
)
def test_what_cannot_be_read_neither_passes_nor_blocks(outputs):
    problems = judge(outputs, 8, links=True)
    assert problems
    assert not any(each.blocking for each in problems)


def test_a_container_that_holds_the_devices_blocks():
    said = "dcmi model initialized failed, because the device is used. ret is -8020"
    assert [each.blocking for each in judge({SMI: (187, said)}, 8, links=False)] == [True]


def test_hosts_must_agree_on_tls_and_differ_in_addresses():
    hosts = {"a": npu_outputs(2, "tls_on", host=1), "b": npu_outputs(2, host=2), "c": npu_outputs(2, host=3)}
    hosts |= {"d": npu_outputs(2, host=3), "e": npu_outputs(2, "garbled"), "f": npu_outputs(2, host=4, chips=2)}
    problems = across_hosts(hosts)
    blocking = {host: [each.blocking for each in found] for host, found in problems.items()}
    assert blocking == {"a": [True], "b": [], "c": [True], "d": [True], "e": [], "f": [False]}
    assert "is 1 here and 0 on b" in problems["a"][0].cause
    assert "device 1 has 198.18.3.11, as has device 1 of d" in problems["c"][0].cause
