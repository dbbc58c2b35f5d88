"""The manual's commands, files and links. `tests/system/test_installed.py` runs the first page for real."""

import re
import shlex
import subprocess

import pytest
import snakemake.cli
import typer.main
from support.manual import PAGES, blocks
from support.project import ROOT

from jumar.cli import all_commands
from jumar.config.project import Project
from jumar.workflow.agenda import Agenda

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        if found := re.search(r"(?:^|&& |\| |\$ |bin/)((?:jumar|snakemake|make) .*)", line):
            words = shlex.split(re.sub(r" (&&|\||>) .*", "", found[1]), comments=True)
            yield words[0], words[1:]


def parse_jumar(words):
    group = typer.main.get_command(all_commands())
    if words[0].startswith("--"):
        assert words[0] in {name for option in group.params for name in option.opts}
        return {}
    return group.commands[words[0]].make_context(words[0], words[1:]).params


@each_page
def test_commands_are_understood_and_their_targets_can_be_planned(page, workspace):
    for block in blocks(page):
        if block.file:
            workspace.write(block.file, block.text)
        elif block.text.startswith("python -c"):
            subprocess.run(
                ["bash", "-ec", block.text],
                cwd=workspace.root,
                check=True,
                env={"PATH": str(workspace.programs) + ":/bin"},
            )
        for program, words in commands(block.text) if block.language in ("sh", "console", "") else []:
            project = Project(workspace.root)
            if program == "make":
                subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)
            elif program == "jumar":
                given = parse_jumar(words)
                project.site(given.get("site") or "local")
                if isinstance(recipe := given.get("recipe"), str):
                    project.recipe(recipe)
            else:
                given = snakemake.cli.get_argument_parser().parse_args(words)
                for profile in given.profile or []:
                    assert (workspace.root / profile / "config.yaml").is_file()
                for target in (target for target in given.targets if "_" in target):
                    Agenda(project, project.site("local")).ask(target)


@each_page
def test_commands_in_the_text_exist(page):
    group = typer.main.get_command(all_commands())
    for name, rest in re.findall(r"`jumar ([a-z]+)([^`]*)`", page.read_text()):
        known = {name for option in group.commands[name].params for name in [*option.opts, *option.secondary_opts]}
        assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", rest)) <= known | {"--help"}
    for target in re.findall(r"`make ([a-z]+)`", page.read_text()):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}, file


def test_both_readmes_have_the_same_commands_and_list_every_page():
    readmes = [ROOT / "README.md", ROOT / "README.zh.md"]
    english, chinese = ([each for block in blocks(page) for each in commands(block.text)] for page in readmes)
    assert english == chinese
    for readme in readmes:
        assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme.read_text()] == []


def test_the_example_of_a_snakefile_plans(workspace):
    workspace.write("Snakefile", next(b.text for b in blocks(ROOT / "docs/recipes.md") if b.file == "Snakefile"))
    assert workspace.planned_rules("model.tar") == ["data", "env", "export", "model", "pack", "train"]
