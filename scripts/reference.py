"""Write schemas/ and docs/reference.md from the code: `python scripts/reference.py`."""

import inspect
import json
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Any

import typer

from jumar.cli import all_commands
from jumar.config.json_schema import KINDS, TEXT, Schema, schema_of, types_of, write_schemas

ROOT = Path(__file__).parents[1]
PLACES = {"recipe": "config/recipes", "site": "config/sites", "stack": "envs"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
WORDS = {"integer": "whole number", "number": "number", "boolean": "true or false"}
HEAD = """\
# Reference

Every key of a [recipe](#recipe), a [site](#site) and a [stack](#stack), and every [command](#commands).
`python scripts/reference.py` writes this page and `schemas/` from the code.

In a file with `extend`, a required key may come from the other file. `train`, `quantize`, `evaluate` and `serve` alone
on a line ask for that stage with its defaults; `false` drops an inherited one. `[]` stands for a list's items.

An editor with the YAML language server completes and checks a file that starts with
`# yaml-language-server: $schema=PATH`, where PATH leads from it to the output of `jumar schema KIND`.
"""


def row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def type_of(node: Schema) -> str:
    if "anyOf" in node:
        many, one, *_ = node["anyOf"]
        if many.get("items") == one:
            return f"{type_of(one)}, or a list"
        return " or ".join(filter(None, (type_of(each) for each in node["anyOf"] if each != {"type": "null"})))
    if "enum" in node:
        return ", ".join(f"`{choice}`" for choice in node["enum"] if choice is not None)
    if "properties" in node:
        return "section"
    types = types_of(node)
    if "array" in types:
        return f"list of {type_of(node['items'])}"
    if "object" in types:
        values = node.get("additionalProperties")
        return f"mapping to {type_of(values if isinstance(values, dict) else {})}"
    if types[:3] == TEXT or not types:
        return "text" if types else "any value"
    return " ".join(
        [WORDS[types[0]], ", ".join(f"{sign} {node[key]:g}" for key, sign in BOUNDS.items() if key in node)]
    )


def shown(default: Any) -> str:
    default = default.value if isinstance(default, Enum) else default
    if default in (None, "", [], {}):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def key_rows(section: Schema, path: str, rules: Schema, seen: dict[str, str]) -> Iterator[str]:
    """`rules` says what a file without `extend` must have."""
    for key, node in section["properties"].items():
        inner, name = node["anyOf"][0] if "anyOf" in node else node, path + key
        below = name
        if "items" in inner:
            inner, below = inner["items"], f"{name}[]"
        elif isinstance(inner.get("additionalProperties"), dict):
            inner, below = inner["additionalProperties"], f"{name}.NAME"
        required = key in [*section.get("required", []), *rules.get("required", [])]
        keys, meaning = inner.get("properties", {}), node.get("description", "")
        # A source of data has the same keys wherever it stands.
        like = next((place for known, place in seen.items() if keys and known.startswith(json.dumps(keys)[:-1])), None)
        meaning += f" Takes the keys of `{like}` from `{next(iter(keys))}` to `{list(keys)[-1]}`." if like else ""
        yield row(f"`{name}`", type_of(node), "required" if required else shown(node.get("default")), meaning)
        if keys and not like:
            seen[json.dumps(keys)] = below
            yield from key_rows(inner, f"{below}.", rules.get("properties", {}).get(key, {}), seen)


def command_lines(name: str, command: Any) -> Iterator[str]:
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    spelled = {
        each.name: each.metavar or (each.name.upper() if each.required else f"[{each.name.upper()}]")
        for each in arguments
    }
    text, _, examples = inspect.cleandoc(command.help or "").partition("\b\n")
    yield from [f"\n### jumar {name}\n", text.strip(), f"\n```text\n{' '.join(['jumar', name, *spelled.values()])}"]
    yield from [*map(str.strip, examples.splitlines()), "```"]
    rows = []
    for each in (each for each in command.params if not each.hidden):
        choices = ", ".join(shown(choice) for choice in each.type_descriptor.choices or [])
        meaning = f"{each.help or ''} {choices and f'One of {choices}.'}"
        if each in arguments:
            rows += [row(f"`{spelled[each.name]}`", shown(each.default), meaning)] * bool(meaning.strip())
        else:
            value = "" if each.is_flag else f" {each.metavar or each.opts[0].lstrip('-').upper()}"
            default = "required" if each.required else "" if each.default is False else shown(each.default)
            rows.append(
                row(", ".join(f"`{flag}{value}`" for flag in [*each.opts, *each.secondary_opts]), default, meaning)
            )
    if rows:
        yield from ["", row("Argument", "Default", "Meaning"), "|---|---|---|", *rows]


def reference() -> str:
    lines = [HEAD]
    for kind in KINDS:
        schema = schema_of(kind)
        lines += [f"## {kind.title()}\n", f"`{PLACES[kind]}/NAME.yaml`. {schema['description']}\n"]
        lines += [row("Key", "Type", "Default", "Meaning"), "|---|---|---|---|"]
        lines += [*key_rows(schema, "", schema.get("else", {}), {}), ""]
    lines += ["## Commands\n", "Exit codes: 0 fine, 1 the input or the run is at fault, 2 usage."]
    program: Any = typer.main.get_command(all_commands())
    for name, command in sorted(program.commands.items()):
        lines += [] if command.hidden else command_lines(name, command)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    write_schemas(ROOT / "schemas")
    (ROOT / "docs/reference.md").write_text(reference(), encoding="utf-8")
