import hashlib
import json

import pyarrow.parquet
import pytest
from support.project import manifest
from support.samples import dapo_rows, parquet, save_files

from jumar.data.catalog import DAPO_WORDING
from jumar.errors import JumarError
from jumar.workflow.snapshot import written_paths

ROWS = [
    {"question": "How many 苹果?", "answer": "600*2=1200\n#### 1,200"},
    {"question": "And now?", "answer": "#### -3"},
]
TEST = {"question": "And then?", "answer": "#### 4"}
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
CLEAN = "\n".join(LINES) + "\n"


def splits(folder):
    return [pyarrow.parquet.read_table(folder / f"{split}.parquet").to_pylist() for split in ("train", "test")]


def gsm8k(workspace, train):
    save_files(workspace.root / "数据", {"train.jsonl": train, "test.jsonl": json.dumps(TEST).encode()})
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
    assert manifest(folder)["details"]["rows"] == {"train": 2, "test": 1}


def test_a_gsm8k_answer_needs_its_result(workspace):
    with pytest.raises(JumarError, match=r"train\.jsonl:2\n  `answer` has no final number"):
        gsm8k(workspace, b'\n{"question": "a", "answer": "b"}')


def test_the_hub_gives_what_local_files_give(workspace, hub):
    files = {"main/train-00000-of-00001.parquet": parquet(ROWS), "main/test-00000-of-00001.parquet": parquet([TEST])}
    hub.repositories["openai/gsm8k"] = files | {"socratic/train-00000-of-00001.parquet": b"other"}
    assert splits(workspace.build("smollm2_gsm8k", "data")) == splits(gsm8k(workspace, CLEAN.encode()))


def test_editing_the_data_changes_its_step(workspace):
    assert gsm8k(workspace, CLEAN.encode()) != gsm8k(workspace, CLEAN.replace("-3", "-4").encode())


def test_repeated_problems_count_once_and_are_never_on_both_sides(workspace):
    save_files(workspace.root / "dapo", {"rows.parquet": parquet(dapo_rows(10) * 3)})
    workspace.recipe("mine", "extend: smoke\ndata: {dataset: dapo_math, path: dapo, held_out: 4}\n")
    train, test = splits(folder := workspace.build("mine", "data"))
    assert (len(test), manifest(folder)["details"]["findings"]["duplicates"]["left_out"]) == (4, 20)
    assert sorted(train + test, key=lambda row: row["extra_info"]["index"]) == dapo_rows(10)


def test_the_arithmetic_task_is_right_and_disjoint(workspace):
    train, test = splits(workspace.build("smoke", "data"))
    questions = [row["prompt"][-1]["content"].removesuffix("=") for row in train + test]
    assert (len(set(questions)), len(test)) == (420, 128)
    assert [str(eval(question)) for question in questions] == [
        row["reward_model"]["ground_truth"] for row in train + test
    ]
    assert hashlib.sha256(json.dumps([train, test]).encode()).hexdigest()[:16] == "786ffe09c76cc30f", (
        "smoke is tuned to these"
    )


def test_train_on_dapo_and_evaluate_on_aime_from_either_hub(workspace, hub):
    problems = [{"ID": f"I-{n}", "Problem": f"Find {n}.", "Solution": "So.", "Answer": n} for n in range(3)]
    aime = [
        dapo_rows(1)[0]
        | {
            "prompt": [{"content": row["Problem"].join(DAPO_WORDING), "role": "user"}],
            "reward_model": {"ground_truth": str(row["Answer"])},
            "extra_info": {"index": row["Answer"], "split": None},
        }
        for row in problems
    ]
    dapo = {"data/dapo-math-17k.parquet": parquet(dapo_rows(5) * 2)}
    hub.repositories |= {
        "BytedTsinghua-SIA/DAPO-Math-17k": dapo,
        "AI-ModelScope/DAPO-Math-17k": dapo,
        "BytedTsinghua-SIA/AIME-2024": {"data/aime-2024.parquet": parquet(aime * 32)},
        "AI-ModelScope/AIME_2024": {"aime_2024_problems.parquet": parquet(problems)},
    }
    workspace.write("config/sites/cn.yaml", f"{{hub: modelscope, results: cn, mirrors: {{modelscope: '{hub.url}'}}}}")
    workspace.recipe("mine", "extend: smoke\ndata: {dataset: dapo_math, test: {dataset: aime_2024}}\n")

    def asked(rows):
        return [(row["data_source"], row["prompt"], row["reward_model"]["ground_truth"]) for row in rows]

    for site in ("local", "cn"):
        train, test = splits(workspace.build("mine", "data", site))
        assert (train, asked(test)) == (dapo_rows(5), asked(aime))


MIX = """
extend: smoke
data:
  system: Be brief.
  held_out: 2
  mix:
    - {dataset: gsm8k, path: 数据}
    - {dataset: dapo_math, path: dapo.parquet, rows: 6}
    - {file: [a.csv, b.jsonl], repeat: 2}
"""


def test_a_mixture_is_weighted_interleaved_and_disjoint(workspace):
    gsm8k(workspace, CLEAN.encode())
    files = {
        "dapo.parquet": parquet(dapo_rows(20)),
        "a.csv": b"question,answer,level\nw,1,easy\nx,2,hard\ny,3,hard\nAnd then?,4,easy\n",
        "b.jsonl": b'{"problem": "z", "answer": 5, "level": 3}\n{"problem": "zz", "answer": 6, "level": 4}',
    }
    save_files(workspace.root, files)
    workspace.recipe("mix", MIX)
    train, test = splits(folder := workspace.build("mix", "data"))
    assert manifest(folder)["details"]["data_sources"] == {
        "train": {"openai/gsm8k": 2, "math_dapo": 6, "custom/a": 6},
        "test": {"openai/gsm8k": 1, "math_dapo": 2, "custom/a": 2},
    }
    assert manifest(folder)["details"]["findings"]["overlap"]["left_out"] == 1
    assert {row["data_source"] for row in train[:7]} == {row["data_source"] for row in train[7:]}
    assert {row["prompt"][0]["content"] for row in train + test} == {"Be brief."}
    assert {"数据", "dapo.parquet", "a.csv", "b.jsonl"} <= {*written_paths(workspace.plan("mix").setup.recipe.value)}
    workspace.recipe("other", "extend: mix\ndata: {file: a.csv}")
    assert manifest(workspace.build("other", "data"))["details"]["rows"] == {"train": 3, "test": 1}


def test_the_step_follows_content_and_settings_but_not_a_files_name(workspace):
    def key(data):
        workspace.recipe("mine", f"extend: smoke\ndata: {data}")
        return workspace.keys("mine")["data"]

    save_files(workspace.root, {"a.csv": b"q,a\nx,1", "b.csv": b"q,a\nx,1", "c.csv": b"q,a\nx,2"})
    assert key("{file: a.csv}") == key("{file: [b.csv], repeat: 1, seed: 0}")
    changes = ["seed: 1", "template: '{q}'", "test_file: c.csv", "keep: overlap", "columns: {answer: a}", "rows: 1"]
    assert len({key("{file: a.csv}"), key("{file: c.csv}"), *(key(f"{{file: a.csv, {c}}}") for c in changes)}) == 8


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("{file: Snakefile, dataset: gsm8k}", "exactly one of `dataset`, `file`, `mix`"),
        ("{file: Snakefile, test_file: Snakefil}", "data.test_file\n  There is no file `Snakefil`.\n  Did you mean"),
        ("\n  mix:\n    - dataset: gsm8k\n    - file: config", r":5  data.mix.1.file\n  `config` is a folder"),
        ("{file: Snakefile, encoding: gbk2}", "not an encoding"),
        ("{dataset: gsm8k, held_out: 5}", "has its own test split"),
    ],
)
def test_a_mistake_in_the_recipe_shows_when_planning(workspace, data, message):
    workspace.recipe("mine", f"extend: smoke\ndata: {data}")
    with pytest.raises(JumarError, match=message):
        workspace.plan("mine")
