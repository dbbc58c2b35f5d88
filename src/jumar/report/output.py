"""Write a report: the page, and its tables beside it."""

from pathlib import Path

from jumar.report.page import render
from jumar.report.spreadsheet import as_csv
from jumar.report.tables import NAMES, Report
from jumar.store.files import write_text


def write_report(report: Report, page: Path, title: str, description: str) -> dict[str, Path]:
    """Returns the tables' files. An empty table has none, and an earlier report's is not left to pass for it."""
    text, written = render(report, title, description), {}
    for name in NAMES:
        path = page.with_name(f"{page.stem}-{name}.csv")
        if rows := name in report.shown and report.rows(name):
            write_text(path, as_csv(rows))
            written[name] = path
        else:
            path.unlink(missing_ok=True)
    write_text(page, text)
    return written
