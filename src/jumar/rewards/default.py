"""What scores a recipe without a reward file, and whether its stack has what that takes."""

import re
from importlib.resources import files
from typing import Any

from packaging.utils import canonicalize_name

from jumar.config.inherit import bare
from jumar.config.setup import Setup
from jumar.data.plan import data_sources
from jumar.envs.plan import lock_pins
from jumar.runtime.reward import scored_by_verl, scored_like_dapo

# Raise it when jumar.runtime.reward scores some answer differently: the runs that used it then start anew.
_REVISION = 1


def default_code() -> bytes:
    return files("jumar.runtime").joinpath("reward.py").read_bytes()


def verl_setting(setup: Setup, *names: str) -> Any:
    """The recipe's override of a setting that has had several names."""
    overrides = setup.recipe.value.train.overrides if setup.recipe.value.train else {}
    return next((value for key, value in overrides.items() if bare(key) in names), None)


def scores_by_other_means(setup: Setup) -> bool:
    """A reward model, or a reward manager of the user's own, decides for itself what it calls and how."""
    return (
        verl_setting(setup, "reward.reward_model.enable", "reward_model.enable") is True
        or verl_setting(setup, "reward.reward_manager.source", "reward_manager.source") == "importlib"
    )


def default_settings(setup: Setup) -> dict[str, Any] | None:
    if not setup.recipe.value.data or scores_by_other_means(setup):
        return None
    sources = data_sources(setup)
    verls = set(filter(scored_by_verl, sources))
    if verls and not setup.stack.value.verl:
        _require(setup, "verl", verls)
    if sources - verls:
        _require(setup, "math-verify", sources - verls)
    # DAPO's scorer reports other keys than the rest, and verl fails on a batch that has both kinds.
    elif len(set(map(scored_like_dapo, sources))) == 1:
        return None
    return {"default": _REVISION, "function": "compute_score", "kwargs": {}}


def _require(setup: Setup, package: str, sources: set[str]) -> None:
    stack, kind = setup.stack.value, setup.site.value.environment.kind
    if kind == "existing" or (kind == "container" and stack.image_packages):
        return  # its packages are not all in the lock; the trial before launch finds out
    pins = [*lock_pins(setup), *stack.vendor_packages, *stack.sources]
    if package not in {canonicalize_name(re.split(r"[^\w.-]", pin)[0]) for pin in pins}:
        name = setup.stack.name
        raise setup.recipe.fault(
            "stack",
            cause=f"Answers to `{min(sources)}` are scored by {package}, which the stack `{name}` lacks.",
            fix=f"Add `{package}` to `packages` in envs/{name}.yaml and run `jumar lock {name}`, or give a `reward`.",
        )
