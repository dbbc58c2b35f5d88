"""YAML and JSON that a script refers to, read within the same limits as a recipe."""

from typing import Any

import yaml

from jumar.config.document import Reader
from jumar.errors import JumarError


def parse_mapping(text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else Reader(yaml.parse(text, Loader=yaml.SafeLoader), "").document().values
    except (JumarError, yaml.YAMLError):
        return None
