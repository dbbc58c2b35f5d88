"""JSON Schemas of recipes, sites and stacks: what Jumar accepts, as an editor's YAML parser will have read it."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from jumar.config.project import STAGE_KEYS
from jumar.config.recipe import Recipe
from jumar.config.schema import Section
from jumar.config.site import Site
from jumar.config.stack import Stack

Schema = dict[str, Any]

KINDS: dict[str, type[Section]] = {"recipe": Recipe, "site": Site, "stack": Stack}
# `3.10` and `true` are text wherever Jumar wants text.
TEXT = ["string", "number", "boolean"]
_SWITCHES = (*STAGE_KEYS, "sweep")


def schema_of(kind: str) -> Schema:
    whole = KINDS[kind].model_json_schema(schema_generator=_ForEditors)
    schema = _plain(whole, whole.pop("$defs", {}))
    for key in _SWITCHES if kind == "recipe" else ():
        schema["properties"][key]["type"].append("boolean")
    if "extend" in schema["properties"]:
        schema |= {"if": {"required": ["extend"]}, "else": _take_required(schema)}
    about = {"title": f"Jumar {kind}", "description": sys.modules[KINDS[kind].__module__].__doc__}
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | about | schema


def schema_text(kind: str) -> str:
    return json.dumps(schema_of(kind), indent=1) + "\n"


def write_schemas(folder: Path) -> None:
    """As `recipe.json`, `site.json` and `stack.json`."""
    folder.mkdir(exist_ok=True)
    for kind in KINDS:
        (folder / f"{kind}.json").write_text(schema_text(kind), encoding="utf-8")


class _ForEditors(GenerateJsonSchema):
    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Schema:
        """A list that something stands before takes one item, too."""
        inner = super().function_before_schema(schema)
        return {"anyOf": [inner, inner["items"], {"type": "null"}]} if inner.get("type") == "array" else inner

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        """A recipe's sections are described by their modules."""
        made, module = super().model_schema(schema), schema["cls"].__module__
        return made | ({"about": sys.modules[module].__doc__} if ".sections." in module else {})


def _plain(node: Schema, sections: dict[str, Schema]) -> Schema:
    """Without references or needless choices: an editor then names the wrong key, not "no alternative matches"."""
    node = dict(node)
    if reference := node.pop("$ref", None):
        node = sections[reference.rpartition("/")[2]] | node
    if len(choices := node.get("anyOf", [])) == 2 and choices[1] == {"type": "null"}:
        del node["anyOf"]
        node = _plain(choices[0] | node, sections)
        node |= {"type": [*types_of(node), "null"]} | ({"enum": [*node["enum"], None]} if "enum" in node else {})
        return node
    node.pop("title", None)
    if about := node.pop("about", None):
        node.setdefault("description", about)
    for pattern, values in node.pop("patternProperties", {}).items():
        node |= {"propertyNames": {"pattern": _any_script(pattern)}, "additionalProperties": values}
    if "properties" in node:
        node["properties"] = {key: _plain(each, sections) for key, each in node["properties"].items()}
        if node.get("default"):  # its keys have their own
            del node["default"]
    if "anyOf" in node:
        node["anyOf"] = [_plain(each, sections) for each in node["anyOf"]]
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            node[key] = _plain(node[key], sections)
    if "pattern" in node:
        node["pattern"] = _any_script(node["pattern"])
    return node | {"type": TEXT} if node.get("type") == "string" and "enum" not in node else node


def types_of(node: Schema) -> list[str]:
    return [kind] if isinstance(kind := node.get("type", []), str) else list(kind)


def _any_script(pattern: str) -> str:
    r"""To an editor, `\w` is only ASCII."""
    wide = r"\w\u0080-\uffff"
    return re.sub(r"\[[^]]*\]|\\w", lambda it: f"[{wide}]" if it[0] == r"\w" else it[0].replace(r"\w", wide), pattern)


def _take_required(section: Schema) -> Schema:
    """A file that extends another may leave out any key, except in a list, which it replaces whole."""
    taken = {"required": section.pop("required")} if "required" in section else {}
    inner = {key: found for key, each in section.get("properties", {}).items() if (found := _take_required(each))}
    return taken | ({"properties": inner} if inner else {})
