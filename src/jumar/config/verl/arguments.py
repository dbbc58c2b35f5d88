"""Read the arguments of `verl.trainer.main_ppo` with Hydra's own parser."""

from dataclasses import dataclass, field

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import OverrideType
from hydra.errors import HydraException

from jumar.config.verl.compose import DEFAULT_CONFIG, Override

MAX_LENGTH = 100_000
MAX_NESTING = 24  # an imported value must also fit inside a recipe
_SIGNS = {OverrideType.CHANGE: "", OverrideType.ADD: "+", OverrideType.FORCE_ADD: "++", OverrideType.DEL: "~"}
_PARSER = OverridesParser.create()
_OPTIONS = {
    "--config-name": "config_name",
    "-cn": "config_name",
    "--config-path": "config_path",
    "-cp": "config_path",
    "--config-dir": "config_path",
    "-cd": "config_path",
}


@dataclass
class Arguments:
    config_name: str = DEFAULT_CONFIG
    config_path: str = ""
    overrides: list[Override] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """Each argument that Hydra refuses, with the cause."""


def parse_arguments(words: list[str]) -> Arguments:
    arguments, remaining = Arguments(), iter(words)
    for word in remaining:
        option, has_value, value = word.partition("=")
        if option in _OPTIONS:
            setattr(arguments, _OPTIONS[option], (value if has_value else next(remaining, "")).removesuffix(".yaml"))
        elif isinstance(parsed := parse_override(word), str):
            arguments.unreadable[word] = f"{parsed}."
        else:
            arguments.overrides.append(parsed)
    return arguments


def parse_override(word: str) -> Override | str:
    """Or why there is none."""
    if len(word) > MAX_LENGTH or _nesting(word) > MAX_NESTING:
        return f"The limit is {MAX_LENGTH:,} characters, with brackets {MAX_NESTING} deep"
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
