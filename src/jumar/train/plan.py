"""The train step."""

from jumar.config.setup import Setup
from jumar.config.verl.settings import shaping_overrides
from jumar.errors import suggest
from jumar.rewards.file import reward_settings
from jumar.secrets import without_secrets
from jumar.store.step import Step, make_step


def plan_train(setup: Setup, env: Step, model: Step, data: Step) -> Step:
    train = setup.recipe.value.train
    assert train
    settings = {
        "nodes": train.nodes,
        "devices_per_node": train.devices_per_node,
        "config_name": train.config_name,
        "overrides": shaping_overrides(setup),
        "variables": without_secrets(setup.stack.value.variables | train.variables),
        "reward": reward_settings(setup),
        "continue_from": train.continue_from,
    }
    step = make_step("train", f"{model.name}-{data.name}", settings, {"env": env, "model": model, "data": data})
    runs = step.folder(setup.results).parent
    if train.continue_from and not (runs / train.continue_from).is_dir() and not step.folder(setup.results).is_dir():
        fix = suggest(train.continue_from, [path.name for path in runs.glob("[!.]*-*")])
        raise setup.recipe.fault("train", "continue_from", cause=f"There is no such run in {runs}.", fix=fix)
    return step
