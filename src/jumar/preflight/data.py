"""Whether the rows fill a batch, their prompts fit the limit, and each `data_source` has a reward."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from jumar.config.verl.values import Unresolved
from jumar.preflight.finding import Finding, error, warning
from jumar.preflight.prompts import NoTokenizer, prompt_lengths
from jumar.preflight.run import MAX_PROMPT, MODEL, PROMPTS, BadValue, Run
from jumar.runtime.reward import scored_by_verl

TRAIN_FILES, VAL_FILES, FILTER = "data.train_files", "data.val_files", "data.filter_overlong_prompts"
_JSON = (".json", ".jsonl")


def data_findings(
    run: Run, train: list[Path], held_out: list[Path], model: Path | None, own_reward: bool
) -> list[Finding]:
    findings: list[Finding] = []
    with suppress(BadValue, Unresolved):  # the settings' own checks report these
        if run.get("data.custom_cls.path"):
            return [
                warning(
                    [TRAIN_FILES], "The data was not judged, since a class of your own reads it.", rule="not-judged"
                )
            ]
        validates = run.get("trainer.val_before_train") or run.number("trainer.test_freq", -1) > 0
        for key, files in ((TRAIN_FILES, train), (VAL_FILES, held_out if validates else [])):
            findings += _split_findings(run, key, files, model, own_reward) if files else []
    return findings


def _split_findings(run: Run, key: str, files: list[Path], model: Path | None, own_reward: bool) -> Iterator[Finding]:
    prompt, source = str(run.get("data.prompt_key")), str(run.get("data.reward_fn_key"))
    what = "training" if key == TRAIN_FILES else "validation"
    try:
        columns = _read(files, [prompt, source])
    except pa.ArrowException as problem:
        # verl's reader takes more forms of JSON than this one.
        level, rule = (warning, "not-judged") if any(path.suffix in _JSON for path in files) else (error, "data-rows")
        yield level([key], f"The {what} data cannot be read: {problem}", rule=rule)
        return
    if missing := [name for name in (prompt, source) if name not in columns]:
        cause = f"The {what} data has no column `{missing[0]}`."
        yield error([key], cause, "`jumar prepare` writes a table in verl's form.", rule="data-rows")
        return
    if not own_reward and (
        unscored := sorted({str(name) for name in columns[source] if not scored_by_verl(str(name))})
    ):
        cause = f"verl has no scorer for the {what} data's {source} `{'`, `'.join(unscored[:5])}`."
        yield error([key, "reward.custom_reward_function.path"], cause, "Give a reward function.", rule="reward")
    rows = total = len(columns[prompt])
    try:
        limit = run.count(MAX_PROMPT)
        options = run.get("data.apply_chat_template_kwargs") or {}
        lengths = prompt_lengths(columns[prompt], model, options, run.get(f"{MODEL}.custom_chat_template"), limit)
        if long := [length for length in lengths if length > limit]:
            rows -= len(long) * bool(run.get(FILTER))
            yield _overlong(run, f"{len(long):,} of {total:,} {what} prompts", max(long), rows)
    except NoTokenizer as why:
        yield warning([MAX_PROMPT], f"Prompt lengths were not judged, since {why}.", rule="not-judged")
    if key == TRAIN_FILES:
        most = int(run.number("data.train_max_samples", -1))
        if (rows := min(rows, most) if most > 0 else rows) < (batch := run.count(PROMPTS)):
            cause = (
                f"A batch takes {batch:,} prompts, "
                f"and {rows:,} training rows are {'left' if rows < total else 'there'}."
            )
            yield error([PROMPTS, key], cause, f"Use {rows} or less, or more data." if rows else "", rule="data-rows")


def _overlong(run: Run, which: str, longest: int, left: int) -> Finding:
    cause = f"{which} have more than {run.get(MAX_PROMPT)} tokens; the longest has {longest}."
    keys, fix = [MAX_PROMPT, FILTER], f"Set it to {longest}, or `{FILTER}=True`."
    rule = "prompt-length"
    if run.get(FILTER):
        return (warning if left else error)(keys, f"{cause} verl leaves them out.", f"{longest} would keep all.", rule)
    if run.verl >= (0, 8) or (run.verl < (0, 7) and run.get("data.truncation") != "error"):
        return warning(keys, f"{cause} verl cuts them short.", fix, rule)
    return error(keys, f"{cause} verl stops at the first of them, which may be hours into the run.", fix, rule)


def _read(files: list[Path], names: list[str]) -> dict[str, list[Any]]:
    """Only the columns that every file has."""
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for path in files:
        if path.suffix in _JSON:
            table = pyarrow.json.read_json(path)
        else:
            file = pyarrow.parquet.ParquetFile(path)
            table = file.read([name for name in columns if name in file.schema_arrow.names])
        columns = {name: rows + table[name].to_pylist() for name, rows in columns.items() if name in table.column_names}
    return columns
