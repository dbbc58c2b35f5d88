"""A sweep's points. Each is a recipe of its own, named like `mine.lr-1e-5.seed-2`."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from typing import Any

from jumar.config.document import Document, Keys
from jumar.config.inherit import bare, inherit
from jumar.config.schema import Section, typed, validate
from jumar.config.sections.sweep import Sweep
from jumar.errors import fault

MAX_POINTS = 1000
SEED_KEYS = ("data.seed", "actor_rollout_ref.rollout.seed", "actor_rollout_ref.actor.data_loader_seed")
_LONGEST_NAME = 120
_OVERRIDES = ("train", "overrides")


class _OnlySweep(Section):
    sweep: Sweep


@dataclass(frozen=True)
class Choice:
    """One value of one swept key."""

    label: str
    value: Any
    written_at: Keys


def points_of(name: str, recipe: Document) -> dict[str, tuple[Choice, ...]]:
    if recipe.values.get("sweep") is None:
        return {}
    validate(_OnlySweep, Document({"sweep": recipe.values["sweep"]}, recipe.lines))
    sweep = recipe.values["sweep"]  # as written, so that a name says `1e-5` where the recipe does
    lists: dict[Keys, list[Any]] = {
        ("sweep", kind, key): values
        for kind in ("settings", "overrides")
        for key, values in sweep.get(kind, {}).items()
    }
    lists |= {("sweep", "seeds"): sweep["seeds"]} if sweep.get("seeds") else {}
    _require_sense(recipe, lists)
    words = _short_names([bare(str(keys[-1])).removesuffix("s" * (keys[1] == "seeds")) for keys in lists])
    axes = [_choices(word, keys, values) for word, (keys, values) in zip(words, lists.items(), strict=True)]
    points = {".".join([name, *(choice.label for choice in point)]): point for point in product(*axes)}
    if len(points) < math.prod(map(len, axes)) or any(len(each.encode()) > _LONGEST_NAME for each in points):
        return {f"{name}.{number}": point for number, point in enumerate(product(*axes), 1)}
    return points


def _require_sense(recipe: Document, lists: dict[Keys, list[Any]]) -> None:
    if not lists:
        raise fault(recipe.where("sweep"), "This sweep lists no values.", "Add `overrides`, `settings` or `seeds`.")
    if (count := math.prod(map(len, lists.values()))) > MAX_POINTS:
        raise fault(recipe.where("sweep"), f"These lists give {count:,} runs, and the limit is {MAX_POINTS:,}.")
    for keys, values in lists.items():
        where, key = recipe.where(*keys), bare(str(keys[-1]))
        if keys[1] != "settings" and not isinstance(recipe.values.get("train"), dict):
            raise fault(where, "This varies training, and the recipe has no `train`.")
        if keys[1] == "settings" and key.partition(".")[0] in ("extend", "sweep"):
            raise fault(where, "This key cannot be swept.")
        if keys[1] == "settings" and f"{key}.".startswith("train.overrides."):
            raise fault(where, "verl's settings have a place of their own.", "List it under `sweep.overrides`.")
        if keys[1] == "overrides" and key in SEED_KEYS and ("sweep", "seeds") in lists:
            raise fault(where, "`seeds` sets this too.", "Keep one of the two.")
        meanings = [typed(value) for value in values]
        for index, meaning in enumerate(meanings):
            if meaning in meanings[:index]:
                raise fault(recipe.where(*keys, index), f"`{values[index]}` is listed twice.", "Keep one.")


def _short_names(keys: list[str]) -> list[str]:
    """As few of a key's last parts as tell it from the others."""
    parts = [key.split(".") for key in keys]

    def short(own: list[str]) -> str:
        count = next((n for n in range(1, len(own)) if sum(each[-n:] == own[-n:] for each in parts) == 1), len(own))
        return re.sub(r"\W+", "_", "_".join(own[-count:]))

    return [short(own) for own in parts]


def _choices(word: str, keys: Keys, values: list[Any]) -> list[Choice]:
    texts = ["null" if v is None else re.sub(r"[^\w.-]+", "_", v) if isinstance(v, str) else "" for v in values]
    if len(set(texts)) < len(texts) or not all(0 < len(text) <= 40 for text in texts):
        texts = [f"no{number}" for number in range(1, len(values) + 1)]
    return [Choice(f"{word}-{texts[index]}", value, (*keys, index)) for index, value in enumerate(values)]


def point_document(recipe: Document, point: tuple[Choice, ...], seed_keys: Collection[str]) -> Document:
    document = Document(recipe.values | {"sweep": None}, recipe.lines)
    for choice in point:
        _, kind, key, *_ = choice.written_at
        if kind == "settings":
            places = [tuple(str(key).split("."))]
        else:
            places = [(*_OVERRIDES, each) for each in (seed_keys if kind == "seeds" else [str(key)])]
        for place in places:
            values = choice.value
            for part in reversed(place):
                values = {part: values}
            document = inherit(document, Document(values, {place: recipe.line(*choice.written_at)}))
    return document
