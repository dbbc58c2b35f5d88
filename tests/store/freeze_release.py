"""Store a small finished project for later releases to open: `PYTHONPATH=tests python tests/store/freeze_release.py`.

Run it once for each release that changes a format, and keep the earlier archives as they are.
"""

import getpass
import json
import socket
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from store.finishing import finish, plans, stand_in
from support.project import Workspace
from support.samples import model_files, save_files

from jumar.store.claims import claim_for_run
from jumar.store.step import FORMATS
from jumar.workflow.dispatch import _work
from jumar.workflow.scaffold import create_project

# Between them, the recipes use each kind of setting that a fingerprint covers.
FILES = {
    "config/sites/local.yaml": "architecture: x86_64  # an environment's folder is named by it\n",
    "envs/frozen.lock": "math-verify==0.8.0\nsix==1.17.0\nverl==0.9.1\n",
    "envs/frozen.yaml": """
        accelerator: cpu
        python: ">=3.11"
        lock: frozen.lock
        server: transformers
        variables: {THREADS: 2}
        overrides: {trainer.device: cpu}
        sources:
          library:
            git: https://example.org/library.git
            ref: main
            build_variables: {JOBS: 1}
            patches: [{path: frozen/library/fix.patch}]
            overlays: [{source: extras, path: a, to: b}]
          extras: {pypi: extras==1.0, install: none}
        """,
    "patches/frozen/library/fix.patch": "Why.\n--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n-a = 1\n+a = 2\n",
    "config/rewards/frozen.py": "def compute_score(solution_str, ground_truth, weight, **_):\n"
    "    return weight * (solution_str == f'{ground_truth}')\n",
    "rows.csv": "question,answer\n" + "".join(f"{n} 加 1,{n + 1}\n" for n in range(20)),
    "tasks/mine.yaml": "task: mine\n",
    "prompts.txt": "One prompt.\nAnother.\n",
    "config/recipes/hub.yaml": """
        description: From a hub to a server
        stack: frozen
        model: {hub: some/model, dequantize: true, config: {rope_theta: 1e4}}
        data: {dataset: arithmetic, held_out: 8}
        reward: {file: config/rewards/frozen.py, kwargs: {weight: 0.5}}
        train:
          variables: {MODE: a}
          overrides:
            actor_rollout_ref.actor.optim.lr: 1e-6
            +data.apply_chat_template_kwargs.enable_thinking: false
            trainer.total_training_steps: 4
            trainer.save_freq: 1
        quantize:
        evaluate:
          samples: 2
          max_tokens: 8
          checkpoints: [3]
          max_quantization_loss: 0.02
          tasks: [mine]
          harness: {stack: frozen, folder: tasks}
        serve: {arguments: {max_model_len: 64}}
        """,
    "config/recipes/own.yaml": """
        stack: frozen
        model: {path: model, config: {rope_theta: 2e4}}
        data: {mix: [{file: rows.csv, repeat: 2}, {dataset: arithmetic, rows: 8}], held_out: 2}
        quantize: {method: calibrated, calibration: {stack: frozen, prompts: prompts.txt}}
        evaluate:
        """,
    "config/recipes/sweep.yaml": """
        extend: hub
        quantize: false
        evaluate: false
        serve: false
        sweep: {overrides: {actor_rollout_ref.actor.optim.lr: [1e-6, 2e-6]}}
        """,
}


def work(job):
    """The stage's own code wherever that needs no stack and no network."""
    is_local = job.step.stage == "data" or (job.step.stage in ("model", "derive") and job.setup.recipe.name == "own")
    return _work(job) if is_local else stand_in(job)


def write_project(root):
    create_project(root)
    project = Workspace(root)
    for name, text in FILES.items():
        project.write(name, text)
    save_files(root / "model", model_files())
    keys = {}
    for recipe in project.root.glob("config/recipes/*.yaml"):
        finish(root, recipe.stem, work=work)
        keys |= {plan.setup.recipe.name: [s.key for s in plan.steps.values()] for plan in plans(root, recipe.stem)}
    claim_for_run(root / "results", root, keys).close()
    assert {key.partition("/")[0] for each in keys.values() for key in each} == set(FORMATS), json.dumps(keys)


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=1_700_000_000, deep=False)


if __name__ == "__main__":
    archive = Path(__file__).with_name(f"release-{version('jumar').rpartition('.')[0]}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch:
        write_project(root := Path(scratch, "project"))
        for path in root.rglob("*"):
            text = str(path.readlink()) if path.is_symlink() else path.read_text("latin1") if path.is_file() else ""
            if found := [word for word in (scratch, sys.prefix, f"/{getpass.getuser()}/") if word in text]:
                sys.exit(f"{path} names this machine: {found}")
            if len(host := socket.gethostname()) > 7 and host in text:
                sys.exit(f"{path} names this host")
        with tarfile.open(archive, "w:xz") as packed:
            packed.add(root, "project", filter=anonymous)
    print(f"Wrote {archive}")
