"""A recipe's verl settings: which are Jumar's to set, which shape the result, and whether they can work."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jumar.config.inherit import bare
from jumar.config.setup import Setup
from jumar.errors import JumarError, fault, suggest
from jumar.train.keys import check_overrides

STEPS, EPOCHS = "trainer.total_training_steps", "trainer.total_epochs"
SAVE_EVERY, KEEP = "trainer.save_freq", "trainer.max_actor_ckpt_to_keep"
LOGGERS = "trainer.logger"

# They change how a run is recorded, not what it learns, so they are no part of its fingerprint.
_BOOKKEEPING = {SAVE_EVERY, KEEP, LOGGERS, "trainer.project_name", "trainer.experiment_name"}
_OWNED = {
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
    if not (release := setup.stack.value.verl):
        return None
    if not (path := setup.project.path(f"envs/verl/{release}.keys")).is_file():
        known = [other.stem for other in path.parent.glob("*.keys")]
        raise setup.stack.fault(
            "verl", cause=f"There is no file `envs/verl/{release}.keys`.", fix=suggest(release, known)
        )
    return path


def override_faults(setup: Setup) -> Iterator[JumarError]:
    assert setup.recipe.value.train
    overrides, own = written_overrides(setup), setup.recipe.value.train.overrides

    def where(key: str) -> str:
        loaded, keys = (setup.recipe, ["train", "overrides"]) if key in own else (setup.stack, ["overrides"])
        return f"{loaded.document.line(*keys, key)}  {key}"

    for key, value in overrides.items():
        if fix := next((fix for owned, fix in _OWNED.items() if f"{bare(key)}.".startswith(f"{owned}.")), None):
            yield fault(where(key), "Jumar sets this itself.", fix)
        elif "=" in key or " " in key:
            yield fault(where(key), "A setting's name has no `=` or space.", "Write it as `key: value`.")
        elif bare(key) in {STEPS, EPOCHS, SAVE_EVERY, KEEP} and not _is_count(
            value, optional=bare(key) in {STEPS, KEEP}
        ):
            why = (
                "Export needs a checkpoint; a large number saves only the last step." if bare(key) == SAVE_EVERY else ""
            )
            yield fault(where(key), f"Expected a whole number above 0, not `{value}`.", why)
    if path := keys_file(setup):
        for key, cause, fix in check_overrides(overrides, path):
            if bare(key) not in {STEPS, EPOCHS, SAVE_EVERY, KEEP}:
                yield fault(where(key), cause, fix)


def _is_count(value: object, optional: bool) -> bool:
    return (value is None and optional) or (type(value) is int and value > 0)
