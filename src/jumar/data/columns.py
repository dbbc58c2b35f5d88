"""Find a table's question and answer among its column names, and the columns that a template asks for."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from jumar.data.catalog import wording_for
from jumar.data.sources import Part
from jumar.errors import JumarError, fault, suggest

QUESTION, ANSWER = "question", "answer"
# An earlier group wins; two columns from one group are left to the user to choose between.
_USUAL_NAMES = {
    QUESTION: (
        "question problem problemstatement 题目 问题 题干 试题 题面 題目 問題",
        "prompt query message 提示 提示词 提问",
        "instruction input task q 指令 输入 题 问",
    ),
    ANSWER: (
        "finalanswer groundtruth correctanswer goldanswer expectedanswer referenceanswer gold gt "
        "标准答案 正确答案 最终答案 参考答案 標準答案 正確答案 參考答案",
        "answer ans 答案",
        "label target reference result expected expectedoutput 结果 結果 标签",
        "solution output response completion a 解答 回答 输出 答",
    ),
}
_DECORATION = re.compile(r"^(?:math|数学)|(?:text|content|description|内容|文本|描述|s)$")
_REMARK = re.compile(r"[(\[【][^()\[\]【】]*[)\]】]\s*$")
_LONGEST_NAME = 200
# In turn: LaTeX, such as \boxed{answer} or x^{n}; braces doubled as for Python's format; a column.
_IN_BRACES = re.compile(r"(?:\\(?![nt]\{)[A-Za-z]+|[_^])(?:\{[^{}]*\})+|\{(\{[^{}]*\})\}|\{([^\W\d][\w -]*)\}")


@lru_cache(4096)
def fold(name: str) -> str:
    """Case, width, spaces and punctuation do not tell two names apart."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()) or name


@lru_cache(4096)
def _rank(role: str, name: str) -> int | None:
    bare = fold(_REMARK.sub("", unicodedata.normalize("NFKC", name[:_LONGEST_NAME])))
    spellings = {bare, _DECORATION.sub("", bare)}
    return next((rank for rank, group in enumerate(_USUAL_NAMES[role]) if spellings & set(group.split())), None)


def in_verls_schema(names: Sequence[str]) -> bool:
    return {"prompt", "rewardmodel"} <= set(map(fold, names))


@dataclass(frozen=True)
class Wanted:
    pieces: list[str]
    """The prompt: fixed text and the names of fields in turn, with text at both ends."""
    named: dict[str, str | None]
    """Each field's column, or None where it is found by its usual names."""
    optional: set[str]

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(self.pieces[1::2]))

    def candidates(self, field: str, names: Sequence[str]) -> list[str]:
        if asked := self.named[field]:
            return [name for name in names if name == asked] or [name for name in names if fold(name) == fold(asked)]
        ranks = [(rank, name) for name in names if (rank := _rank(field, name)) is not None]
        if "b" in map(fold, names):  # then `A` is a choice
            ranks = [(rank, name) for rank, name in ranks if fold(name) != "a"]
        best = min(ranks, default=(0,))[0]
        return [name for rank, name in ranks if rank == best]

    def matches(self, names: Sequence[str]) -> int:
        return sum(bool(self.candidates(field, names)) for field in self.named)

    def find(self, names: Sequence[str], where: object) -> dict[str, str]:
        """Each field's column."""
        found = {}
        for field in self.named:
            if len(candidates := self.candidates(field, names)) == 1:
                found[field] = candidates[0]
            elif candidates or field not in self.optional:
                raise self._unclear(field, candidates, list(filter(None, names)), where)
        if leak := next((field for field in self.fields if found[field] == found.get(ANSWER)), None):
            raise fault(where, f"The prompt would give the answer away: `{found[leak]}` is in both.")
        return found

    def _unclear(self, field: str, candidates: list[str], names: list[str], where: object) -> JumarError:
        choose = f"Name the column with `columns: {{{field}: NAME}}`, or `--{field} NAME`."
        if field not in _USUAL_NAMES:
            choose = "The template asks for it; braces meant as text are written twice."
        if len(set(candidates)) < len(candidates):
            return fault(where, f"Two columns are named `{candidates[0]}`.", "Rename one of them.")
        if candidates:
            return fault(where, f"Both `{candidates[0]}` and `{candidates[1]}` could be the {field}.", choose)
        asked = self.named[field]
        cause = f"There is no column `{asked}`." if asked else f"No column is named like `{field}`."
        shown = ", ".join(f"`{name[:40]}`" for name in names[:20]) or "none"
        nearest = suggest(asked or field, [name[:_LONGEST_NAME] for name in names[:1000]])
        return fault(
            where, f"{cause} The columns are {shown}.", f"{nearest * nearest.startswith('Did')} {choose}".strip()
        )


def wanted_by(part: Part) -> Wanted:
    source = part.source
    before, after = wording_for(part.data_source)
    pieces = [before, QUESTION, after] if source.template is None else _pieces(source.template)
    if len(pieces) == 1:
        cause = "The template names no column, so every prompt would be the same."
        raise fault(part.where("template"), cause, "Write `{question}` where the question goes.")
    named: dict[str, str | None] = {field: field for field in pieces[1::2]}
    named |= {QUESTION: source.columns.question} if QUESTION in named else {}
    return Wanted(pieces, named | {ANSWER: source.columns.answer}, {ANSWER} if _needs_no_answer(part) else set())


def _needs_no_answer(part: Part) -> bool:
    return "empty_answers" in part.source.keep and not part.source.columns.answer


def _pieces(template: str) -> list[str]:
    pieces, end = [""], 0
    for found in _IN_BRACES.finditer(template):
        pieces[-1] += template[end : found.start()] + ("" if found[2] else found[1] or found[0])
        pieces += [found[2], ""] if found[2] else []
        end = found.end()
    pieces[-1] += template[end:]
    return pieces
