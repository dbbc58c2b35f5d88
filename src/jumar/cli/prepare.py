"""The command that turns a table into verl's two files."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import AsJson, app, print_json, show_progress


class Dataset(StrEnum):
    GSM8K = "gsm8k"
    DAPO_MATH = "dapo_math"
    AIME_2024 = "aime_2024"


class Kept(StrEnum):
    DUPLICATES = "duplicates"
    CONFLICTS = "conflicts"
    EMPTY_ANSWERS = "empty_answers"
    OVERLAP = "overlap"


@app.command()
def prepare(
    file: Annotated[Path, typer.Argument(help="A JSONL, JSON, Parquet, CSV, TSV or Excel file.")],
    destination: Annotated[Path, typer.Argument(help="The folder for train.parquet and test.parquet.")],
    question: Annotated[str | None, typer.Option(help="The question's column; found by name if unset.")] = None,
    answer: Annotated[str | None, typer.Option(help="The answer's column; found by name if unset.")] = None,
    template: Annotated[str | None, typer.Option(help="The prompt, with {question} or any {column}.")] = None,
    system: Annotated[str | None, typer.Option(help="A system message for every prompt.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of an Excel file that has several.")] = None,
    encoding: Annotated[str | None, typer.Option(help="For text that is not UTF-8, such as gb18030.")] = None,
    data_source: Annotated[str | None, typer.Option(help="The name by which verl picks a scorer.")] = None,
    dataset: Annotated[Dataset | None, typer.Option(help="FILE is a copy of this dataset, or its folder.")] = None,
    test_file: Annotated[list[str] | None, typer.Option(help="Held-out problems, read like FILE.")] = None,
    held_out: Annotated[int | None, typer.Option(min=1, help="Problems to set aside; a tenth, up to 200.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides which problems are set aside.")] = 0,
    max_characters: Annotated[int | None, typer.Option(min=1, help="Leave out longer prompts.")] = None,
    keep: Annotated[list[Kept] | None, typer.Option(help="Keep this kind of row, and only count it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a table of questions and answers as verl's train.parquet and test.parquet."""
    from jumar.data import alone

    show_progress()
    settings = {
        **({"dataset": dataset.value, "path": str(file)} if dataset else {"file": str(file)}),
        "columns": {"question": question, "answer": answer},
        "template": template,
        "system": system,
        "sheet": sheet,
        "encoding": encoding,
        "data_source": data_source,
        "test_file": test_file,
        "held_out": held_out,
        "seed": seed,
        "max_characters": max_characters,
        "keep": [kind.value for kind in keep or []],
    }
    summary = alone.prepare(settings, destination)
    if as_json:
        print_json(summary)
    else:
        print("Wrote", " and ".join(summary["files"].values()))
