import pyarrow.parquet
import pytest

from jumar.data.alone import prepare


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    """Saves a file and prepares it. The result is the summary, with the rows under `train`, `test` and `all`."""
    monkeypatch.chdir(tmp_path)

    def run(name, content=None, **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        summary = prepare({"file": name, **settings}, tmp_path / "out")
        rows = {split: pyarrow.parquet.read_table(path).to_pylist() for split, path in summary["files"].items()}
        everything = sorted(rows["train"] + rows["test"], key=lambda row: row["extra_info"]["index"])
        answers = [row["reward_model"]["ground_truth"] for row in everything]
        prompts = [row["prompt"][-1]["content"] for row in everything]
        found = {kind: finding["places"] for kind, finding in summary["findings"].items() if finding["places"]}
        return summary | rows | {"all": everything, "answers": answers, "prompts": prompts, "found": found}

    return run
