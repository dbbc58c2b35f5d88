"""Tell a working model from a broken one by its answers to questions that any chat model knows."""

import unicodedata
import zlib

# Each question, with the words of which a right answer has one.
QUESTIONS = {
    "What is the capital of France?": ("paris",),
    "What is the capital of Italy?": ("rome",),
    "Who wrote Romeo and Juliet?": ("shakespeare",),
    "What is the largest planet in the solar system?": ("jupiter",),
    "What is the largest ocean?": ("pacific",),
    "What is the capital of Japan?": ("tokyo",),
}
_LOOP_WINDOW, _LOOP_RATIO = 400, 0.15
_GARBLED_SHARE = 0.05


def flaw_of(question: str, answer: str) -> str | None:
    if not (text := answer.strip()):
        return "empty"
    unreadable = sum(c == "\ufffd" or (unicodedata.category(c) in {"Cc", "Cn", "Co"} and not c.isspace()) for c in text)
    if unreadable > max(1, _GARBLED_SHARE * len(text)):  # one may be a character that the token limit cut in two
        return "garbled"
    ending = text.encode()[-_LOOP_WINDOW:]
    if len(ending) > _LOOP_WINDOW / 2 and len(zlib.compress(ending)) < _LOOP_RATIO * len(ending):
        return "looping"
    return None if any(word in text.lower() for word in QUESTIONS[question]) else "wrong"


def passes(flaws: list[str | None]) -> bool:
    """A small model may get a fact wrong or repeat itself; a broken one gets none right."""
    return "garbled" not in flaws and 2 * flaws.count(None) >= len(flaws)
