"""What other programs print: logs, verl's console line, npu-smi and hccn_tool."""

import gzip

from hypothesis import example
from hypothesis import strategies as st
from support.npu import npu_outputs

from jumar.cluster.npu import across_hosts, judge, read_listing
from jumar.diagnose.verdict import diagnose
from jumar.secrets import redact, redact_variables
from jumar.train.metrics import read_history, record_console_line
from parsers.inputs import REFUSED, TEXT, damaged, folder_with, outcome, target

LOG = """2026-02-28 10:06:38,347 step:1 - critic/score/mean:0.5
\x1b[36m(WorkerDict pid=586, ip=192.0.2.7)\x1b[0m [rank19]: Traceback (most recent call last):
  File "/x/megatron/core/a.py", line 1, in f
RuntimeError: NPU out of memory. Tried to allocate 2.00 GiB
[ERROR] 2026-03-01-10:06:38.347.693 (PID:586, Device:0, RankID:19) ERR99999
E0301 10:06:39.000001 1 a.cc:1] ray.exceptions.ActorDiedError: The actor died
Feb 29 23:59:59 kernel: Out of memory: Killed process 586
9999-12-31T23:59:59.999-08:00 OSError: [Errno 28] No space left on device
"""
LOG_WORDS = ["[response]", "[score]", "step:2 - ", "+99:99", "Z", "00", "ray::", "WARNING ", "\x1b["]
OUTPUTS = npu_outputs(2, "flapping") | {("npu-smi", "info"): npu_outputs(2, "busy")["npu-smi", "info"]}


@target(st.lists(damaged([LOG, LOG, gzip.compress(LOG.encode(), mtime=0)], LOG_WORDS), min_size=1, max_size=2))
@example([LOG.splitlines()[-1].encode()])
def test_any_logs_get_a_diagnosis_that_can_be_printed(logs):
    with folder_with({f"rank{number}.log": log for number, log in enumerate(logs)}) as folder:
        diagnosis = outcome(diagnose, [folder])
    assert diagnosis is not REFUSED
    assert b"\x1b" not in diagnosis.as_text().encode()


@target(st.text("ab:%中$!@", min_size=1), TEXT)
def test_a_password_in_an_address_is_hidden(password, around):
    assert redact(f"{around} https://user:{password}@host/a").endswith(" https://***@host/a")


def test_variables_that_may_be_secrets_are_hidden():
    shown = redact_variables(dict.fromkeys(["HF_TOKEN", "WANDB_KEY", "OBS_SK", "RAY_AUTH_MODE"], "x"))
    assert list(shown.values()) == ["***", "***", "***", "x"]


FIGURES = st.dictionaries(
    st.sampled_from(["a/b", "val-core/数学/acc@1", "x:y"]), st.floats(allow_nan=False, allow_infinity=False), min_size=1
)


@target(
    st.integers(0, 10**6),
    FIGURES,
    st.sampled_from(["{}", "np.float64({})"]),
    st.sampled_from(["", "(TaskRunner pid=7) "]),
)
def test_verls_console_line_reads_back(step, figures, form, prefix):
    line = " - ".join([f"{prefix}step:{step}", *(f"{name}:{form.format(value)}" for name, value in figures.items())])
    with folder_with({}) as run:
        record_console_line(run, line)
        assert read_history(run) == [{"step": step, **figures}]


@target(
    st.integers(1, 8),
    st.sampled_from([1, 2]),
    st.sampled_from(["\n", "\r\n", " \n\n"]),
    st.sampled_from([" ", "\t", "   "]),
    examples=10,
)
def test_a_device_listing_reads_the_same_however_it_is_spaced(cards, chips, ending, space):
    text = npu_outputs(cards * chips, chips=chips)["npu-smi", "info"][1]
    listing = read_listing(text.replace("\n", ending).replace(" ", space))
    assert listing.complete
    assert [(each.card, each.chip) for each in listing.devices] == [divmod(n, chips) for n in range(cards * chips)]


def _damaged_output(argv):
    return st.tuples(st.just(argv), damaged([OUTPUTS[argv][1]], ["|", "/", "NA", "{}", "LINK DOWN"]))


@target(_damaged_output(("npu-smi", "info")) | st.sampled_from(list(OUTPUTS)).flatmap(_damaged_output), examples=30)
@example((("npu-smi", "info"), OUTPUTS["npu-smi", "info"][1].replace("65536", "9" * 5000).encode()))
def test_one_damaged_output_hides_no_fault_that_another_shows(output):
    outputs = OUTPUTS | {output[0]: (0, output[1].decode(errors="replace"))}
    causes = " ".join(problem.cause for problem in judge(outputs, 2, links=True))
    assert ("The link dropped" if output[0][0] == "npu-smi" else "Other processes hold") in causes
    assert set(across_hosts({"a": outputs, "b": OUTPUTS})) == {"a", "b"}
