"""The command that evaluates any OpenAI-compatible endpoint."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jumar.cli.app import AsJson, Site, app, print_json, show_progress
from jumar.cli.prepare import Dataset

if TYPE_CHECKING:
    from jumar.evaluate.alone import Exam


def _json_object(text: str) -> Any:
    try:
        if isinstance(value := json.loads(text), dict):
            return value
    except (ValueError, RecursionError):
        pass
    raise typer.BadParameter("Give a JSON object, such as '{\"top_k\": 20}'.")


def _exam_of(recipe: str, site: str, options: dict[str, Any]) -> "Exam":
    from jumar.config.project import Project
    from jumar.config.setup import load_setup
    from jumar.evaluate.alone import exam_from_recipe

    project = Project(Path.cwd())
    return exam_from_recipe(load_setup(project, recipe, project.site(site)), options)


@app.command()
def evaluate(
    url: Annotated[str, typer.Option(help="The endpoint, such as http://127.0.0.1:8000/v1.")],
    model: Annotated[str, typer.Option(help="The name that the endpoint knows the model by.")],
    out: Annotated[Path, typer.Option(help="The folder for the results. An interrupted run continues in it.")],
    file: Annotated[Path | None, typer.Argument(help="A table of problems, in any form that `prepare` reads.")] = None,
    recipe: Annotated[str | None, typer.Option(help="Take problems, reward and sampling from this recipe.")] = None,
    site: Site = "local",
    key_variable: Annotated[str | None, typer.Option(help="The variable with the key; JUMAR_API_KEY if unset.")] = None,
    rows: Annotated[int | None, typer.Option(help="Ask only the first problems.")] = None,
    samples: Annotated[int | None, typer.Option(help="Answers for each problem, for avg@k and pass@k.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="The longest answer; 512 if unset.")] = None,
    temperature: Annotated[float | None, typer.Option(help="0 for one sample and 1 for several, if unset.")] = None,
    top_p: Annotated[float | None, typer.Option(help="Draw only from this much of the probability.")] = None,
    request: Annotated[str | None, typer.Option(help="Further fields as JSON; null leaves one out.")] = None,
    concurrency: Annotated[int | None, typer.Option(help="Requests at once; 320 if unset.")] = None,
    timeout: Annotated[float | None, typer.Option(help="Seconds for one answer; 3600 if unset.")] = None,
    reward: Annotated[str | None, typer.Option(help="FILE.py with compute_score, or FILE.py:FUNCTION.")] = None,
    python: Annotated[str | None, typer.Option(help="Score in this Python, such as a stack's.")] = None,
    against: Annotated[Path | None, typer.Option(help="Compare with the evaluation in this folder.")] = None,
    same_model: Annotated[bool, typer.Option("--same-model", help="Keep answers from another address.")] = False,
    dataset: Annotated[Dataset | None, typer.Option(help="The dataset of which FILE is a copy.")] = None,
    question: Annotated[str | None, typer.Option(help="The column of FILE to ask.")] = None,
    answer: Annotated[str | None, typer.Option(help="The column of FILE to expect.")] = None,
    template: Annotated[str | None, typer.Option(help="Words around {question} or any {column}.")] = None,
    system: Annotated[str | None, typer.Option(help="A system message.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Which sheet of a workbook.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The encoding of FILE, if not UTF-8.")] = None,
    data_source: Annotated[str | None, typer.Option(help="The name that picks the scorer.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score the model behind any OpenAI-compatible endpoint, on a table or on a recipe's held-out problems."""
    source: dict[str, Any] = {"template": template, "system": system, "sheet": sheet, "encoding": encoding}
    source["data_source"] = data_source
    if bool(file) == bool(recipe):
        raise typer.BadParameter("Give either FILE or --recipe.")
    if recipe and any([dataset, question, answer, *source.values()]):
        raise typer.BadParameter("With --recipe, its `data` says how the problems are read and asked.")
    options: dict[str, Any] = {"rows": rows, "samples": samples, "max_tokens": max_tokens, "temperature": temperature}
    options |= {"top_p": top_p, "concurrency": concurrency, "timeout": timeout}
    options["request"] = _json_object(request) if request else None

    from jumar.evaluate import alone

    show_progress()
    if recipe:
        exam = _exam_of(recipe, site, options)
    else:
        source |= {"dataset": dataset.value, "path": str(file)} if dataset else {"file": str(file)}
        exam = alone.exam_from_table(source | {"columns": {"question": question, "answer": answer}}, options)
    sitting = alone.Sitting(url, model, key_variable, out, same_model, python, against)
    summary = alone.sit(exam.scored_by(reward) if reward else exam, sitting)
    if as_json:
        print_json(summary)
    else:
        print(*alone.as_text(summary), sep="\n")
