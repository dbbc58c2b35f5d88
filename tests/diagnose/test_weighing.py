"""Which of many errors is the cause, and when an error is no failure."""

import pytest

STEP = "(TaskRunner pid=11) step:7 - actor/grad_norm:0.31 - timing_s/timeout_errors:0.0\n"
NAN = STEP.replace("0.31", "nan")
FINISHED = "(TaskRunner pid=11) 'Final validation metrics: None'\n"
OOM = "RuntimeError: NPU out of memory. Tried to allocate 1.00 GiB\n"
FAILED = "Error executing job with overrides: []\n"
KILLED = FAILED + "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.\n"
CAUGHT = 'Traceback (most recent call last):\n  File "/r.py", line 3, in compute_score\n    f()\nValueError: no box\n'


def timeout(at):
    return f"EI0002: [PID: 5] 2026-03-01-{at}.000.000 The wait execution of the Notify register times out.\n"


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("2026-03-01 09:59:59,900", "2026-03-01-10:00:00.000.001"),
        ("[rank3]:[E301 09:00:00.123456789 x.cpp:1]", "2026-03-01 10:00:00"),
        ("ERROR 12-31 23:59:59", "E0101 00:00:01.000000"),
        ("Feb 28 23:00:00 npu3", "2026/03/01 01:00:00"),
        ("2026-03-01T17:00:00+08:00", "2026-03-01T10:00:00Z"),
        ("2026-03-01 10:00:00 INFO loading\n", "2026-03-01 11:00:00"),
    ],
)
def test_the_earliest_cause_wins_across_hosts(diagnosed, earlier, later):
    found = diagnosed({"a/x.log": f"{later} OSError: No space left on device", "b/rank_3.log": f"\n{earlier} {OOM}"})
    first = found.evidence[0]
    assert (found.kind, first.file.parent.name, first.rank) == ("device_oom", "b", 3)
    assert first.time_is_exact == ("\n" not in earlier)


def test_a_cause_beats_timeouts_that_were_printed_before_it(diagnosed):
    assert diagnosed(timeout("10:00:00") + KILLED + OOM).kind == "device_oom"


def test_a_line_without_a_time_keeps_its_place_in_the_file(diagnosed):
    log = OOM + "filler\n" * 5000 + "2026-03-01 10:00:00 OSError: No space left on device\n"
    assert diagnosed(log).kind == "device_oom"


@pytest.mark.parametrize(("died", "kind"), [("09:30:00", "ray_cluster"), ("10:00:05", "collective_timeout")])
def test_a_death_explains_only_later_timeouts(diagnosed, died, kind):
    death = f"2026-03-01 {died},000 WARNING worker.py:1 -- A worker died or was killed while executing a task\n"
    assert diagnosed({"driver.log": death, "rank1.log": timeout("10:00:00")}).kind == kind


def test_a_dma_error_is_hardware_only_without_a_failed_allocation(diagnosed):
    dma = "RuntimeError: NPU function error: sync, error code is 507013\n"
    assert diagnosed(dma).kind == "device_fault"
    assert diagnosed(dma + "alloc device memory failed, runtime result = 207001\n").kind == "device_oom"


def test_the_driver_traceback_names_the_workers_host(diagnosed):
    log = "ray.exceptions.RayTaskError: ray::TaskRunner.run() (pid=1, ip=192.0.2.1)\n" + '  File "a.py", line 1, in f\n'
    log += (
        "ray.exceptions.RayTaskError: ray::WorkerDict.step() (pid=2, ip=192.0.2.7)\n" + '  File "b.py", line 1, in g\n'
    )
    found = diagnosed(log + "RuntimeError: UCE ERROR.\n")
    assert (found.evidence[0].host, found.bad_host) == ("192.0.2.7", True)


def test_a_relayed_traceback_names_the_workers_host_not_the_relays(diagnosed):
    lines = ["Unhandled error: ray::WorkerDict.step() (pid=2, ip=192.0.2.7)", '  File "b.py", line 1, in g']
    lines += ["RuntimeError: call failed", *["..."] * 9, "Device[0] lost heartbeat."]
    found = diagnosed("".join(f"(TaskRunner pid=1, ip=192.0.2.1) {line}\n" for line in lines))
    assert (found.evidence[0].host, found.bad_host) == ("192.0.2.7", True)


@pytest.mark.parametrize("vague", ["RuntimeError: no batch\n", "AttributeError: 'NoneType' object has no attribute\n"])
def test_a_vague_exception_is_the_cause_only_before_a_death(diagnosed, vague):
    assert (diagnosed(vague + KILLED).kind, diagnosed(KILLED + vague).kind) == ("unknown", "ray_cluster")


HEALTHY = {
    "settings": "(TaskRunner pid=11)   'on_error': 'RuntimeError: NPU out of memory. Tried to allocate',\n",
    "warning": "Warning: Failed to set NUMA affinity: libnuma.so: cannot open shared object file\n",
    "source of a warning": '(WorkerDict pid=2)   warnings.warn(f"engine is not available: {e!r}")\n',
    "response": f"[prompt] Explain\n{OOM}[response] It means\n{KILLED}{timeout('10:00:00')}[ground_truth] 4\n",
    "long response": f"[response] So\n{'thinking ' * 20_000}\n{OOM}[ground_truth] 4\n",
    "dumped sample": '{"input": "why?", "output": "OSError: [Errno 28] No space left on device"}\n',
    "advice": "        Possible Cause: Address already in use\n",
    "list of reasons": "[INFO] HCCL(5,python): [5] reasons:\n        5. the TLS switch is inconsistent\n",
    "ignored at exit": "Exception ignored in: <function __del__>\n" + CAUGHT,
    "caught, then a step": CAUGHT + STEP,
    "caught at every step": CAUGHT + STEP + CAUGHT,
    "one skipped update": "WARN: grad_norm is not finite: inf\n" + NAN + STEP,
    "shutdown": FINISHED + "ERROR Worker proc W-1 died unexpectedly\nRuntimeError: Connection closed by peer\n",
    "failed, restarted, finished": OOM + FAILED + STEP * 3 + FINISHED,
}


@pytest.mark.parametrize("text", HEALTHY.values(), ids=HEALTHY)
def test_a_healthy_run_is_no_failure(diagnosed, text):
    found = diagnosed(STEP + text)
    assert (found.kind, found.retry_helps, found.evidence) == ("none", False, [])


def test_another_process_is_heard_in_the_middle_of_a_response(diagnosed):
    log = f"(TaskRunner pid=11) [response] So\n(WorkerDict pid=12) {OOM}(TaskRunner pid=11) [ground_truth] 4\n"
    assert diagnosed(log).kind == "device_oom"


def test_rays_services_are_noisy_but_can_name_a_cause(diagnosed):
    assert diagnosed({"train.log": STEP, "ray/dashboard_agent.log": CAUGHT}).kind == "none"
    killed = "[2026-03-01 10:00:00,000 E 5 5] (raylet) 1 Workers (tasks / actors) killed due to memory pressure (OOM)"
    assert diagnosed({"train.log": STEP + KILLED, "ray/raylet.out": killed}).kind == "host_oom"


@pytest.mark.parametrize(
    "logs",
    [
        {"train.log": CAUGHT + STEP + KILLED},
        {"train.log": CAUGHT + STEP + CAUGHT + KILLED},
        {"train.log": CAUGHT + STEP + CAUGHT + KILLED, "ray/worker-1.err": CAUGHT * 2},
        {"train.log": OOM + FAILED + STEP * 3 + KILLED},
        {"train.log": KILLED, "raylet.out": "(raylet) 0 Workers (tasks / actors) killed due to memory pressure (OOM)"},
        {
            "train.log": "2026-03-01 12:00:00 INFO started\n" + STEP + KILLED,
            "dmesg.txt": "[Fri Feb 27 03:00:00 2026] Out of memory: Killed process 77 (python)\n",
        },
        {
            "train.log": "2026-03-01 12:00:00 INFO saved\n" + STEP + KILLED,
            "plog-5.log": "[ERROR] ASCENDCL(5,python):2026-03-01-09:00:00.0 malloc failed, runtime result = 207001\n",
        },
    ],
)
def test_what_the_run_outlived_is_not_blamed_for_a_later_death(diagnosed, logs):
    found = diagnosed(logs)
    assert (found.kind, found.retry_helps) == ("ray_cluster", True)


@pytest.mark.parametrize(
    "text",
    [
        CAUGHT + FAILED + STEP,
        CAUGHT + STEP + CAUGHT + FAILED,
        FINISHED + CAUGHT + FAILED,
        "Training Progress: 100%|####| 999/1000 [9:00:00<00:30, 30s/it]\n" + CAUGHT,
    ],
)
def test_late_or_nearly_complete_progress_hides_no_failure(diagnosed, text):
    assert diagnosed(STEP + text).kind == "config"


def test_lasting_nan_is_a_failure_even_if_the_run_finishes(diagnosed):
    found = diagnosed(STEP + NAN * 4 + FINISHED)
    assert (found.kind, found.evidence[0].line_number) == ("numerics", 2)


def test_one_nan_is_not_blamed_for_a_death(diagnosed):
    assert diagnosed(STEP + NAN + KILLED).kind == "ray_cluster"


RAYS_PROBE = """\
2026-03-01 10:00:00,123\tERROR npu.py:82 -- Failed to detect NPU type.
Traceback (most recent call last):
  File "/env/ray/_private/accelerators/npu.py", line 78, in get_current_node_accelerator_type
    import acl
ModuleNotFoundError: No module named 'acl'
"""


def test_ray_gets_over_not_knowing_the_type_of_npu(diagnosed):
    assert diagnosed(RAYS_PROBE).kind == "none"
    assert diagnosed(RAYS_PROBE + "RuntimeError: NPU out of memory. Tried to allocate 2 GiB\n").kind == "device_oom"
    own = RAYS_PROBE.partition("\n")[2].replace("get_current_node_accelerator_type", "init_device")
    assert diagnosed(RAYS_PROBE + own).kind == "missing_environment"


def test_lines_may_end_in_a_carriage_return_alone(diagnosed):
    log = "WARNING slow\rOSError: [Errno 28] No space left on device\rleaked semaphore\r"
    assert diagnosed(log).evidence[0].line_number == 2
