import json
import subprocess
import sys

import psutil
import pytest
from support.waiting import alive, wait_for

from jumar.cluster.command import Command
from jumar.cluster.process import Process
from jumar.config.site import Site

# A grandchild that leaves its session and ignores polite requests.
STUBBORN = """setsid sh -c 'trap "" TERM; echo $$; exec sleep 600' & """


def output_of(command, log_file=None):
    process = Process(Site(), command, log_file)
    code = process.wait(60)
    process.stop()
    return code, list(process.tail)


def test_words_and_variables_arrive_as_text():
    words = ["a b", "$(touch x)", "'\"", "中文", "", "*"]
    code = "import json, os, sys; print(json.dumps([sys.argv[1:], os.environ['A']]))"
    _, lines = output_of(Command("localhost", [sys.executable, "-c", code, *words], {"A": "$HOME\n`x`"}))
    assert json.loads(lines[0]) == [words, "$HOME\n`x`"]


def test_scripts_come_first_then_variables_then_search_paths(tmp_path):
    (script := tmp_path / "set env.sh").write_text("echo noise; export A=script B=script C=/script D=$#\n")
    command = Command(
        "localhost", ["sh", "-c", "echo $A $B $C $D"], {"B": "own"}, {"C": ["/own"]}, scripts=[str(script)]
    )
    assert output_of(command) == (0, ["noise", "script own /own:/script 0"])


def test_passwords_reach_no_log(tmp_path):
    output_of(Command("localhost", ["echo", "https://me:hunter2@example.invalid/simple"]), tmp_path / "log")
    assert (tmp_path / "log").read_text() == "https://***@example.invalid/simple\n"
    shown = Command("localhost", [], {"HF_TOKEN": "hunter2", "MAX_TOKENS": "5"}).shown()
    assert shown["variables"] == {"HF_TOKEN": "***", "MAX_TOKENS": "5"}


@pytest.mark.parametrize(
    ("argv", "code"), [(["sh", "-c", "exit 3"], 3), (["sh", "-c", "kill -9 $$"], 137), (["no-such-program"], 127)]
)
def test_the_exit_code_comes_back(argv, code):
    assert output_of(Command("localhost", argv))[0] == code


def test_killing_the_controller_ends_all_its_processes_and_no_other():
    controller = f"""
from jumar.cluster.process import *
command = Command("localhost", ["sh", "-c", {STUBBORN + "wait"!r}])
Process(Site(), command, on_line=lambda line: print(line, flush=True)).wait()
"""
    with (
        subprocess.Popen(["sleep", "600"]) as bystander,
        subprocess.Popen([sys.executable, "-c", controller], stdout=subprocess.PIPE) as process,
    ):
        stubborn = psutil.Process(int(process.stdout.readline()))
        started = psutil.Process(process.pid).children(recursive=True)
        assert stubborn in started
        process.kill()
        wait_for(lambda: not alive(started))
        assert bystander.poll() is None
        bystander.kill()


@pytest.mark.parametrize("victim", [0, 1])
def test_either_half_of_the_tether_cleans_up_for_the_other(victim):
    process = Process(Site(), Command("localhost", ["sh", "-c", "setsid sleep 600 & echo $!; wait"]))
    sleeper = psutil.Process(int(wait_for(lambda: list(process.tail))[0]))
    sleeper.parents()[1 + victim].kill()
    wait_for(lambda: not alive([sleeper]))
    assert process.wait(60)


def test_the_callers_python_path_is_dropped_and_canns_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/caller")
    (script := tmp_path / "set_env.sh").write_text("export PYTHONPATH=/cann:$PYTHONPATH\n")
    command = Command("localhost", ["printenv", "PYTHONPATH"], unset=["PYTHONPATH"], scripts=[str(script)])
    assert output_of(command) == (0, ["/cann:"])
