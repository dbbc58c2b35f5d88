import gzip
import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jumar.diagnose import sources, verdict
from jumar.diagnose.verdict import diagnose
from jumar.errors import JumarError

FULL = b"OSError: [Errno 28] No space left on device\n"
LOG = "加载模型\n".encode() + FULL


def tarred(data):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("a.log"), io.BytesIO(data))
    return archive.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + LOG.replace(b"\n", b"\r\n"),
        LOG.decode().encode("gbk").rstrip(),
        LOG.replace(b" ", "\N{NO-BREAK SPACE}".encode()),
        b"\0" * 4096 + LOG,
        b"loading\n 50%|##  | WARNING slow\r" + FULL,
        gzip.compress(LOG),
        gzip.compress(LOG[:20]) + gzip.compress(LOG[20:]),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(diagnosed, data):
    first = diagnosed(data).evidence[0]
    assert (first.line_number, first.text) == (2, FULL.decode().strip())


def test_a_cut_off_gzip_is_read_as_far_as_it_goes_and_reported(diagnosed):
    found = diagnosed(gzip.compress(LOG + b"".join(b"%d\n" % number for number in range(9000)))[:-500])
    assert found.kind == "disk"
    assert "cut off" in found.as_text()


@pytest.mark.parametrize(
    ("data", "said"),
    [(LOG.decode().encode("utf-16"), "UTF-16"), (tarred(LOG), "Unpack"), (b"\x7fELF\0\1", "not UTF-8")],
)
def test_what_is_not_a_log_is_refused_by_name_and_reported_in_a_folder(tmp_path, diagnosed, data, said):
    found = diagnosed({"other": data})
    assert found.kind == "unknown"
    assert said in found.unread[0]
    with pytest.raises(JumarError, match=said):
        diagnose([tmp_path / "other"])


def test_a_folder_is_read_once_without_its_pipes_and_settings(tmp_path, diagnosed):
    (tmp_path / "session").mkdir()
    (tmp_path / "session_latest").symlink_to("session")
    (tmp_path / "session" / "up").symlink_to("..")
    (tmp_path / "dangling").symlink_to("gone")
    os.mkfifo(tmp_path / "pipe")
    assert diagnosed({"session/a.log": "fine\n", "reward.py": FULL, ".hydra/x.log": FULL}).kind == "none"
    assert list(sources.find_logs([tmp_path])) == [tmp_path / "session" / "a.log"]


@pytest.mark.parametrize("before", [1, 20, len(FULL), len(FULL) + 1])
@pytest.mark.parametrize("filler", [b"fine\n", b"fine "])
def test_a_line_across_two_blocks_is_found_with_its_number(diagnosed, before, filler):
    head = (filler * sources.BLOCK)[: sources.BLOCK - before - 1] + filler[-1:]
    first = diagnosed(head + FULL + filler * 9).evidence[0]
    assert first.line_number == head.count(b"\n") + 1
    assert "No space left" in first.text
    assert len(first.text) < 700


def test_the_last_lines_are_heard_after_any_number_of_decoys(diagnosed, monkeypatch):
    monkeypatch.setattr(verdict, "_LOOKS", 10)
    assert diagnosed((b"WARNING retrying: " + FULL) * 999 + FULL).evidence[0].line_number == 1000


def test_evidence_shows_no_secret_and_no_control_character(diagnosed):
    text = diagnosed(
        "ValueError: HF_TOKEN=hf_abc 'api_key': 'k9' https://me:pw@host/x max_tokens=5 \x1b]0;x\x07"
    ).as_text()
    assert not [part for part in ("hf_abc", "k9", "me:pw", "\x1b", "\x07") if part in text]
    assert "max_tokens=5" in text


PIECES = [
    FULL,
    b"\n",
    b"\r",
    b"\xff",
    b"step:1 - ",
    b"[response]",
    b"[ground_truth]",
    b"KeyError: ",
    b'File "',
    b"ray::",
]
PIECES += [b"Traceback (most recent call last)", b"99-99 99:99:99", b"0000-02-30T00:00:00+99:99", b"[rank1]", b"ERROR "]


@settings(max_examples=150)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=12))
def test_evidence_points_at_its_line_in_any_text(tmp_path_factory, pieces):
    log = tmp_path_factory.getbasetemp() / "any.log"
    log.write_bytes(b"".join(pieces))
    lines = log.read_bytes().decode(errors="replace").split("\n" if b"\n" in log.read_bytes() else "\r")
    for each in diagnose([log]).evidence:
        assert each.text in lines[each.line_number - 1].replace("\r", " ")


def test_the_command(tmp_path):
    def run(*arguments, data=b""):
        command = [Path(sys.executable).with_name("jumar"), "diagnose", *arguments]
        done = subprocess.run(command, input=data, capture_output=True)
        return done.returncode, done.stdout.decode() + done.stderr.decode()

    code, output = run("-", "--json", data=gzip.compress(LOG))
    answer = json.loads(output)
    assert (code, answer["kind"], answer["retry_helps"], answer["evidence"][0]["file"]) == (1, "disk", False, "-")
    assert run("-", data=b"step:1 - fine\n")[0] == 0
    with pytest.raises(JumarError, match="no such file"):
        diagnose([tmp_path / "absent.log"])
