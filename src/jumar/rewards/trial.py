"""Try the reward on a few rows, so that a mistake in it costs seconds and not a cluster's start."""

from collections import defaultdict
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet

from jumar.errors import fault
from jumar.progress import log
from jumar.rewards.default import scores_by_other_means
from jumar.rewards.scoring import Row, Scorer, scorer_of
from jumar.store.job import Job

_ROWS_OF_EACH_SOURCE = 3
# Models do say nothing, ramble, and stop in mid-sentence.
_WRONG = ["", "I am not sure. 我不确定。", "First, we have \\boxed{"]
_RIGHT = [
    "{}",
    "The answer is {}.",
    "#### {}",
    "Answer: {}",
    "<think>So.</think>\n<answer>{}</answer>",
    "\\boxed{{{}}}",
]


def try_reward(job: Job) -> None:
    """For a train or eval job. Raises with the file, the line and the cause."""
    data = job.setup.recipe.value.data
    assert data
    is_verls_own = not job.step.settings.get("reward") and data.dataset and not (data.test or data.test_file)
    if is_verls_own or scores_by_other_means(job.setup):
        return
    counts = job.input_manifest("data")["details"].get("data_sources", {})
    try_on(scorer_of(job), {job.input("data") / f"{split}.parquet": counts.get(split) for split in ("train", "test")})


def try_on(scorer: Scorer, files: dict[Path, dict[str, int] | None]) -> None:
    """Each file comes with its number of rows by `data_source`."""
    rows = [row for path, counts in files.items() for row in _first_rows(path, counts)]
    answered = [(row, response) for row in rows for response in _WRONG]
    answered += [(row, form.format(row["reward_model"]["ground_truth"])) for row in rows for form in _RIGHT]
    results = scorer.score("reward-trial", answered)
    if odd := next((result for result in results if set(result.keys) != set(results[0].keys)), None):
        cause = f"One call returned the keys {sorted(results[0].keys)}, and another {sorted(odd.keys)}."
        raise fault(scorer.name, cause, "Always return the same keys: verl fails on a batch whose rows differ.")
    given = defaultdict(set)
    for (row, _), result in zip(answered, results, strict=True):
        given[row["data_source"]].add(result.numbers["score"])
    for source, scores in given.items():
        if len(scores) == 1:
            message = "%s gave %g to every trial response for `%s`, right or wrong. GRPO learns only from differences."
            log.warning(message, scorer.name, *scores, source)
    log.info("The reward scored %d trial responses", len(answered))


def _first_rows(path: Path, counts: dict[str, int] | None) -> list[Row]:
    """Reads no further than the last source's first rows."""
    found: dict[str, list[Row]] = defaultdict(list)
    for batch in pyarrow.parquet.ParquetFile(path).iter_batches(4096):
        for source in batch["data_source"].unique().to_pylist():
            if missing := _ROWS_OF_EACH_SOURCE - len(found[source]):
                found[source] += batch.filter(pc.field("data_source") == source)[:missing].to_pylist()
        if found.keys() >= set(counts or ()):
            break
    return [row for rows in found.values() for row in rows]
