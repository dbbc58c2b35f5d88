"""A user's text stays text on its way to a host and into verl's configuration. A probe takes the trainer's place."""

import json
import subprocess
import sys

import pytest
import yaml
from support import schedulers
from support.hosts import bare_hosts, require
from support.project import Workspace
from system.test_offline import LIMITS, engine  # noqa: F401

from jumar.cluster.health import check_hosts
from jumar.config.project import Project
from jumar.config.verl.compose import compose
from jumar.config.verl.release import load_release
from jumar.config.verl.settings import keys_file
from jumar.envs.container import image_name
from jumar.errors import JumarError
from jumar.train.launch import verl_overrides

FOLDER = """项目 "it's" a,b $(touch x) `y` $z {c,d} %j \\ ;&=#*"""
TEXTS = [
    "a b",
    "it's",
    '"q"',
    "$(touch x)",
    "`touch x`",
    "$HOME",
    "a,b",
    "{a,b}",
    "[1]",
    "中文 😀",
    "a\nb",
    "end\\",
    "%j",
]
TEXTS += ["*", "~", "-n", "k=v;#", "", "007", "true"]
PROBE = """
import json, os, sys
open(os.environ["VERL_FILE_LOGGER_PATH"], "w").close()
print(json.dumps([sys.argv[1:], dict(os.environ)]))
"""
CONTROLLER = """
import sys
from dataclasses import replace
from pathlib import Path
from jumar.cluster.process import Process
from jumar.config.project import Project
from jumar.envs.placement import Placement
from jumar.train.launch import train_commands
from jumar.workflow.plan import plan_recipe
project = Project(Path.cwd())
plan = plan_recipe(project, "odd", project.site("cluster"))
plan.steps["train"].folder(plan.setup.results).mkdir(parents=True)
with Placement(plan.setup, 1, 1) as placement:
    network = placement.place()
    [command] = train_commands(placement.setup, plan.steps["train"], network, 0, str(Path.cwd()), "attempt")
    words = command.argv[command.argv.index("verl.trainer.main_ppo") + 1 :]
    process = Process(placement.setup.site.value, replace(command, argv=["python3", "-c", sys.argv[1], *words]))
    assert process.wait() == 0, process.tail
    print(next(line for line in process.tail if line.startswith("[[")))
"""
HYDRA = """
import hydra, json
from omegaconf import OmegaConf
@hydra.main(config_path=".", config_name="verl", version_base=None)
def main(config):
    print(json.dumps([OmegaConf.to_container(config.own, resolve=True), config.data.train_files]))
main()
"""


@pytest.fixture
def odd(tmp_path):
    workspace = Workspace.copy_to(tmp_path / FOLDER)
    variables = {f"TEXT_{number}": text for number, text in enumerate(TEXTS)}
    overrides = {f"+own.{name}": text for name, text in variables.items()} | {"+own.all": [TEXTS, {"a b,c": TEXTS}]}
    recipe = {"extend": "smoke", "train": {"variables": variables, "overrides": overrides}}
    workspace.recipe("odd", yaml.safe_dump(recipe, default_style='"'))
    return workspace


def arrives(workspace, **site):
    workspace.site("cluster", **site, variables={"OF_THE_SITE": FOLDER})
    words, variables = json.loads(workspace.run(sys.executable, "-c", CONTROLLER, PROBE).stdout)
    plan = workspace.plan("odd", "cluster")
    assert words == verl_overrides(plan.setup, plan.steps["train"], 0)
    assert [variables[f"TEXT_{number}"] for number in range(len(TEXTS))] == TEXTS
    assert variables["OF_THE_SITE"] == FOLDER
    assert list(plan.steps["train"].folder(workspace.root / "results").iterdir())


@pytest.mark.slow
def test_through_hydra(odd, tmp_path):
    plan = odd.plan("odd")
    defaults = compose(load_release(keys_file(plan.setup)), "ppo_trainer", []).values.tree
    (tmp_path / "verl.yaml").write_text(yaml.safe_dump(defaults))
    (tmp_path / "app.py").write_text(HYDRA)
    words = verl_overrides(plan.setup, plan.steps["train"], 0)
    own, data = json.loads(subprocess.check_output([sys.executable, tmp_path / "app.py", *words], cwd=tmp_path))
    assert own == {f"TEXT_{n}": text for n, text in enumerate(TEXTS)} | {"all": [TEXTS, {"a b,c": TEXTS}]}
    assert data == str(plan.steps["data"].folder(odd.root / "results") / "train.parquet")
    assert list(odd.root.glob("results/store/train/*/logs/hydra/.hydra/config.yaml"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [schedulers.ssh, schedulers.slurm, schedulers.pods])
def test_to_a_host(odd, tmp_path, kind):
    require()
    with bare_hosts(tmp_path / "hosts", 1) as (odd.prefix, hosts), kind(odd, tmp_path / "hosts", hosts, None) as site:
        arrives(odd, **site)


@pytest.mark.full
def test_into_a_container(odd, engine):  # noqa: F811
    environment = {"kind": "container", "engine": engine, "image": "localhost/base", "run_options": LIMITS}
    odd.site("cluster", environment=environment)
    subprocess.run([*engine, "tag", "localhost/base", image_name(odd.plan("odd", "cluster").steps["env"])], check=True)
    arrives(odd, environment=environment)


@pytest.mark.parametrize("name", ["a:b", "${a}"])
def test_a_results_folder_that_cannot_stay_text_is_refused(workspace, name):
    with pytest.raises(JumarError, match="in its path"):
        check_hosts(Project(workspace.root).site("local"), workspace.root / name, ["localhost"])
