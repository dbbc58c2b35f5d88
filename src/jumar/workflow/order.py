"""One job, as Snakemake's process hands it to the job's own."""

from dataclasses import dataclass
from typing import Any

from jumar.config.setup import Setup
from jumar.store.step import Step


@dataclass(frozen=True)
class Order:
    step: Step
    setup: Setup
    forced: bool
    log_file: str
    snapshot: dict[str, Any]
