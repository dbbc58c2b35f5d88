import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.samples import dapo_rows, parquet

from jumar.data import spool
from jumar.data.batch import array_of
from jumar.errors import JumarError

MESSY = f'question,answer\na,1\nb,2\n a ,1\nc,3\nc,4\nd,\n,5\n{"e" * 9000},6\nf,"1 234,5"\n'


def table(numbers):
    return "question,answer\n" + "".join(f"q{number},{number}\n" for number in numbers)


def test_every_row_is_accounted_for(prepared):
    result = prepared("a.csv", MESSY)
    assert result["answers"] == ["1", "2", "6", "1 234,5"]
    assert result["found"] == {
        "duplicates": ["a.csv:4"],
        "conflicts": ["a.csv:5", "a.csv:6 (same prompt as a.csv:5)"],
        "empty_answers": ["a.csv:7"],
        "empty_questions": ["a.csv:8"],
        "long_prompts": ["a.csv:9 (9,063 characters)"],
        "unclear_numbers": ["a.csv:10"],
    }
    assert result["sources"][0]["read"] == 4 + sum(finding["left_out"] for finding in result["findings"].values())
    assert prepared("a.csv", max_characters=100)["answers"] == ["1", "2", "1 234,5"]


@pytest.mark.parametrize("seed", range(4))
def test_kept_repeats_stay_on_one_side(prepared, seed):
    result = prepared("a.csv", MESSY, keep=["duplicates", "conflicts", "empty_answers"], held_out=3, seed=seed)
    train, test = ({row["extra_info"]["question"] for row in result[split]} for split in ("train", "test"))
    assert (len(result["all"]), len(test), train & test) == (8, 3, set())


def test_the_split_follows_the_seed_and_not_the_order(prepared):
    def held_out(numbers, seed=0):
        return [row["reward_model"]["ground_truth"] for row in prepared("a.csv", table(numbers), seed=seed)["test"]]

    assert held_out(range(100)) == held_out(reversed(range(100))) != held_out(range(100), seed=1)
    assert held_out(range(30)) == ["22", "13", "10"], "a release must not move problems between the splits"


def test_training_loses_the_problems_of_a_test_file(prepared, tmp_path):
    (tmp_path / "b.csv").write_text(table([2, 9]))
    result = prepared("a.csv", table(range(4)), test_file="b.csv")
    assert (result["rows"], result["found"]) == ({"train": 3, "test": 2}, {"overlap": ["a.csv:4"]})
    with pytest.raises(JumarError, match="Every one of its problems is also among the held-out ones"):
        prepared("a.csv", test_file="a.csv")
    assert prepared("a.csv", test_file="a.csv", keep="overlap")["findings"]["overlap"]["kept"] == 4


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        ("{文章}\n{question}", "P\n{x}?"),
        (r"{question} Use \boxed{answer}, \frac{a}{b} or x^{n}.", r"{x}? Use \boxed{answer}, \frac{a}{b} or x^{n}."),
        (r'{question} \boxed{{}} {{note}} {"a": {"b": 1}}', r'{x}? \boxed{} {note} {"a": {"b": 1}}'),
    ],
)
def test_a_template_fills_columns_and_leaves_other_braces(prepared, template, prompt):
    columns = {"question": "ask", "answer": "Gold 2"}
    text = "文章,ask,answer,gold 2\nP,{x}?,no,yes\nQ,y,no,yes\n"
    row = prepared("a.csv", text, template=template, columns=columns, system="Be brief.")["all"][0]
    assert row["prompt"] == [{"role": "system", "content": "Be brief."}, {"role": "user", "content": prompt}]
    assert (row["reward_model"]["ground_truth"], row["extra_info"]["文章"]) == ("yes", "P")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("Solve.", "names no column"),
        ("{questoin}", "Did you mean `question`"),
        ("{question} {answer}", "give the answer"),
    ],
)
def test_a_mistaken_template_is_refused(prepared, template, message):
    with pytest.raises(JumarError, match=message):
        prepared("a.csv", table(range(3)), template=template)


def test_a_worked_solution_gives_its_result_and_a_chat_stays_a_chat(prepared):
    chats = [[{"role": "system", "content": "S"}, {"role": "user", "content": question}] for question in "ab"]
    result = prepared("a.parquet", parquet([{"messages": chat, "answer": "600*2\n#### 1,200"} for chat in chats]))
    assert ([row["prompt"] for row in result["all"]], result["answers"]) == (chats, ["1200"] * 2)


def test_prompts_alone_serve_a_reward_that_needs_no_answer(prepared):
    assert prepared("a.txt", "prompt\nWrite a poem\nSing\n", keep="empty_answers")["answers"] == ["", ""]


def test_rows_in_verls_schema_pass_through(prepared):
    extra = {"data_source": "geometry", "prompt": dapo_rows(1)[0]["prompt"], "agent_name": "tool"}
    rows = [
        row | extra | {"images": [bytes([n])], "reward_model": {"ground_truth": {"target": n, "numbers": [1, 2]}}}
        for n, row in enumerate(dapo_rows(4))
    ]
    assert prepared("a.parquet", parquet(rows))["all"] == rows


def test_a_number_becomes_text_only_for_verls_own_scorers(prepared):
    for source, answers in {"math_dapo": ["0", "1"], "mine": [0, 1]}.items():
        rows = [
            row | {"data_source": source, "reward_model": {"ground_truth": n}} for n, row in enumerate(dapo_rows(2))
        ]
        assert prepared("a.parquet", parquet(rows))["answers"] == answers


def test_many_row_groups_hold_the_same_rows_as_one(prepared, monkeypatch):
    whole = prepared("a.jsonl", "".join(json.dumps(row) + "\n" for row in dapo_rows(800)))
    monkeypatch.setattr(spool, "_ROW_GROUP_BYTES", 5000)
    assert prepared("a.jsonl") == whole


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("a1", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=4,
)


@settings(max_examples=60)
@given(st.lists(st.lists(JSON, min_size=1, max_size=3), min_size=2, max_size=2))
def test_any_two_json_columns_can_be_joined(columns):
    arrays = list(map(array_of, columns))
    kind = spool._shared(*(array.type for array in arrays))
    for array, values in zip(arrays, columns, strict=True):
        joined = spool._conformed(array, kind)
        assert joined.type == kind
        assert all(
            (new is None) == (old is None) for old, new in zip(values, joined.tolist(), strict=True) if old != {}
        )


def test_only_its_own_results_are_replaced(prepared, tmp_path):
    prepared("a.csv", table(range(3)))
    (tmp_path / "out/notes.txt").write_text("mine")
    assert prepared("a.csv", table(range(4)))["rows"]["train"] == 3
    with pytest.raises(JumarError, match="both read and written"):
        prepared("out/train.parquet")
    (tmp_path / "out/test.parquet").write_bytes(parquet(dapo_rows(1)))
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    with pytest.raises(JumarError, match=r"test\.parquet\n  This file is there already"):
        prepared("a.csv", table(range(5)))
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
    assert len(before) == 3


def test_the_command_prints_one_json_value(tmp_path):
    (tmp_path / "题.csv").write_text(MESSY)
    command = [Path(sys.executable).with_name("jumar"), "prepare", "题.csv", "a/b", "--json", "--keep=duplicates"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert sum(json.loads(done.stdout)["rows"].values()) == 5
    assert "No answer: 1 left out\n  题.csv:7" in done.stderr
