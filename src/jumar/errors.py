"""The one error that users see: it says where, why and what to do, and is shown without a traceback."""

import difflib
from collections.abc import Iterable


class JumarError(Exception):
    """The input or the run is at fault, not Jumar."""


def fault(where: object, cause: str, fix: str = "") -> JumarError:
    lines = [*cause.splitlines(), *fix.splitlines()]
    return JumarError("\n  ".join([str(where), *lines]))


def explained(error: JumarError | OSError) -> JumarError:
    """A full disk or a missing permission is the user's to put right, too."""
    if isinstance(error, JumarError):
        return error
    return fault(
        error.filename or "System error",
        f"{error.strerror or error}.",
        "Put that right, and give the same command again.",
    )


def changed_since_planned(where: object) -> JumarError:
    return fault(where, "This changed after the run was planned.", "Give the same command again.")


def raise_all(faults: Iterable[JumarError]) -> None:
    """Report every fault at once, so that one round of edits fixes them all."""
    if messages := dict.fromkeys(map(str, faults)):
        raise JumarError("\n".join(messages))


def suggest(word: str, valid: Iterable[str]) -> str:
    choices = {choice.lower(): choice for choice in sorted(valid)}
    if nearest := difflib.get_close_matches(word.lower()[:200], choices, n=1):
        return f"Did you mean `{choices[nearest[0]]}`?"
    return f"Choose from: {', '.join(choices.values())}." if 0 < len(choices) <= 30 else ""
