"""A command for one host, as data, so that `jumar show` prints exactly what would run."""

from dataclasses import dataclass, field
from typing import Any

from jumar.secrets import redact_variables


@dataclass(frozen=True)
class Command:
    host: str
    argv: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    search_paths: dict[str, list[str]] = field(default_factory=dict)
    unset: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    """Sourced after the unsetting, and before the variables are set."""
    open_files: int | None = None
    cwd: str | None = None
    container: list[str] = field(default_factory=list)
    """The engine's `run` command, up to and including the image."""
    scratch: str | None = None
    """Names the command's private folder in /tmp; a random one if unset."""
    logs: dict[str, str] = field(default_factory=dict)
    """Folders below the private one, each with the place that it is copied to unless the command succeeds."""

    def shown(self) -> dict[str, Any]:
        return vars(self) | {"variables": redact_variables(self.variables)}
