import json

import pyarrow.parquet
import pytest
from support.project import manifest
from support.samples import dapo_rows, parquet, save_files

from jumar.errors import JumarError

ROWS = [
    {"question": "How many 苹果?", "answer": "600*2=1200\n#### 1,200"},
    {"question": "And now?", "answer": "#### -3"},
]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
CLEAN = "\n".join(LINES) + "\n"


def splits(folder):
    return [pyarrow.parquet.read_table(folder / f"{split}.parquet").to_pylist() for split in ("train", "test")]


def gsm8k(workspace, train):
    save_files(workspace.root / "数据", {"train.jsonl": train, "test.jsonl": LINES[1].encode()})
    workspace.recipe("mine", "extend: smollm2_gsm8k\ndata: {path: 数据}\n")
    return workspace.build("mine", "data")


def test_gsm8k_has_the_schema_of_verls_preprocessing(workspace):
    folder = gsm8k(workspace, CLEAN.encode())
    assert splits(folder)[0][0] == {
        "data_source": "openai/gsm8k",
        "prompt": [
            {
                "role": "user",
                "content": 'How many 苹果? Let\'s think step by step and output the final answer after "####".',
            }
        ],
        "ability": "math",
        "reward_model": {"style": "rule", "ground_truth": "1200"},
        "extra_info": {"split": "train", "index": 0, **ROWS[0]},
    }
    assert manifest(folder)["details"] == {"rows": {"train": 2, "test": 1}, "test_rows_also_in_train": 1}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        CLEAN.strip().encode(),
        CLEAN.replace('"question"', '"Question"').encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(workspace, saved):
    assert splits(gsm8k(workspace, saved)) == splits(gsm8k(workspace, CLEAN.encode()))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (f"{LINES[0]}\n{LINES[1][:-5]}".encode(), "train.jsonl:2\n  This line is not valid JSON"),
        (b'\n{"question": "a", "answer": "b"}', "train.jsonl:2\n  `answer` has no final number"),
        (b'{"questoin": "a", "answer": "#### 1"}', "train.jsonl:1\n  The row has no `question`.\n  Is it `questoin`"),
        (CLEAN.encode("gbk"), "not UTF-8"),
        (b"", "no rows"),
    ],
)
def test_a_bad_row_is_named(workspace, saved, message):
    with pytest.raises(JumarError, match=message):
        gsm8k(workspace, saved)


def test_the_hub_gives_what_local_files_give(workspace, hub):
    files = {"main/train-00000-of-00001.parquet": parquet(ROWS), "main/test-00000-of-00001.parquet": parquet(ROWS[1:])}
    hub.repositories["openai/gsm8k"] = files | {"socratic/train-00000-of-00001.parquet": b"other"}
    assert splits(workspace.build("smollm2_gsm8k", "data")) == splits(gsm8k(workspace, CLEAN.encode()))


def test_editing_the_data_changes_its_step(workspace):
    assert gsm8k(workspace, CLEAN.encode()) != gsm8k(workspace, CLEAN.replace("-3", "-4").encode())


def test_repeated_problems_count_once_and_are_never_on_both_sides(workspace):
    save_files(workspace.root / "dapo", {"rows.parquet": parquet(dapo_rows(10) * 3)})
    workspace.recipe("mine", "extend: smoke\ndata: {dataset: dapo_math, path: dapo, held_out: 4}\n")
    train, test = splits(folder := workspace.build("mine", "data"))
    assert (len(test), manifest(folder)["details"]["repeated_rows"]) == (4, 20)
    assert sorted(train + test, key=lambda row: row["extra_info"]["index"]) == dapo_rows(10)


def test_the_arithmetic_task_is_right_and_disjoint(workspace):
    train, test = splits(workspace.build("smoke", "data"))
    questions = [row["prompt"][-1]["content"].removesuffix("=") for row in train + test]
    assert (len(set(questions)), len(test)) == (420, 128)
    assert [str(eval(question)) for question in questions] == [
        row["reward_model"]["ground_truth"] for row in train + test
    ]
