"""Read the arguments of `verl.trainer.main_ppo` with Hydra's own parser."""

from dataclasses import dataclass, field

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import OverrideType
from hydra.errors import HydraException

from jumar.config.verl.compose import DEFAULT_CONFIG, Override

MAX_LENGTH = 100_000
MAX_NESTING = 32
_SIGNS = {OverrideType.CHANGE: "", OverrideType.ADD: "+", OverrideType.FORCE_ADD: "++", OverrideType.DEL: "~"}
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
    arguments, parser, remaining = Arguments(), OverridesParser.create(), iter(words)
    for word in remaining:
        option, has_value, value = word.partition("=")
        if option in _OPTIONS:
            setattr(arguments, _OPTIONS[option], (value if has_value else next(remaining, "")).removesuffix(".yaml"))
        elif len(word) > MAX_LENGTH or _nesting(word) > MAX_NESTING:
            arguments.unreadable[word] = f"The limit is {MAX_LENGTH:,} characters, nested {MAX_NESTING} deep."
        else:
            try:
                [parsed] = parser.parse_overrides([word])
            except HydraException:
                arguments.unreadable[word] = f"Hydra cannot read `{word[:200]}`."
                continue
            if parsed.is_sweep_override():
                arguments.unreadable[word] = "Hydra takes this for a sweep over several values."
            else:
                key = parsed.get_key_element().lstrip("+~")
                arguments.overrides.append(Override(_SIGNS[parsed.type] + key, parsed.value()))
    return arguments


def _nesting(word: str) -> int:
    depth = 0
    return max((depth := depth + (letter in "[{(") - (letter in ")}]") for letter in word), default=0)
