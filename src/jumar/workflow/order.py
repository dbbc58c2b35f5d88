"""One job, as Snakemake's process hands it to the job's own."""

from dataclasses import dataclass

from jumar.workflow.plan import Plan


@dataclass(frozen=True)
class Order:
    key: str
    plans: list[Plan]
    """Every recipe that was asked for and has this step."""
    forced: bool
    log_file: str
