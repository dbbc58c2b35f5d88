"""Each kind of site, for real."""

import json

import pytest
from support import schedulers
from support.hosts import bare_hosts, require
from support.project import manifest

pytestmark = pytest.mark.slow

KINDS = [schedulers.slurm, schedulers.ray, schedulers.pods]


@pytest.mark.parametrize("kind", KINDS)
def test_hosts_are_taken_checked_and_given_back(login, stack_python, tmp_path, kind):
    require()
    with (
        bare_hosts(tmp_path / "hosts", 2) as (login.prefix, hosts),
        kind(login, tmp_path / "hosts", hosts, stack_python) as site,
    ):
        login.site("cluster", **site)
        report = json.loads(login.run("jumar", "doctor", "smoke", "--site=cluster", "--nodes=2", "--json").stdout)
        assert report == {"ok": True, "hosts": ["npu1", "npu2"], "problems": []}


@pytest.mark.full
@pytest.mark.parametrize("kind", [schedulers.ssh, *KINDS])
def test_verl_trains_on_two_hosts(login, two_host_recipe, stack_python, tmp_path, kind):
    run = two_host_recipe("pair", steps=2)
    with (
        bare_hosts(tmp_path / "hosts", 2) as (login.prefix, hosts),
        kind(login, tmp_path / "hosts", hosts, stack_python) as site,
    ):
        login.site("cluster", **site)
        login.snakemake("--profile", "cluster", "export_pair")
        assert not any(host.processes("jumar-") for host in hosts if kind is not schedulers.ray)
    assert {command["host"] for command in manifest(run)["commands"]} == {"npu1", "npu2"}
    assert (run / "checkpoints/global_step_2/actor/model_world_size_2_rank_1.pt").exists()
    assert (login.root / "results/pair/export/model.safetensors").exists()


def test_every_pod_ends_with_the_workflows_exit_code(workspace, tmp_path):
    require()
    workspace.site("cluster", kind="pods")
    with bare_hosts(tmp_path / "hosts", 2) as (_, hosts):
        assert [pod.wait() for pod in schedulers.start_pods(workspace, hosts, "data_smoke")] == [0, 0]
        assert [pod.wait() for pod in schedulers.start_pods(workspace, hosts, "data_smoek")] == [1, 1]
    assert workspace.status("smoke")["data"]["state"] == "done"


def test_slurm_refuses_a_wrong_partition_before_any_work(workspace, tmp_path):
    require()
    with (
        bare_hosts(tmp_path / "hosts", 1) as (workspace.prefix, hosts),
        schedulers.slurm(workspace, tmp_path / "hosts", hosts, None),
    ):
        workspace.site("cluster", kind="slurm", slurm_options=["--partition=nup"])
        assert "invalid partition" in workspace.snakemake("--profile", "cluster", "env_smoke", code=1)
    assert not (workspace.root / "results/store").exists()
