"""What verl cannot take among a run's overrides: misspelt keys, wrong types, and a `+` too many or too few."""

import difflib
import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import NamedTuple

from jumar.config.verl.compose import Composition, Override, Refusal
from jumar.config.verl.hydra import NAME_FIX, beyond_hydra
from jumar.config.verl.release import shipped_releases
from jumar.config.verl.values import Dangling, Unresolved, Values
from jumar.errors import suggest

KEY_RULES = ("unknown-key", "existing-key", "wrong-type", "misspelt-key")
MOST_SEARCHES = 30  # for the nearest key, each among all of verl's
_EXPECTED = {"number": "a number", "boolean": "`true` or `false`"}
_QUOTED_VALUE = {"number": r"[-+]?[0-9.]+(e[-+]?[0-9]+)?", "boolean": "true|false"}
_ENGINE_SECTION = re.compile(r"(?:actor_rollout_ref\.(?:actor|ref)|critic)\.(megatron|mindspeed|veomni|torchtitan)\b")
# verl turns these sections into dataclasses in every run.
_STRICT_SECTIONS = ("actor_rollout_ref.actor.", "actor_rollout_ref.rollout.", "actor_rollout_ref.model.")
# Megatron passes over a name that it does not know, so a slip in one of these would change the run without a word.
_MEGATRON_NAMES = (
    "account_for_embedding_in_pipeline_split account_for_loss_in_pipeline_split num_layers_in_first_pipeline_stage "
    "num_layers_in_last_pipeline_stage pipeline_model_parallel_layout recompute_granularity recompute_method "
    "recompute_modules recompute_num_layers use_flash_attn optimizer_cpu_offload optimizer_offload_fraction "
    "use_precision_aware_optimizer"
)


class KeyFault(NamedTuple):
    rule: str
    key: str
    cause: str
    fix: str = ""
    fatal: bool = True


def key_faults(composed: Composition, patched_in: list[str]) -> Iterator[KeyFault]:
    """`patched_in` are the settings that a stack's patches add to the release."""
    for number, (override, why) in enumerate(composed.refused):
        yield _refusal(composed, override, why, search=number < MOST_SEARCHES)
    for override in composed.applied:
        if cause := beyond_hydra(override.written, override.value):
            yield KeyFault("unknown-key", override.key, cause, NAME_FIX)
        elif override.sign != "~":
            yield from _value_faults(composed, override)
    added: dict[str, dict[str, None]] = {}
    for section, _, name in (key.rpartition(".") for key in composed.added):
        added.setdefault(section, {})[name] = None
    for section, names in added.items():
        yield from (each for each in _addition_faults(composed, section, names) if each.key not in patched_in)


def engine_choice(composed: Composition, engine: str) -> str:
    if engine in composed.release.choices("model_engine"):
        return f"Add `model_engine={engine}`; `strategy={engine}` alone does not create its settings."
    if engine == "megatron":
        return "Start from `ppo_megatron_trainer`: `--config-name`, or a recipe's `train.config_name`."
    return ""


def _refusal(composed: Composition, override: Override, why: Refusal, search: bool) -> KeyFault:
    release, key = composed.release, override.key
    verl = f"verl {release.name}"
    if why == "choice":
        choices = set(release.choices(key.partition("@")[0])) - {str(override.value)}
        cause = f"{verl} has no `{override.value}` to choose here."
        return KeyFault("unknown-key", key, cause, suggest(str(override.value), choices))
    if why == "exists":
        return KeyFault("existing-key", key, "`+` adds a key, and this one has a value already.", "Remove the `+`.")
    if why == "mismatch":
        return KeyFault("wrong-type", key, f"Hydra cannot match `{str(override.value)[:80]}` with the present value.")
    if (engine := _ENGINE_SECTION.match(key)) and engine[0] in release.types and engine[0] not in composed.values:
        cause = f"This is a setting of the {engine[1]} engine, whose config is not selected."
        return KeyFault("unknown-key", key, cause, engine_choice(composed, engine[1]))
    known = chain(_keys(composed.values.tree), (name.rpartition("/")[0] for name in release.files))
    nearest = search and _nearest(key[:200], [other for other in known if other != key])
    lines = [f"Did you mean `{nearest}`?"] if nearest else []
    if key not in release.types and (others := [each.name for each in shipped_releases() if key in each.types]):
        lines.insert(0, f"It is a setting of verl {', '.join(others)}.")
    if override.sign != "~":
        lines.append(f"To add a key that verl's files do not list, write `+{key}`.")
    under = " with this engine" if key in release.types else ""
    return KeyFault("unknown-key", key, f"Unknown key: {verl} has no such setting{under}.", "\n".join(lines))


def _value_faults(composed: Composition, override: Override) -> Iterator[KeyFault]:
    try:
        value = composed.values.get(override.key)
    except Dangling as error:
        yield KeyFault("unknown-key", override.key, f"{error}.")
        return
    except Unresolved:
        return
    kind = composed.release.types.get(override.key)
    if value == "" and kind in _EXPECTED:  # it counts as off, and a number may never be read
        yield KeyFault("wrong-type", override.key, "The value is empty.", "Is a shell variable unset?", False)
    elif isinstance(value, str) and kind in _EXPECTED:
        quoted = re.fullmatch(_QUOTED_VALUE[kind], value, re.IGNORECASE)
        cause = f"Wrong type: verl {composed.release.name} expects {_EXPECTED[kind]}, not the text `{value[:80]}`."
        yield KeyFault("wrong-type", override.key, cause, "Write it without quotes or leading zeros." if quoted else "")


def _addition_faults(composed: Composition, section: str, added: Collection[str]) -> Iterator[KeyFault]:
    try:
        siblings = Values(composed.values.tree).get(section) if section else composed.values.tree
    except Unresolved:
        return
    if not isinstance(siblings, dict):
        return
    fields = composed.release.fields_of(str(siblings.get("_target_"))) or []
    names = [*fields, *(other for other in map(str, siblings) if other not in added)]
    if section.endswith(("override_transformer_config", "override_optimizer_config", "mcore_kwargs")):
        names += _MEGATRON_NAMES.split()
    for name in (name for name in added if name in siblings and name not in fields):
        key = f"{section}.{name}".lstrip(".")
        if fields and key.startswith(_STRICT_SECTIONS):
            engine = _ENGINE_SECTION.fullmatch(key)
            cause = f"Hydra lets this through, but verl {composed.release.name} has no such field and stops on it."
            fix = engine_choice(composed, engine[1]) if engine else suggest(name, names)
            yield KeyFault("unknown-key", key, cause, fix if not fix.startswith("Choose") else "")
        elif name not in names and key not in composed.release.types:
            for near in difflib.get_close_matches(name[:200], names, n=1, cutoff=0.8):
                if near not in added:
                    cause = "`+` adds any key, and verl passes over one that it does not know."
                    yield KeyFault("misspelt-key", key, cause, f"Did you mean `{key.removesuffix(name)}{near}`?", False)


def _keys(tree: dict[str, object], prefix: str = "") -> Iterator[str]:
    for name, value in tree.items():
        yield f"{prefix}{name}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{name}.")


def _nearest(key: str, known: list[str]) -> str | None:
    """Compare last names apart from sections: keys share long prefixes, which make unrelated ones look alike."""
    section, _, name = key.rpartition(".")
    names = difflib.get_close_matches(name.lower(), {other.split(".")[-1] for other in known}, n=8, cutoff=0.65)

    def likeness(other: str) -> float:
        other_section, _, other_name = other.rpartition(".")
        lacks_only_its_start = other.endswith(f".{key}")
        return lacks_only_its_start + _ratio(name.lower(), other_name) + _ratio(section, other_section)

    return max((other for other in known if other.split(".")[-1] in names), key=likeness, default=None)


def _ratio(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other).ratio()
