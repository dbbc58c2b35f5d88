"""Commands that convert checkpoints."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import app, show_progress

Threads = Annotated[int | None, typer.Option(min=1, help="Twice the cores if unset, and 16 at most.")]


class Mtp(StrEnum):
    QUANTIZE = "quantize"
    FLOAT = "float"
    DROP = "drop"


class Format(StrEnum):
    MODELSLIM = "modelslim"
    COMPRESSED_TENSORS = "compressed-tensors"


@app.command()
def quantize(
    source: Path,
    destination: Path,
    mtp: Annotated[Mtp, typer.Option(help="What becomes of the multi-token prediction layer.")] = Mtp.QUANTIZE,
    format: Annotated[Format, typer.Option(help="ModelSlim's is for `--quantization ascend`.")] = Format.MODELSLIM,
    layers: Annotated[
        str, typer.Option(help="The layers to quantize, such as q_proj,k_proj,v_proj; the model family's if unset.")
    ] = "",
    threads: Threads = None,
) -> None:
    """Write a model as data-free dynamic W8A8."""
    from jumar.quant import convert

    show_progress()
    names = layers.replace(",", " ").split()
    convert.quantize(source, destination, mtp=mtp.value, format=format.value, layers=names, threads=threads)


@app.command()
def dequantize(source: Path, destination: Path, threads: Threads = None) -> None:
    """Expand a block FP8 model to BF16."""
    from jumar.quant import convert

    show_progress()
    convert.dequantize(source, destination, threads=threads)
