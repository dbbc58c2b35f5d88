"""Tell a working model from a broken one by its answers to questions that any model knows."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

# Each question, with the words of which a right answer has one. The last one has characters of several bytes.
QUESTIONS = {
    "What is the capital of France?": ("Paris", "巴黎"),
    "What is the capital of Italy?": ("Rome", "Roma", "罗马"),
    "Who wrote Romeo and Juliet?": ("Shakespeare", "莎士比亚"),
    "What is the largest planet in the solar system?": ("Jupiter", "木星"),
    "What is the largest ocean?": ("Pacific", "太平洋"),
    "What is the capital of Japan?": ("Tokyo", "东京", "東京"),
    "中国的首都是哪里？": ("北京", "Beijing"),
}
_SMALLEST_CHINESE_VOCABULARY = 60_000
_LOOP_WINDOW, _LOOP_RATIO = 400, 0.15
_SHORTEST_LOOP, _FEWEST_TURNS = 32, 3
_GARBLED_SHARE = 0.05
_MOST_SCRIPTS = 3
_ONE_SCRIPT = dict.fromkeys(("HIRAGANA", "KATAKANA"), "CJK")
_SCRIPTS = {"LATIN", "CJK", "HANGUL", "CYRILLIC", "GREEK", "ARABIC", "HEBREW", "THAI", "DEVANAGARI", "BENGALI", "TAMIL"}
# UTF-8 that was read as Latin-1, Windows-1252 or GBK, and a byte-level tokenizer's own spelling of bytes.
_MISREAD = re.compile(r"[à-é][\x80-¿Ā-ƒˆ˜–-™]{2}|锟斤拷|Ġ|▁\w")
_NUMBERING = re.compile(r"^\d+[.)、]", re.M)
_THINKING = re.compile(r"\s*(<think|\[unused16\]|\[THINK\])")
_TERMS = re.compile(r"(?=([\u4e00-\u9fff]{2}))|([^\W\u4e00-\u9fff]{5,}|\d+)")


def general_questions(vocabulary: int | None) -> dict[str, tuple[str, ...]]:
    """A model with a small vocabulary spells Chinese byte by byte, and may garble it in full health."""
    knows_chinese = not vocabulary or vocabulary >= _SMALLEST_CHINESE_VOCABULARY
    return {question: words for question, words in QUESTIONS.items() if knows_chinese or question.isascii()}


def _is_garbled(text: str) -> bool:
    unreadable = sum(
        c == "\ufffd" or (unicodedata.category(c) in {"Cc", "Cn", "Co", "Cs"} and not c.isspace()) for c in text
    )
    if unreadable > max(1, _GARBLED_SHARE * len(text)) or len(_MISREAD.findall(text)) > 1:
        return True
    # Damaged weights draw from the whole vocabulary, so the text is valid and hops between writing systems.
    names = {unicodedata.name(c, "").partition(" ")[0] for c in set(text) if c.isalpha()}
    return len({_ONE_SCRIPT.get(name, name) for name in names} & _SCRIPTS) > _MOST_SCRIPTS


def _is_looping(text: str) -> bool:
    text = _NUMBERING.sub("", text)
    for period in range(1, min(len(text) // _FEWEST_TURNS, _LOOP_WINDOW) + 1):
        ending = text[-(length := max(_SHORTEST_LOOP, _FEWEST_TURNS * period)) :]
        if len(ending) == length and ending[period:] == ending[:-period]:
            return True
    last = text.encode()[-_LOOP_WINDOW:]  # a loop that changes a little on each turn
    return len(last) > _LOOP_WINDOW / 2 and len(zlib.compress(last)) < _LOOP_RATIO * len(last)


def _mentions(text: str, words: Sequence[str]) -> bool:
    """`Rome` is not in `chrome`, nor `12` in `120`; Chinese has no spaces to go by."""
    patterns = (rf"(?<![a-z0-9]){re.escape(w)}(?![a-z0-9])" if w.isascii() else re.escape(w) for w in words)
    return any(re.search(pattern, text, re.I) for pattern in patterns)


@dataclass(frozen=True)
class Judge:
    questions: Mapping[str, Sequence[str]]

    def flaw_of(self, question: str, answer: str, truncated: bool = False, thinking: bool = False) -> str | None:
        """`unfinished` needs more tokens, `crossed` answers another question, and `rambling` answers none."""
        if not (text := answer.strip().rstrip("\ufffd" * truncated)):  # the limit may cut a character in two
            return "garbled" if answer.count("\ufffd") > _FEWEST_TURNS else "empty"
        if _is_garbled(text):
            return "garbled"
        if _is_looping(text):
            return "looping"
        if _mentions(text, self.questions[question]):
            return None
        on_topic = self.is_about(question, text)
        if not on_topic and any(_mentions(text, words) for words in self.questions.values()):
            return "crossed"
        if not truncated:
            return "wrong"
        return "unfinished" if on_topic or thinking or _THINKING.match(text) else "rambling"

    def is_about(self, question: str, text: str) -> bool:
        return _mentions(text, [*self.questions[question], *self._subjects[question]])

    @cached_property
    def _subjects(self) -> dict[str, list[str]]:
        """The terms that set each question apart from the others."""
        terms = {question: set(map("".join, _TERMS.findall(question.lower()))) for question in self.questions}
        uses = Counter(term for own in terms.values() for term in own)
        return {question: [term for term in own if uses[term] == 1] for question, own in terms.items()}


def passes(flaws: Sequence[str | None]) -> bool:
    """A small model may get a fact wrong or repeat itself; a broken one gets none right."""
    return "garbled" not in flaws and 2 * flaws.count(None) >= len(flaws)
