"""What the importer has to say about a line of the script."""

from dataclasses import dataclass

from jumar.importer.shell.doubts import Doubt
from jumar.importer.shell.source import Place


@dataclass(frozen=True)
class Note:
    where: Place
    message: str
    needs_attention: bool = True
    """Otherwise the recipe is right as it stands, and the note only explains it."""

    def __str__(self) -> str:
        return f"{self.where}  {self.message}"


def left_out(where: Place, what: str, doubts: list[Doubt]) -> Note:
    causes = [doubt.cause + (f" ({doubt.where})" if doubt.where != where else "") for doubt in doubts[:3]]
    options = [f"-e {name}=VALUE" for name in dict.fromkeys(doubt.variable for doubt in doubts[:3]) if name]
    fix = f"Fill it in, or import again with `{' '.join(options)}`." if options else "Fill it in if it is needed."
    return Note(where, f"{what} is left out: {'; '.join(causes)}. {fix}")
