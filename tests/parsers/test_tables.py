"""A user's rows, in every kind of file, and the templates that make prompts of them."""

import csv
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow.parquet
from hypothesis import example
from hypothesis import strategies as st
from support.samples import dapo_rows, parquet

from jumar.data.alone import prepare
from parsers.inputs import REFUSED, TEXT, altered, damaged, folder_with, outcome, target

ROWS = [{"question": f"What is {n} + 1?", "answer": str(n + 1), "tag": "甲"} for n in range(3)]
CHATS = [{"messages": [{"role": "user", "content": str(n)}], "answer": n, "more": {"a": [n]}} for n in range(3)]


def as_csv(rows, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_workbook(rows):
    book = openpyxl.Workbook()
    for row in [list(rows[0]), *(list(row.values()) for row in rows)]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


WRITERS = {
    "a.csv": as_csv,
    "b.csv": lambda rows: "\ufeff" + as_csv(rows, delimiter=";", quoting=csv.QUOTE_ALL),
    "c.tsv": lambda rows: as_csv(rows, delimiter="\t"),
    "d.jsonl": as_lines,
    "e.json": lambda rows: json.dumps({"data": rows}, indent=1, ensure_ascii=False),
    "f.parquet": parquet,
    "g.xlsx": as_workbook,
}
BOOK = zipfile.ZipFile(io.BytesIO(as_workbook([row | {"answer": 0.5 + n} for n, row in enumerate(ROWS)])))
SHEET = "xl/worksheets/sheet1.xml"


def prepared(name, content, **settings):
    """The rows in the file's order. A refusal leaves nothing behind."""
    with folder_with({name: content}):
        if (summary := outcome(prepare, {"file": name, **settings}, Path("out"))) is REFUSED:
            assert not Path("out").exists()
            return REFUSED
        rows = [row for path in summary["files"].values() for row in pyarrow.parquet.read_table(path).to_pylist()]
    left_out = sum(finding["left_out"] for finding in summary["findings"].values())
    assert len(rows) + left_out == summary["sources"][0]["read"], "every row is written or counted"
    return rows


@target(st.sampled_from(list(WRITERS)), st.lists(st.tuples(TEXT, TEXT), min_size=2, max_size=4))
def test_cells_stay_text(name, pairs):
    rows = [{"question": f"<{n}{question}>", "answer": f"<{answer}>"} for n, (question, answer) in enumerate(pairs)]
    found = prepared(name, WRITERS[name](rows), template="{question}")
    read = {row["prompt"][0]["content"]: row["reward_model"]["ground_truth"] for row in found}
    assert read == {row["question"]: row["answer"] for row in rows}


@target(
    st.one_of(
        st.tuples(st.just(name), damaged([write(ROWS)], ["1e999", "NaN", "\\ud83d", '""', "answer"]))
        for name, write in WRITERS.items()
    )
)
def test_any_table_is_prepared_or_refused(file):
    prepared(*file)


@target(altered([ROWS, CHATS, dapo_rows(3)]), st.booleans(), st.sampled_from([None, "Be brief."]))
def test_any_json_rows_are_prepared_or_refused(rows, lines, system):
    prepared("rows.json", as_lines(rows) if lines and isinstance(rows, list) else json.dumps(rows), system=system)


@target(damaged([BOOK.read(SHEET)], ["1e999", ' t="d"', ' t="e"', ' s="9"', "99999999", "XFD", "_x0000_"]), examples=8)
@example(BOOK.read(SHEET).replace(b'<row r="4"', b'<row r="99999999999"'))
def test_any_sheet_is_prepared_or_refused(sheet):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as book:
        for name in BOOK.namelist():
            book.writestr(name, sheet if name == SHEET else BOOK.read(name))
    prepared("rows.xlsx", file.getvalue())


PIECES = ["{question}", "{tag}", "{{x}}", "{{}}", " ", "$(x)", "中", "%s", "\n", "'", ","]


@target(st.lists(st.sampled_from(PIECES), max_size=6).map(lambda pieces: "".join(["{question}", *pieces])), examples=10)
def test_a_template_fills_in_as_pythons_format(template):
    prompts = {row["prompt"][0]["content"] for row in prepared("rows.csv", as_csv(ROWS), template=template)}
    assert prompts == {template.format(**row) for row in ROWS}


@target(
    damaged(["Solve {question} in \\boxed{} as {{a}}, x^{2} {tag}"], ["{", "}", "{0}", "{a.b}", "{answer}", "{index}"]),
    examples=10,
)
def test_any_template_is_used_or_refused(data):
    prepared("rows.csv", as_csv(ROWS), template=data.decode(errors="surrogateescape"))
