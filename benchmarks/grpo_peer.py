"""The peer of grpo.py, which runs this in the `cpu` stack with TRL added: grpo_peer.py JOB_AS_JSON"""

import json
import runpy
import sys
from pathlib import Path
from typing import Any

from datasets import Dataset
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

job = json.loads(sys.argv[1])
compute_score = runpy.run_path(job["reward"])["compute_score"]
lengths: list[int] = []


def reward(completions: list[Any], completion_ids: list[list[int]], reward_model: list[Any], **_: Any) -> list[float]:
    lengths[:] = map(len, completion_ids)
    pairs = zip(completions, reward_model, strict=True)
    return [compute_score("", answer[0]["content"], truth["ground_truth"])["score"] for answer, truth in pairs]


class RowForEachStep(TrainerCallback):
    def on_step_end(self, *_: Any, **__: Any) -> None:
        with Path(job["rows"]).open("a") as file:
            print(json.dumps({"data": {"response_length/mean": sum(lengths) / len(lengths)}}), file=file)


GRPOTrainer(
    job["model"],
    reward,
    GRPOConfig(use_cpu=True, save_strategy="no", report_to="none", **job["settings"]),
    Dataset.from_parquet(job["data"], cache_dir=job["settings"]["output_dir"]),
    callbacks=[RowForEachStep()],
).train()
