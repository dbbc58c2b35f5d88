"""The `jumar` command. Each module here adds commands, and each command imports what it needs only when it runs."""

import importlib
import pkgutil
import sys

from jumar.cli.app import app, print_json
from jumar.errors import JumarError, explained


def main() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    try:
        app()
    except (JumarError, OSError) as error:
        print(explained(error), file=sys.stderr)
        if "--json" in sys.argv:
            print_json({"error": str(explained(error))})
        sys.exit(1)
