"""From a script to a recipe."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jumar.config.document import Document, Keys
from jumar.config.project import Loaded, Project
from jumar.config.recipe import Recipe
from jumar.config.sections.train import Train
from jumar.config.stack import Stack
from jumar.config.verl.keys import MOST_SEARCHES
from jumar.config.verl.settings import override_faults
from jumar.errors import JumarError, fault
from jumar.importer.concealing import Secrets
from jumar.importer.launches import MAIN_PPO, Launch, Trace
from jumar.importer.notes import Note
from jumar.importer.recipe import Sections
from jumar.importer.settings import Settings
from jumar.importer.shell.doubts import SECRET, unmarked
from jumar.importer.shell.source import Place
from jumar.importer.stacks import Needs, choose_stack, needs_of, setup_for
from jumar.importer.writing import Writer


@dataclass(frozen=True)
class Request:
    script: Path
    arguments: list[str] = field(default_factory=list)
    variables: Mapping[str, str] = field(default_factory=dict)
    stack: str | None = None
    launch: int | None = None
    as_main_ppo: bool = False


@dataclass(frozen=True)
class Imported:
    recipe: str
    stack: str
    launcher: str
    overrides: list[str]
    """The trainer's arguments as bash would pass them, without secrets."""
    notes: list[Note]

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"notes": [vars(note) | {"where": str(note.where)} for note in self.notes]}


def import_script(request: Request) -> Imported:
    project = Project(Path.cwd())
    asked = project.stack(request.stack, "--stack") if request.stack else None
    trace = Trace(request.script, request.arguments, request.variables, asked.value.accelerator if asked else "npu")
    launch, variables = trace.chosen(request.launch), trace.shell.variables
    secrets = Secrets(variables.secrets, list(map(unmarked, launch.arguments)))
    out = Writer(secrets.hidden)
    settings = Settings(trace, launch, secrets)
    needs = needs_of(settings, {name: unmarked(text) for name, (text, _) in launch.variables.items()}, trace.probed)
    stack = asked or choose_stack(project, needs)

    for note in [
        *_other_trainer(launch, request),
        *_unused(request, trace, launch),
        *trace.notes,
        *launch.notes,
        *settings.notes,
    ]:
        out.note(note)
    if unset := list(variables.assumed_unset):
        out.comment(f"Taken as unset, so the script's defaults apply (see `jumar import -e`): {', '.join(unset)}")
    out.entry("description", f"Imported from {request.script.name}")
    _write_stack(out, stack, needs, launch.where, chosen=not asked)
    sections = Sections(out, settings, launch, project, stack)
    sections.model()
    sections.data()
    sections.reward()
    sections.train()
    sections.variables(variables.doubts, secrets)
    sections.overrides(dict(_key_notes(project, stack, needs, settings)))

    def shown(word: str) -> str:
        key, equals, _ = word.partition("=")
        hidden = f"{key}=***" if equals and SECRET not in key else "***"
        return secrets.hidden(variables.doubts.shown(hidden if secrets.within(word) else word))

    text = "\n".join([*out.lines, ""])
    return Imported(text, stack.name, launch.module, list(map(shown, launch.arguments)), out.notes)


def _other_trainer(launch: Launch, request: Request) -> Iterator[Note]:
    if launch.module == MAIN_PPO:
        return
    cause = f"The script starts `{launch.module}`, and Jumar launches `{MAIN_PPO}` only."
    if not request.as_main_ppo:
        fix = "`--as-main-ppo` imports the settings all the same, and marks those that main_ppo lacks."
        raise fault(launch.where, cause, f"That trainer's own code, and its config file, would not be used.\n{fix}")
    yield Note(launch.where, f"{cause} That trainer's own code and defaults are not in this recipe.")


def _unused(request: Request, trace: Trace, launch: Launch) -> Iterator[Note]:
    where = Place(trace.label, 1)
    for name in sorted(trace.shell.variables.unread - launch.variables.keys()):
        yield Note(where, f"The script never reads ${name}, so `-e {name}` has no effect.")
    for word in request.arguments:
        key, equals, _ = word.partition("=")
        if equals and key.isidentifier() and key.isupper():
            yield Note(where, f"`{key}=...` is an argument to the script. For a variable, write `-e {key}=...`.")
        elif equals and "." in key and not any(other.startswith(f"{key}=") for other in launch.arguments):
            yield Note(launch.where, f"The script does not pass its arguments on, so `{key}` has no effect.")


def _write_stack(out: Writer, stack: Loaded[Stack], needs: Needs, where: Place, chosen: bool) -> None:
    if chosen:
        uses = f"This stack, with verl {stack.value.verl}, best fits its keys and {' and '.join(needs.packages)}."
        out.comment(f"The script {needs.evidence}. {uses} Choose another with `--stack`.")
    if lacking := needs.lacking(stack.value):
        out.note(Note(where, f"The script needs {' and '.join(lacking)}, which the stack `{stack.name}` lacks."))
    out.entry("stack", stack.name)


def _key_notes(project: Project, stack: Loaded[Stack], needs: Needs, settings: Settings) -> Iterator[tuple[str, Note]]:
    """What Jumar will say of each key when it loads the recipe."""
    kept = {key: setting for key, setting in settings.by_key.items() if not setting.note}
    if not kept:
        return
    if (unknown := needs.misfits(project, stack)[0]) > MOST_SEARCHES:
        key, first = next(iter(kept.items()))
        yield key, Note(first.where, f"verl {stack.value.verl} lacks {unknown} of these keys; `jumar show` lists them.")
        return
    overrides = {setting.sign + key: setting.value for key, setting in kept.items()}
    train = Train.model_construct(config_name=settings.config_name, overrides=overrides)
    lines: dict[Keys, str] = {("train", "overrides", setting.sign + key): key for key, setting in kept.items()}
    recipe = Loaded("", Recipe.model_construct(train=train), Document({}, {(): "", **lines}))
    try:
        faults = list(override_faults(setup_for(project, stack, recipe)))
    except JumarError:
        return  # the config file is not verl's, which has a note already
    for each in faults:
        place, _, message = str(each).partition("\n")
        if (key := place.partition("  ")[0]) in kept:
            yield key, Note(kept[key].where, f"`{key}`: {' '.join(message.split())}")
