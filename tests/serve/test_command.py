"""`jumar serve`, used with the curl line that it prints. vLLM is a stand-in."""

import json
import signal
import socket
from pathlib import Path

import pytest
from support.hosts import bare_hosts, inside, namespace, require, start_sshd

from jumar.cluster.facts import Network
from jumar.errors import JumarError
from jumar.serve.access import Access, key_in
from jumar.store.files import visible_files
from jumar.store.lock import is_locked
from jumar.workflow.serving import keep_serving

from .running import serving, shell, without_key


@pytest.mark.slow
def test_on_loopback_plain_curl_works_until_ctrl_c(project):
    require("curl")
    project.build("m", "env"), project.build("m", "model")
    folder = project.root / "results/store/serving/m-base"
    with namespace() as own:
        project.prefix = inside(own)
        with serving(project, "m") as (server, offer):
            assert (offer["url"], offer["key_file"]) == ("http://127.0.0.1:8000/v1", None)
            assert "Paris" in shell(project, offer["curl"])
            assert is_locked(folder)
            keys = project.keys("m")
            assert json.loads((folder / ".started").read_text())["needs"] == [keys["env"], keys["model"]]
            assert "being served already" in project.run("jumar", "serve", "m", code=1).stderr
            server.send_signal(signal.SIGINT)
            assert server.wait() == 0
        assert shell(project, offer["curl"]) == ""
    assert not is_locked(folder)


@pytest.mark.slow
def test_on_a_cluster_it_asks_for_a_private_key_and_ends_with_its_ranks(project, tmp_path):
    require("sshd", "ssh", "curl")
    project.recipe("wide", "extend: m\nserve: {nodes: 2}\n")
    with bare_hosts(tmp_path / "ssh", 2) as (project.prefix, hosts):
        project.site("two", **start_sshd(tmp_path / "ssh", hosts), environment=project.environment)
        project.snakemake("env_wide", "model_wide", "--config", "site=two")
        with serving(project, "wide", "--site", "two", "--port", "8004") as (server, offer):
            key = (key_file := Path(offer["key_file"])).read_text().strip()
            assert (offer["url"], key_file.stat().st_mode & 0o777) == ("http://192.0.2.1:8004/v1", 0o600)
            assert "Paris" in shell(project, offer["curl"])
            assert "Unauthorized" in shell(project, without_key(offer["curl"]))
            assert not [process for host in hosts for process in host.processes(key)]
            project.run("jumar", "stop", "wide", "--site", "two")
            assert not [process for host in hosts for process in host.processes("stand_in")]
            assert server.wait() == 0
            assert key not in server.stderr.read() + str(offer)
        assert [path for path in visible_files(project.root / "results") if key.encode() in path.read_bytes()] == [
            key_file
        ]
        with serving(project, "wide", "--site", "two") as (server, _):
            assert key_file.read_text().strip() == key
            next(each for each in hosts[1].processes("stand_in.py serve")).kill()
            assert server.wait() == 1
            assert "failed on npu2" in server.stderr.read()
        assert not hosts[0].processes("stand_in")


@pytest.mark.parametrize(
    ("recipe", "model", "access", "said"),
    [
        ("smoke", None, Access(), r"w8a8 model is not made yet(.|\n)*`snakemake env_smoke quantize_smoke`"),
        ("smoke", "trained", Access(), "export_smoke"),
        ("m", "w8a8", Access(), "makes no such model.\n  Choose from: base"),
        ("m", None, Access(host="npu1"), "not an IPv4 address"),
        ("pangu_bf16", None, Access(), "runs on NPU"),
    ],
)
def test_what_cannot_be_served_is_refused_before_anything_starts(project, recipe, model, access, said):
    with pytest.raises(JumarError, match=said):
        keep_serving(project.plan(recipe), model, access, print)
    assert not (project.root / "results/store/serving").exists()


def test_an_address_or_port_that_the_host_cannot_give_is_refused(project):
    site = project.plan("m").setup.site.value
    network = Network({"localhost": "127.0.0.1"}, ["1", "2"])
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(JumarError, match="port is taken"):
        Access(port=taken.getsockname()[1]).on(site, network)
    with pytest.raises(JumarError, match="no such address"):
        Access(host="192.0.2.77").on(site, network)


@pytest.mark.parametrize(
    ("access", "address", "name"),
    [
        (Access(), "127.0.0.1", None),
        (Access(), "0.0.0.0", "key"),
        (Access(no_key=True), "192.0.2.1", None),
        (Access(key_file=Path("mine")), "127.0.0.1", "mine"),
    ],
)
def test_only_loopback_goes_without_a_key_unasked(tmp_path, access, address, name):
    assert getattr(access.key_file_for(address, tmp_path), "name", None) == name


def test_a_key_file_holds_one_key(tmp_path):
    (path := tmp_path / "key").write_bytes(b"\xef\xbb\xbfsk-12345678\r\n")
    assert key_in(path) == "sk-12345678"
    for content in (b"", b"two words here", "sk-12345678".encode("utf-16")):
        path.write_bytes(content)
        with pytest.raises(JumarError, match="must hold only the key"):
            key_in(path)
