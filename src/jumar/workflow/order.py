"""The plan as Snakemake's process hands it to each job's."""

from dataclasses import dataclass

from jumar.workflow.plan import Plan


@dataclass(frozen=True)
class Order:
    plans: list[Plan]
    forced: set[str]
    snakemake_pid: int
