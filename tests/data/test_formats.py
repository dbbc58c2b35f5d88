import datetime
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from support.samples import dapo_rows, parquet

from jumar.errors import JumarError

ANSWERS = ["007", "1/2", "1,000", "NA", "1.10", "null", "2024-01-02", "北京"]
ROWS = [{"question": f'第{number}题, "a"\nor b?', "answer": answer} for number, answer in enumerate(ANSWERS)]


def delimited(separator=",", header=("question", "answer")):
    cells = ([f'"{cell.replace(chr(34), chr(34) * 2)}"' for cell in row.values()] for row in ROWS)
    return "".join(separator.join(line) + "\n" for line in [header, *cells])


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def excel(**sheets):
    """A cell is a value, or a value and its format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells, 1):
                written = sheet.cell(row, column, cell[0] if isinstance(cell, tuple) else cell)
                written.number_format = cell[1] if isinstance(cell, tuple) else written.number_format
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


SHEET = [["题目", "标准答案（必填）"], *(row.values() for row in ROWS)]
SAVED = {
    "plain.csv": delimited(),
    "windows.CSV": delimited().replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons.csv": "sep=;\n" + delimited(";") + ";\n;\n",
    "titled.csv": "Questions, with answers\n\n" + delimited(", ", ("Problem ", "Final Answer")),
    "chinese.tsv": delimited("\t", ("问题", "答案")),
    "plain.jsonl": lines(ROWS),
    "lines.json": lines(ROWS).replace('"answer"', '"Answer"', 3).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "list.json": json.dumps(ROWS, indent=1),
    "list.jsonl": json.dumps(ROWS),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}, indent=1),
    "tight.json": '{"data": [\n' + ",\n".join(map(json.dumps, ROWS)) + "]}",
    "columns.json": json.dumps({key: {str(n): row[key] for n, row in enumerate(ROWS)} for key in ROWS[0]}),
    "lists.json": json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
    "plain.parquet": parquet(ROWS),
    "book.xlsx": excel(说明=[["Read me"]], 题库=[["期末考试"], [], *SHEET]),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_a_table_gives_the_same_text(prepared, name):
    result = prepared(name, SAVED[name], template="{question}")
    assert (result["prompts"], result["answers"]) == ([row["question"] for row in ROWS], ANSWERS)
    assert (result["rows"], result["found"]) == ({"train": 7, "test": 1}, {})


def test_another_encoding_is_named_and_never_guessed(prepared):
    with pytest.raises(JumarError, match=r"not UTF-8 text.\n.*gb18030"):
        prepared("a.csv", delimited().encode("gb18030"))
    assert prepared("a.csv", encoding="gb18030")["answers"] == ANSWERS


def test_json_numbers_keep_their_spelling_far_into_a_file(prepared):
    written = ['"2024-01-02"'] * 3000 + ["1.10", "12345678901234567890123", "1e3", "true", "5"]
    text = "".join(f'{{"question": "q{n}", "answer": {answer}, "n": {n}}}\n' for n, answer in enumerate(written))
    result = prepared("a.jsonl", text + '\n{"question": "last"}\n')
    assert result["answers"] == [answer.strip('"') for answer in written]
    assert (result["all"][-1]["extra_info"]["n"], result["found"]) == (3004, {"empty_answers": ["a.jsonl:3007"]})


def test_lines_that_arrow_reads_equal_those_that_python_reads(prepared):
    rows = dapo_rows(1000)
    rows[900]["reward_model"]["ground_truth"] = " "
    result = prepared("a.jsonl", lines(rows))
    assert result["found"] == {"empty_answers": ["a.jsonl:901"]}
    assert result["all"] == sorted(rows[:900] + rows[901:], key=lambda row: row["extra_info"]["index"])


def test_stored_numbers_read_as_a_person_writes_them(prepared):
    answers = pyarrow.array([18.0, 0.1, 1e-7, float("nan"), 1e21], pyarrow.float32())
    pyarrow.parquet.write_table(pyarrow.table({"question": list("abcde"), "answer": answers}), "a.parquet")
    result = prepared("a.parquet")
    assert result["answers"] == ["18", "0.1", "0.0000001", "1" + "0" * 21]
    assert result["found"] == {"empty_answers": ["a.parquet, row 4"]}


def test_excel_answers_are_what_the_sheet_shows_without_its_rounding(prepared):
    shown = {
        "42": 42.0,
        "0.3": 0.1 + 0.2,
        "007": (7, "000"),
        "1,000": (1000, "#,##0"),
        "-2.50": (-2.5, "0.00_ ;[Red]\\-0.00"),
        "3.14159": (3.14159, "0.00"),
        "12.5%": (0.125, "0%"),
        "1/3": (1 / 3, "# ?/?"),
        "120000": (1.2e5, "0.00E+00"),
        "2024-01-02": datetime.date(2024, 1, 2),
        "2024-01-02 03:04:05": datetime.datetime(2024, 1, 2, 3, 4, 5),
        "12:30:00": datetime.time(12, 30),
        "TRUE": True,
    }
    rows = [
        ["question", "answer"],
        *([f"q{text}", cell] for text, cell in shown.items()),
        ["x", "#DIV/0!"],
        ["合计", 9],
    ]
    result = prepared("a.xlsx", excel(S=rows))
    assert result["answers"] == list(shown)
    assert result["found"] == {
        "empty_answers": ["a.xlsx, sheet S, row 15"],
        "empty_questions": ["a.xlsx, sheet S, row 16"],
    }


def test_one_of_several_sheets_must_be_chosen(prepared):
    with pytest.raises(JumarError, match="Several sheets have problems: One, Two"):
        prepared("a.xlsx", excel(One=SHEET[:3], Two=SHEET))
    assert prepared("a.xlsx", sheet="Two")["answers"] == ANSWERS


GOOD = '{"question": "a", "answer": "1"}\n'
BAD = {
    "comma.csv": ("question,answer\na,1\nb,1,000\n", "comma.csv:3\n  This row has 3 cells, and the header has 2"),
    "quote.csv": ('question,answer\na,1\n"b,2\nc,3\n', "quote.csv:3\n  The row that starts here"),
    "names.csv": ("Export\nfoo;bar\na;1\n", "names.csv:2\n  No column is named like `question`. The columns are `foo`"),
    "typo.csv": ("questoin,answer\na,1\n", "Did you mean `questoin`"),
    "twice.csv": ("question,answer,answer\na,1,2\n", "Two columns are named `answer`"),
    "both.csv": ("instruction,input,output\na,b,1\n", "Both `instruction` and `input` could be the question"),
    "choices.csv": ("question,A,B,key\na,1,2,B\n", "No column is named like `answer`"),
    "replied.jsonl": (lines([{"messages": [{"role": "assistant", "content": "1"}], "answer": 1}]), "assistant's reply"),
    "extra.parquet": (parquet([dapo_rows(1)[0] | {"extra_info": "{}"}]), "row 1\n  `extra_info` must be an object"),
    "header.csv": ("question,answer\n", "no rows"),
    "one.csv": ("question,answer\na,1\n", "leaves none to train on"),
    "blank.csv": ("question,answer\na,\nb,\n", "None of its 2 rows can be used"),
    "empty.jsonl": ("\n", "no rows"),
    "first.jsonl": ('{"question": \n' + GOOD, "first.jsonl:1\n  This line is not valid JSON"),
    "cut.jsonl": (GOOD * 5000 + GOOD[:9], "cut.jsonl:5001\n  This line is not valid JSON"),
    "list.jsonl": (GOOD * 2 + "[1]", "list.jsonl:3\n  This row is not a JSON object"),
    "half.jsonl": (GOOD + GOOD.replace('"a"', '"\\ud83d"'), "half.jsonl:2\n  This row holds half a character"),
    "deep.jsonl": (GOOD * 2 + "[" * 100_000, "deep.jsonl:3\n  This JSON is past a limit"),
    "nested.jsonl": (2 * f'{GOOD[:-2]}, "x": {"[" * 300}{"]" * 300}}}\n', "nested.jsonl:1\n  .* nested"),
    "keys.jsonl": (lines({"question": "a", "answer": "1", "x": {f"{n}": 1, f"-{n}": 1}} for n in range(2000)), "2,000"),
    "comma.json": (f"[\n{GOOD},\n]", "comma.json:4\n  This line is not valid JSON"),
    "chat.jsonl": (
        lines([*dapo_rows(2), dapo_rows(1)[0] | {"prompt": "a"}]),
        "chat.jsonl:3\n  `prompt` must be a list",
    ),
    "cut.parquet": (parquet(ROWS)[:-9], "not a whole Parquet file"),
    "text.xlsx": ("question,answer", "not a whole Excel workbook"),
    "typed.xlsx": (excel(S=[*SHEET[:2], ["b", (datetime.date(2025, 1, 2), 'm"月"d"日"')]]), "row 3\n.*`1/2`"),
    "old.xls": ("", "Save it as JSONL"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_is_named_and_nothing_is_written(prepared, tmp_path, name):
    with pytest.raises(JumarError, match=BAD[name][1]):
        prepared(name, BAD[name][0])
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_row_of_a_json_list_is_named_by_its_line(prepared):
    assert prepared("a.json", json.dumps([*ROWS[:2], {"question": "c"}], indent=1))["found"] == {
        "empty_answers": ["a.json:10"]
    }


def test_keys_are_counted_in_rows_under_a_key_too(prepared):
    rows = [{"question": number, "answer": 1, "more": {str(number): 1}} for number in range(2001)]
    with pytest.raises(JumarError, match="2,000 different keys"):
        prepared("rows.json", json.dumps({"data": rows}))
