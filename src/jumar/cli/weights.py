"""Commands that convert checkpoints."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import app, show_progress

Threads = Annotated[int | None, typer.Option(min=1, help="All cores if unset.")]


class Mtp(StrEnum):
    QUANTIZE = "quantize"
    FLOAT = "float"
    DROP = "drop"


@app.command()
def quantize(
    source: Path,
    destination: Path,
    mtp: Annotated[Mtp, typer.Option(help="What becomes of the multi-token prediction layer.")] = Mtp.QUANTIZE,
    threads: Threads = None,
) -> None:
    """Write a model as data-free dynamic W8A8, in ModelSlim's format."""
    from jumar.quant import convert

    show_progress()
    convert.quantize(source, destination, mtp=mtp.value, threads=threads)


@app.command()
def dequantize(source: Path, destination: Path, threads: Threads = None) -> None:
    """Expand a block FP8 model to BF16."""
    from jumar.quant import convert

    show_progress()
    convert.dequantize(source, destination, threads=threads)
