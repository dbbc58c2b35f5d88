"""Evaluate any endpoint, into a folder of the user's choice.

This stays outside the store, since no fingerprint can tell which weights answer at an address.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from jumar.config.project import Project
from jumar.config.schema import S
from jumar.config.sections.data import Data, Reward
from jumar.config.sections.evaluate import Evaluate
from jumar.config.setup import Setup
from jumar.data import prepare
from jumar.data.plan import plan_data
from jumar.data.sources import local_files, parts_of
from jumar.errors import fault
from jumar.evaluate.address import endpoint_at
from jumar.evaluate.asking import Asker
from jumar.evaluate.held_out import evaluate, read_problems, request_fields
from jumar.evaluate.pairs import by_problem, change_between, scored_problems
from jumar.evaluate.plan import VLLM_SLOTS, sampling_settings, template_settings, with_queue
from jumar.evaluate.summary import ANSWERS, SUMMARY, Entry
from jumar.evaluate.table import write_held_out
from jumar.progress import log
from jumar.rewards.alone import local_scorer
from jumar.rewards.scoring import is_batched
from jumar.rewards.trial import try_on
from jumar.store.files import read_json, write_json
from jumar.store.job import Job, execute
from jumar.store.lock import locked
from jumar.store.manifest import read_manifest
from jumar.store.survey import Survey

_WORK = ".evaluation"


@dataclass(frozen=True)
class Exam:
    """The problems, how they are asked, and what scores the answers."""

    problems: Callable[[Path], tuple[Path, dict[str, int]]]
    """Given a folder to write to: a file in verl's schema, and its number of rows by `data_source`."""
    evaluate: Evaluate
    reward: Reward | None
    template: dict[str, Any] = field(default_factory=dict)
    batched: bool = False

    def scored_by(self, written: str) -> "Exam":
        """`FILE.py` or `FILE.py:FUNCTION`."""
        file, named, function = written.rpartition(".py:")
        reward = Reward(file=f"{file}.py", function=function) if named else Reward(file=written)
        return replace(self, reward=reward, batched=False)


def _option(key: object = "file", *_: object) -> str:
    return "FILE" if key in ("file", "path") else f"--{key}".replace("_", "-")


def _section(kind: type[S], values: dict[str, Any]) -> S:
    try:
        return kind.model_validate({key: value for key, value in values.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        where = _option(*first["loc"]) if first["loc"] else "jumar evaluate"
        raise fault(where, first["msg"].removeprefix("Value error, ") + ".") from None


def exam_from_table(source: dict[str, Any], options: dict[str, Any]) -> Exam:
    """`source` has keys of a recipe's `data`, and `options` those of its `evaluate`."""
    part = replace(parts_of(_section(Data, source), _option)[0], for_test=True)
    files = local_files(part, Project(Path()))

    def problems(work: Path) -> tuple[Path, dict[str, int]]:
        return work / "test.parquet", write_held_out(part, files, work / "test.parquet")

    return Exam(problems, _section(Evaluate, options), None)


def exam_from_recipe(setup: Setup, options: dict[str, Any]) -> Exam:
    """`options` take the place of the recipe's own."""
    recipe = setup.recipe.value
    if not recipe.data:
        raise fault(setup.recipe.document.line(), "This recipe has no `data`.", "Add that, or name a table.")

    def problems(_: Path) -> tuple[Path, dict[str, int]]:
        if not Survey(setup.results).is_done((job := Job(plan_data(setup), setup)).step):
            execute(job, prepare.run)
        return job.folder / "test.parquet", (read_manifest(job.folder) or {})["details"]["data_sources"]["test"]

    own = recipe.evaluate.model_dump(exclude_defaults=True) if recipe.evaluate else {}
    asked = _section(Evaluate, own | {key: value for key, value in options.items() if value is not None})
    reward = recipe.reward and recipe.reward.model_copy(update={"file": str(Path(recipe.reward.file).expanduser())})
    return Exam(problems, asked, reward, template_settings(setup), is_batched(setup))


@dataclass(frozen=True)
class Sitting:
    """Who takes the exam, and where the results go."""

    url: str
    model: str
    key_variable: str | None
    folder: Path
    same_model: bool = False
    python: str | None = None
    against: Path | None = None


def sit(exam: Exam, sitting: Sitting) -> Entry:
    """The summary, with the change from an earlier evaluation if one is named."""
    folder, work, options = sitting.folder, sitting.folder.absolute() / _WORK, exam.evaluate
    endpoint = endpoint_at(sitting.url, sitting.model, sitting.key_variable, options.timeout)
    earlier = scored_problems(sitting.against) if sitting.against else None
    with _taken(folder), locked(work / "run", lambda: log.info("Waiting for the other evaluation in %s", folder)):
        asker = Asker(
            lambda: nullcontext(endpoint), options.concurrency or with_queue(VLLM_SLOTS), work / "journal.jsonl"
        )
        _claim(asker, {"url": endpoint.url, "model": endpoint.model}, sitting)
        file, counts = exam.problems(work)
        problems = read_problems(file, options.rows)
        asked = by_problem({"prompt": row["prompt"], **row["reward_model"]} for row in problems)
        if earlier and not asked.keys() & earlier.keys():
            raise fault("--against", "That evaluation shares no problem with this one.", "Ask both in the same words.")
        scorer = replace(local_scorer(exam.reward, sitting.python, counts, work), batched=exam.batched)
        if exam.reward or sitting.python:
            try_on(scorer, {file: counts})
        fields = request_fields(sampling_settings(options) | exam.template)
        for name in (SUMMARY, ANSWERS):  # after a failure, they would pass for this command's
            if (folder / name).exists():
                (folder / name).replace(work / f"previous-{name}")
        summary = evaluate(problems, fields, options.samples, asker, scorer, folder)
        summary |= {"endpoint": {"url": endpoint.url, "model": endpoint.model}, "request": fields}
        summary |= {"reward": exam.reward and exam.reward.model_dump(exclude={"kwargs"}), "python": sitting.python}
        if earlier:
            summary["change"] = {"against": str(sitting.against)} | change_between(earlier, scored_problems(folder))
        write_json(folder / SUMMARY, summary)
    return summary


@contextmanager
def _taken(folder: Path) -> Iterator[None]:
    """The folder may hold the user's other files."""
    if folder.exists() and not folder.is_dir():
        raise fault(folder, "This is a file.", "Name a folder for the results.")
    for path in (folder / ANSWERS, folder / SUMMARY):
        if path.exists() and not (folder / _WORK).is_dir():
            raise fault(
                path, "This file is there already, and `jumar evaluate` did not write it.", "Choose another folder."
            )

    (folder / _WORK).mkdir(parents=True, exist_ok=True)
    try:
        yield
    except KeyboardInterrupt:
        log.error("Stopped. The same command continues from here.")
        raise


def _claim(asker: Asker, endpoint: dict[str, str], sitting: Sitting) -> None:
    """One folder never mixes the answers of two models."""
    before = read_json(record := asker.journal.with_name("endpoint.json"))
    if before not in (None, endpoint) and asker.has_answers() and not sitting.same_model:
        cause = f"This folder holds answers of `{before['model']}` at {before['url']}."
        raise fault(
            sitting.folder, cause, "Choose another folder, or add --same-model if only the address has changed."
        )
    write_json(record, endpoint)


def as_text(summary: Entry) -> Iterator[str]:
    several = summary["data_sources"] if len(summary["data_sources"]) > 1 else {}
    for title, found in [(summary["endpoint"]["model"], summary), *several.items()]:
        tokens = found["mean_tokens"]
        length = f"{found['mean_characters']:,.0f} characters" if tokens is None else f"{tokens:,.0f} tokens"
        yield (
            f"{title}: {found['rows']:,} problems, {found['answers']:,} answers of {length} on average, "
            f"{found['truncated']:,} cut off"
        )
        for name, figure in (found["scores"] | found["sampling"]).items():
            yield f"  {name:10} {figure['mean']:.3f}  (95%: {figure['low']:.3f} to {figure['high']:.3f})"
    if change := summary.get("change"):
        verdict = "the data cannot tell which is better" if change["verdict"] == "unclear" else change["verdict"]
        yield (
            f"Against {change['against']}, on {change['problems']:,} shared problems: {change['score']} "
            f"{change['mean']:+.3f} (95%: {change['low']:+.3f} to {change['high']:+.3f}), {verdict}"
        )
