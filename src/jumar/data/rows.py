"""Turn batches into rows in verl's schema."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute as pc

from jumar.data.batch import Batch, is_list, is_text, text_of
from jumar.data.catalog import BOXED_WORDING, DAPO_WORDING, GSM8K_WORDING
from jumar.data.columns import ANSWER, QUESTION, Wanted, fold, in_verls_schema, wanted_by
from jumar.data.reading import read_batches
from jumar.data.sources import Part
from jumar.errors import fault
from jumar.progress import log
from jumar.runtime.reward import scored_by_verl

_GSM8K_RESULT = re.compile(r"#### (-?[0-9.,]+)")
_FINAL_LINE = re.compile(r"^#### +(\S.*)\Z", re.M)
_TOTAL = re.compile(r"((grand |sub)?total|合计|总计|小计)[:：]?", re.I)  # a spreadsheet's last row asks nothing
_VERLS_COLUMNS = {fold(name): name for name in ("data_source", "prompt", "ability", "reward_model", "extra_info")}
_ATTACHMENTS = ("images", "videos", "audios")
_PARTS_OF_QUESTIONS = {"options", "choices", "a", "optiona", "context", "passage", "input", "选项", "选项a", "材料"}
_BETWEEN = "\x1f"
_BEFORE = DAPO_WORDING[0]
_AFTER = (DAPO_WORDING[1], GSM8K_WORDING[1], BOXED_WORDING[1])


@dataclass(frozen=True)
class Rows:
    batch: Batch
    problems: list[str]
    """What each row asks, without the instructions around it, so that a problem is known again in another source."""
    answers: list[str]
    characters: Any


def read_rows(path: Path, part: Part, split: str, first_index: int, used: dict[str, str]) -> Iterator[Rows]:
    """`used` receives the columns that were taken from a plain table."""
    wanted, found, passes_through = wanted_by(part), None, None
    for batch in read_batches(path, part):
        if passes_through is None:
            passes_through = in_verls_schema(batch.table.column_names)
            if passes_through and part.source.template:
                log.warning("%s is in verl's schema already, so the template is not applied to it", path)
        try:
            if passes_through:
                yield _passed_through(batch, part)
            else:
                if not found:
                    used |= (found := wanted.find(batch.table.column_names, path))
                    _warn_of_unasked(
                        path, [name for name in batch.table.column_names if name not in used.values()], part
                    )
                yield _from_table(batch, part, wanted, found, split, first_index)
        except (pyarrow.ArrowException, UnicodeError) as error:
            raise fault(batch.place(0), f"The rows from here on cannot be converted: {error}") from None
        first_index += len(batch.table)


def _warn_of_unasked(path: Path, names: list[str], part: Part) -> None:
    unasked = [name for name in names if fold(name) in _PARTS_OF_QUESTIONS]
    if unasked and not part.source.template:
        log.warning("%s: the model will not see `%s`, unless a `template` has {%s}", path, unasked[0], unasked[0])


def new_rows(batch: Batch, part: Part, prompts: list[Any], answers: list[str], extra: dict[str, Any]) -> Batch:
    """The columns of verl's own preprocessing, in its order."""
    columns = {
        "data_source": pyarrow.repeat(part.data_source, len(answers)),
        "prompt": pyarrow.array(_with_system(prompts, part)),
        "ability": pyarrow.repeat("math", len(answers)),
        "reward_model": pc.make_struct("rule", pyarrow.array(answers), field_names=["style", "ground_truth"]),
        "extra_info": pyarrow.table(extra).to_struct_array(),
    }
    return replace(batch, table=pyarrow.table(columns))


def _with_system(prompts: list[Any], part: Part) -> list[Any]:
    system = [{"role": "system", "content": part.source.system}] if part.source.system else []
    return [prompt if not prompt or prompt[0]["role"] == "system" else system + prompt for prompt in prompts]


def _column(batch: Batch, name: str) -> pyarrow.Array:
    """A later batch of a JSON file may lack a key, or spell it differently."""
    names = batch.table.column_names
    name = name if name in names else next((other for other in names if fold(other) == fold(name)), "")
    return batch.table[name].combine_chunks() if name else pyarrow.nulls(len(batch.table))


def _texts(column: pyarrow.Array) -> list[str]:
    if pyarrow.types.is_float32(column.type):  # widened as it is, 0.1 would gain digits
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    if is_text(column.type):
        return list(column.cast(pyarrow.large_string()).fill_null("").to_numpy(zero_copy_only=False))
    return list(map(text_of, column.to_pylist()))


def _tidy(texts: Iterable[str]) -> list[str]:
    """Takes out only what no reader sees."""
    return [unicodedata.normalize("NFC", text).replace("\xa0", " ").strip() for text in texts]


def _from_table(batch: Batch, part: Part, wanted: Wanted, found: dict[str, str], split: str, first_index: int) -> Rows:
    index = np.arange(first_index, first_index + len(batch.table))
    fields = {field: _column(batch, name) for field, name in found.items()}
    texts = {field: _texts(column) for field, column in fields.items()}
    if part.source.dataset == "gsm8k":
        answers = [_gsm8k_answer(batch, row, solution) for row, solution in enumerate(texts[ANSWER])]
        extra = {"split": [split] * len(index), "index": index, ANSWER: texts[ANSWER], QUESTION: texts.get(QUESTION)}
    else:
        texts = {ANSWER: [""] * len(index)} | {field: _tidy(column) for field, column in texts.items()}
        answers = list(map(_final_answer, texts[ANSWER]))
        others = {name: batch.table[name] for name in batch.table.column_names if name not in found.values()}
        extra = others | texts | {"index": index}
    extra = {name: column for name, column in extra.items() if column is not None}
    if QUESTION in fields and _holds_messages(fields[QUESTION].type):
        if part.source.template:
            raise fault(part.where("template"), f"`{found[QUESTION]}` holds whole chats, which take no template.")
        problems, characters = _chats(batch, fields[QUESTION])
        del extra[QUESTION]
        chats = fields[QUESTION].to_pylist()
        for row in (row for row, chat in enumerate(chats) if chat and chat[-1]["role"] == "assistant"):
            raise fault(batch.place(row), "This chat ends with the assistant's reply.", "Remove that last message.")
        return Rows(new_rows(batch, part, chats, answers, extra), problems, answers, characters)
    pieces = [texts[piece] if number % 2 else [piece] * len(index) for number, piece in enumerate(wanted.pieces)]
    contents = list(map("".join, zip(*pieces, strict=True)))
    problems = [_BETWEEN.join(row).strip() for row in zip(*(texts[field] for field in wanted.fields), strict=True)]
    problems = ["" if _TOTAL.fullmatch(problem) else problem for problem in problems]
    prompts = [[{"role": "user", "content": content}] for content in contents]
    return Rows(new_rows(batch, part, prompts, answers, extra), problems, answers, np.array(list(map(len, contents))))


def _gsm8k_answer(batch: Batch, row: int, solution: str) -> str:
    if not (result := _GSM8K_RESULT.search(solution)) and solution.strip():
        raise fault(batch.place(row), "`answer` has no final number.", "End it with a line such as `#### 18`.")
    return result[1].replace(",", "") if result else ""


def _final_answer(answer: str) -> str:
    """A worked solution in GSM8K's manner ends in a line with the result."""
    if "####" not in answer or not (line := _FINAL_LINE.search(answer)):
        return answer
    return line[1].replace(",", "") if re.fullmatch(r"-?\d{1,3}(,\d{3})+(\.\d+)?", line[1]) else line[1]


def _holds_messages(kind: pyarrow.DataType) -> bool:
    return (
        is_list(kind) and pyarrow.types.is_struct(kind.value_type) and {"role", "content"} <= {*kind.value_type.names}
    )


def _chats(batch: Batch, prompts: pyarrow.Array) -> tuple[list[str], Any]:
    """Each chat's problem and its length."""
    messages, counts = prompts.flatten(), pc.list_value_length(prompts).fill_null(0).to_numpy()
    if (roles := pc.struct_field(messages, "role")).null_count:
        row = np.repeat(np.arange(len(counts)), counts)[pc.index(roles.is_null(), True).as_py()]
        raise fault(batch.place(row), "A message of this prompt has no `role`.")
    contents = pc.struct_field(messages, "content")
    if not (counts == 1).all():
        texts, ends = _texts(contents), np.cumsum(counts).tolist()
        spoken = pc.not_equal(roles.cast(pyarrow.string()), "system").to_pylist()
        spans = list(map(slice, [0, *ends], ends))
        asked = [any(text.strip() for text in compress(texts[span], spoken[span])) for span in spans]
        texts = [_BETWEEN.join(texts[span]) * is_asked for span, is_asked in zip(spans, asked, strict=True)]
    else:
        texts = _texts(contents)
    return list(map(_unwrapped, texts)), np.fromiter(map(len, texts), np.int64, len(texts))


def _unwrapped(prompt: str) -> str:
    for ending in _AFTER:
        if prompt.endswith(ending):
            return prompt[len(_BEFORE) * prompt.startswith(_BEFORE) : -len(ending)].strip()
    return prompt.strip()


def _passed_through(batch: Batch, part: Part) -> Rows:
    columns = {_VERLS_COLUMNS.get(fold(name), name): batch.table[name] for name in batch.table.column_names}
    prompts, rewards = _column(batch, "prompt"), _column(batch, "reward_model")
    if not _holds_messages(prompts.type):
        fix = 'Write it as [{"role": "user", "content": "…"}], in a JSONL or Parquet file.'
        raise fault(_first_odd(batch, prompts, "["), "`prompt` must be a list of messages.", fix)
    if not pyarrow.types.is_struct(rewards.type) or "ground_truth" not in rewards.type.names:
        raise fault(_first_odd(batch, rewards, "{"), "`reward_model` must be an object with `ground_truth`.")
    if (extra := _column(batch, "extra_info")).null_count < len(extra) and not pyarrow.types.is_struct(extra.type):
        raise fault(_first_odd(batch, extra, "{"), "`extra_info` must be an object, and not text or a list.")
    problems, characters = _chats(batch, prompts)
    for name in _ATTACHMENTS:
        if name in columns:  # one question about two pictures is two problems
            attached = columns[name].to_pylist()
            problems = [f"{text}{item}" if item else text for text, item in zip(problems, attached, strict=True)]
    if part.source.system:
        columns["prompt"] = pyarrow.array(_with_system(prompts.to_pylist(), part), prompts.type)
    sources = _column(batch, "data_source").cast(pyarrow.string()).fill_null("")
    unnamed = bool(part.source.data_source) or pc.equal(sources, "")
    columns["data_source"] = pc.if_else(unnamed, part.data_source, sources)
    truths = pc.struct_field(rewards, "ground_truth")
    answers = _texts(truths)
    # verl's scorers compare text, and would find a number wrong every time. Other scorers get what they were given.
    if pyarrow.types.is_primitive(truths.type) and any(map(scored_by_verl, columns["data_source"].unique().tolist())):
        fields = dict(zip(rewards.type.names, rewards.flatten(), strict=True)) | {"ground_truth": answers}
        columns["reward_model"] = pyarrow.table(fields).to_struct_array()
    return Rows(replace(batch, table=pyarrow.table(columns)), problems, list(map(str.strip, answers)), characters)


def _first_odd(batch: Batch, column: pyarrow.Array, opening: str) -> str:
    """Where a JSON column mixes types, all of it was read as text."""
    odd = (row for row, text in enumerate(_texts(column)) if text and not text.startswith(opening))
    return batch.place(next(odd, 0))
