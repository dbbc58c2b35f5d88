"""A recipe's verl settings: which are Jumar's to set, which shape the result, and whether they can work."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jumar.config.inherit import bare
from jumar.config.setup import Setup
from jumar.config.verl.compose import DEFAULT_CONFIG, Composition, Override, compose
from jumar.config.verl.keys import key_faults
from jumar.config.verl.release import load_release, release_file
from jumar.errors import JumarError, fault, suggest

STEPS, EPOCHS = "trainer.total_training_steps", "trainer.total_epochs"
SAVE_EVERY, KEEP = "trainer.save_freq", "trainer.max_actor_ckpt_to_keep"
LOGGERS = "trainer.logger"

# They change how a run is recorded, not what it learns, so they are no part of its fingerprint.
_BOOKKEEPING = {SAVE_EVERY, KEEP, LOGGERS, "trainer.project_name", "trainer.experiment_name"}
OWNED = {
    "data.train_files": "Use the recipe's `data`.",
    "data.val_files": "Use the recipe's `data`.",
    "data.trust_remote_code": "Use `model.trust_remote_code`.",
    "actor_rollout_ref.model.path": "Use `model.hub` or `model.path`.",
    "actor_rollout_ref.model.trust_remote_code": "Use `model.trust_remote_code`.",
    "trainer.nnodes": "Use `train.nodes`.",
    "trainer.n_gpus_per_node": "Use `train.devices_per_node`.",
    "trainer.default_local_dir": "Checkpoints go below the site's `results`.",
    "trainer.resume_mode": "A run continues by itself; `train.continue_from` names another run.",
    "trainer.resume_from_path": "Use `train.continue_from`.",
    "trainer.del_local_ckpt_after_load": f"Use `{KEEP}`.",
    "trainer.remove_previous_ckpt_in_save": f"Use `{KEEP}`.",
    "custom_reward_function": "Use the recipe's `reward`, which evaluation shares.",
    "reward.custom_reward_function": "Use the recipe's `reward`, which evaluation shares.",
    "hydra.run.dir": "Hydra's files go to the run's logs.",
}


def written_overrides(setup: Setup) -> dict[str, Any]:
    """The stack's, then the recipe's, with their `+` and `~`."""
    assert setup.recipe.value.train
    own = setup.recipe.value.train.overrides
    replaced = set(map(bare, own))
    return {key: value for key, value in setup.stack.value.overrides.items() if bare(key) not in replaced} | own


def values_of(overrides: dict[str, Any]) -> dict[str, Any]:
    return {bare(key): value for key, value in overrides.items() if not key.startswith("~")}


def shaping_overrides(setup: Setup) -> dict[str, Any]:
    """`+key` and `key`, or `1` and `1.0`, give the same run."""
    return {
        key.lstrip("+"): int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in written_overrides(setup).items()
        if bare(key) not in _BOOKKEEPING
    }


def keys_file(setup: Setup) -> Path | None:
    release = setup.stack.value.verl
    return release_file(release, setup.project.root, setup.stack.document.where("verl")) if release else None


def compose_recipe(setup: Setup) -> Composition | None:
    """verl's defaults with the stack's and the recipe's overrides, if the stack names its verl."""
    assert setup.recipe.value.train
    if not (path := keys_file(setup)):
        return None
    release = load_release(path)
    name = (setup.recipe.value.train.config_name or DEFAULT_CONFIG).removesuffix(".yaml")
    if name not in release.files:
        cause = f"verl {release.name} has no config `{name}`."
        raise setup.recipe.fault("train", "config_name", cause=cause, fix=suggest(name, release.choices("")))
    return compose(release, name, [Override(key, value) for key, value in written_overrides(setup).items()])


def line_of(setup: Setup, key: str) -> str | None:
    """`file:line` of the override that sets a key or something below it, in the recipe or else in the stack."""
    assert setup.recipe.value.train
    places = [
        (setup.recipe.document, ("train", "overrides"), setup.recipe.value.train.overrides),
        (setup.stack.document, ("overrides",), setup.stack.value.overrides),
    ]
    for document, section, overrides in places:
        for written in overrides:
            if f"{Override(written, None).key}.".startswith(f"{key}."):
                return document.line(*section, written)
    return None


def override_faults(setup: Setup) -> Iterator[JumarError]:
    reserved = dict(reserved_faults(setup))
    faults = list(reserved.items())
    if composed := compose_recipe(setup):
        faults += [
            (each.key, (each.cause, each.fix))
            for each in key_faults(composed, setup.stack.value.verl_additions)
            if each.fatal and each.key not in reserved and each.rule not in setup.recipe.value.waive
        ]
    return (fault(f"{line_of(setup, key) or setup.recipe.document.line()}  {key}", *why) for key, why in faults)


def reserved_faults(setup: Setup) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each key that verl would take and Jumar does not, with the cause and the fix."""
    for written, value in written_overrides(setup).items():
        key = bare(written)
        if fix := next((fix for owned, fix in OWNED.items() if f"{key}.".startswith(f"{owned}.")), None):
            yield key, ("Jumar sets this itself.", fix)
        elif "=" in key or " " in key:
            yield key, ("A setting's name has no `=` or space.", "Write it as `key: value`.")
        elif key in {STEPS, EPOCHS, SAVE_EVERY, KEEP} and not _is_count(value, optional=key in {STEPS, KEEP}):
            why = "Export needs a checkpoint; a large number saves only the last step." if key == SAVE_EVERY else ""
            yield key, (f"Expected a whole number above 0, not `{value}`.", why)


def _is_count(value: object, optional: bool) -> bool:
    return (value is None and optional) or (type(value) is int and value > 0)
