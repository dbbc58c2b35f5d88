"""A copy of the project to edit and run, as a user would."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from jumar.config.project import Project
from jumar.store.job import Job
from jumar.store.step import with_ancestors
from jumar.workflow.dispatch import run_job
from jumar.workflow.plan import plan_recipe
from support.hosts import INTERFACE

ROOT = Path(__file__).parents[2]


@dataclass
class Workspace:
    root: Path
    programs: Path = Path(sys.executable).parent
    prefix: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    @classmethod
    def copy_to(cls, root):
        for name in ("ascend-cluster", "config", "envs", "patches", "profiles", "workflow"):
            shutil.copytree(ROOT / name, root / name)
        shutil.copy(ROOT / "Snakefile", root)
        return cls(root)

    def write(self, name, text):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def recipe(self, name, text):
        return self.write(f"config/recipes/{name}.yaml", text)

    def site(self, name, **settings):
        """With a profile of the same name."""
        self.write(f"{name}/config.yaml", f"config: [site={name}]\n")
        return self.write(f"config/sites/{name}.yaml", json.dumps({"interface": INTERFACE} | settings))

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def plan(self, recipe, site="local"):
        project = Project(self.root)
        return plan_recipe(project, recipe, project.site(site))

    def keys(self, recipe, site="local"):
        return {label: step.key for label, step in self.plan(recipe, site).steps.items()}

    def build(self, recipe, label, site="local"):
        """Run a step and its inputs in this process, and return its folder."""
        plan = self.plan(recipe, site)
        for step in with_ancestors([plan.steps[label]]):
            run_job(job := Job(step, plan.setup))
        return job.folder

    def start(self, program, *arguments, **options):
        argv = [*self.prefix, self.programs / program, *arguments]
        return subprocess.Popen(argv, cwd=self.root, env=os.environ | self.variables, text=True, **options)

    def run(self, program, *arguments, code=0):
        with self.start(program, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            out, error = process.communicate()
        assert process.returncode == code, out + error
        return subprocess.CompletedProcess(arguments, code, out, error)

    def snakemake(self, *arguments, code=0):
        done = self.run("snakemake", *arguments, code=code)
        return done.stdout + done.stderr

    def status(self, recipe, *options):
        entries = json.loads(self.run("jumar", "status", recipe, "--json", *options).stdout)
        return {entry["step"]: entry for entry in entries}

    def planned_rules(self, *arguments):
        lines = self.snakemake("--dry-run", *arguments).splitlines()
        names = (line.split()[1].rstrip(":") for line in lines if line.startswith(("rule ", "localrule ")))
        return sorted(name for name in names if "_" not in name)


def manifest(folder):
    return json.loads((Path(folder) / "manifest.json").read_text())
