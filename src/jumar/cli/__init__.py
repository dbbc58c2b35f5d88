"""The `jumar` command. Each module here adds commands, and each command imports what it needs only when it runs."""

import importlib
import io
import pkgutil
import sys

import typer

from jumar.cli.app import app, print_json
from jumar.errors import JumarError, explained


def all_commands() -> typer.Typer:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a message may quote any text, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        all_commands()()
    except (JumarError, OSError) as error:
        print(explained(error), file=sys.stderr)
        if "--json" in sys.argv:
            print_json({"error": str(explained(error))})
        sys.exit(1)
