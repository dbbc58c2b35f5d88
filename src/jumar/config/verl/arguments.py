"""Read the arguments of `verl.trainer.main_ppo` with Hydra's own parser."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import OverrideType
from hydra.errors import HydraException

from jumar.config.inherit import MAX_KEY_LENGTH, MAX_OVERRIDES
from jumar.config.verl.compose import DEFAULT_CONFIG, Override
from jumar.errors import fault

MAX_LENGTH = 100_000
MAX_NESTING = 24  # an imported value must also fit inside a recipe
MAX_ITEMS = 1000  # Hydra's parser takes quadratic time over a list, and over a run of backslashes
_QUOTED = re.compile(r"""(['"])(?:\\.|(?!\1).)*+\1?""", re.S)
_SIGNS = {OverrideType.CHANGE: "", OverrideType.ADD: "+", OverrideType.FORCE_ADD: "++", OverrideType.DEL: "~"}
_PARSER = OverridesParser.create()
_OPTIONS = dict.fromkeys(["--config-name", "-cn"], "name")
_OPTIONS |= dict.fromkeys(["--config-path", "-cp", "--config-dir", "-cd"], "path")


@dataclass
class Arguments:
    config_name: str
    config_path: str
    overrides: list[Override] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """Each argument that Hydra refuses, with the cause."""


def split_options(words: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """The config's `name` and `path` where they are given, and all other words."""
    options, others, remaining = {}, [], iter(words)
    for word in remaining:
        option, has_value, value = word.partition("=")
        if option in _OPTIONS:
            options[_OPTIONS[option]] = value if has_value else next(remaining, "")
        else:
            others.append(word)
    return options, others


def parse_arguments(words: list[str]) -> Arguments:
    options, others = split_options(words)
    if len(others) > MAX_OVERRIDES:
        raise fault("verl's arguments", f"The limit is {MAX_OVERRIDES:,} overrides.")
    arguments = Arguments(options.get("name", DEFAULT_CONFIG).removesuffix(".yaml"), options.get("path", ""))
    for word in others:
        if isinstance(parsed := parse_override(word), str):
            arguments.unreadable[word] = f"{parsed}."
        else:
            arguments.overrides.append(parsed)
    return arguments


def parse_override(word: str) -> Override | str:
    """Or why there is none."""
    if len(word) > MAX_LENGTH or len(word.partition("=")[0]) > MAX_KEY_LENGTH:
        return f"The limit is {MAX_LENGTH:,} characters, and {MAX_KEY_LENGTH} in the key"
    outline = _QUOTED.sub("", word)
    if _nesting(outline) > MAX_NESTING or outline.count(",") >= MAX_ITEMS or "\\" * MAX_ITEMS in word:
        return f"The limit is {MAX_ITEMS:,} items in one value, with brackets {MAX_NESTING} deep"
    try:
        [parsed] = _PARSER.parse_overrides([word])
    except (HydraException, RecursionError, ValueError):
        return "Hydra cannot read it, so verl would stop. Text with `=`, `(` or the like needs quotes that bash keeps"
    if parsed.is_sweep_override():
        return "Hydra takes it for a sweep over several values, so verl would stop. A list is `[a,b]`"
    return Override(_SIGNS[parsed.type] + parsed.get_key_element().lstrip("+~"), parsed.value())


def _nesting(word: str) -> int:
    depth = 0
    return max((depth := depth + (letter in "[{(") - (letter in ")}]") for letter in word), default=0)
