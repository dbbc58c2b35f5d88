"""All rows of a user's table as held-out problems."""

import tempfile
from pathlib import Path

from jumar.data.catalog import ALL_ROWS
from jumar.data.findings import Findings
from jumar.data.rows import read_rows
from jumar.data.screening import screen
from jumar.data.sources import Part
from jumar.data.spool import Spool
from jumar.errors import fault
from jumar.progress import log


def write_held_out(part: Part, files: dict[str, list[Path]], destination: Path) -> dict[str, int]:
    """Rows are read and screened as a recipe's are. Returns their number by `data_source`."""
    split, findings, columns = "test" if part.has_splits else ALL_ROWS, Findings(), dict[str, str]()
    batches = (rows for path in files[split] for rows in read_rows(path, part, split, 0, columns))
    with tempfile.TemporaryFile(dir=destination.parent) as file:
        pool, read = screen(batches, part, spool := Spool(file), findings)
        for line in findings.lines():
            log.warning("%s", line)
        if not pool:
            raise fault(part.name, f"None of its {read:,} rows can be used.")
        if columns:
            log.info("%s: %s", part.name, ", ".join(f"the {role} is `{name}`" for role, name in columns.items()))
        return spool.write(pool.rows, destination)
