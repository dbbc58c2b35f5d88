"""The kinds of thing that `jumar gc` finds."""

from dataclasses import dataclass, field
from pathlib import Path

BY_DEFAULT = {
    "superseded": "Results that no recipe means any more",
    "replaced": "Results that a forced or outdated stage set aside",
    "leftovers": "Left behind by finished or killed steps",
    "caches": "Caches",
    "logs": "Snakemake's logs of results that are gone",
}
ON_REQUEST = {
    "trained": "Trained weights that no recipe means any more, with their data, scores and reports",
    "downloads": "Downloads whose expanded or edited copy is finished",
    "optimizer": "Optimizer state and earlier checkpoints of exported runs, which can then not be trained further",
    "wheels": "Built wheels, which a changed stack would compile again",
}


@dataclass
class Item:
    kind: str
    path: Path
    released: list[Path] = field(default_factory=list)
    """If set, only these go, and the result at `path` stays finished without them."""
    chosen: bool = False
    frees: int = 0
    shared: int = 0
    """Bytes that a hard link elsewhere keeps on the disk."""

    @property
    def parts(self) -> list[Path]:
        return self.released or [self.path]
