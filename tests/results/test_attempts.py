"""Every launch of training leaves a record, however its controller ends."""

import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from jumar.errors import fault
from jumar.store.files import read_json_lines
from jumar.train import ledger, metrics, supervise

KILLED_CONTROLLER = """
import os, pathlib, sys, time
from jumar.store.files import read_json
from jumar.train import ledger

ledger._SECONDS_BETWEEN_NOTES = 0.01
with ledger.recorded(run := pathlib.Path(sys.argv[1]), attempt="first", hosts=["a"], from_step=0):
    while read_json(run / ledger.UNDER_WAY)["seconds"] < 0.1:
        time.sleep(0.01)
    os.kill(os.getpid(), 9)
"""


def test_the_next_controller_enters_the_attempt_of_a_killed_one_once(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_CONTROLLER, tmp_path]).returncode == -signal.SIGKILL
    (tmp_path / metrics.LIVE).write_text(json.dumps({"step": 3, "data": {}}) + "\n")
    note = (tmp_path / ledger.UNDER_WAY).read_bytes()
    for _ in range(2):  # the second time, as if killed between entering the note and removing it
        (tmp_path / ledger.UNDER_WAY).write_bytes(note)
        supervise.rewind(SimpleNamespace(folder=tmp_path))
    [record] = read_json_lines(tmp_path / ledger.ATTEMPTS)
    assert (record["failure"]["kind"], record["last_step"], record["kept_step"]) == ("killed", 3, 0)
    assert record["seconds"] >= 0.1
    assert not (tmp_path / ledger.UNDER_WAY).exists()


@pytest.mark.parametrize(("error", "kind"), [(KeyboardInterrupt(), "stopped"), (fault("npu1", "No image."), "unknown")])
def test_an_attempt_that_an_exception_ends_is_entered_at_once(tmp_path, monkeypatch, error, kind):
    def fail(*_):
        raise error

    monkeypatch.setattr(supervise, "ready_environment", fail)
    with pytest.raises(type(error)):
        supervise._attempt(SimpleNamespace(folder=tmp_path), SimpleNamespace(addresses={"npu1": ""}), 0, 9, 1)
    assert [record["failure"]["kind"] for record in read_json_lines(tmp_path / ledger.ATTEMPTS)] == [kind]
