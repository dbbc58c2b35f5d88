"""The eval step."""

from jumar.config.setup import Setup
from jumar.rewards.file import reward_settings
from jumar.serve.plan import server_settings
from jumar.store.step import Step, make_step

_TEMPLATE_KEYS = "data.apply_chat_template_kwargs."


def plan_eval(setup: Setup, env: Step, model: Step, data: Step) -> Step:
    recipe = setup.recipe.value
    assert recipe.evaluate
    overrides = {key.lstrip("+"): value for key, value in (recipe.train.overrides if recipe.train else {}).items()}
    # The model is asked as it was trained: with thinking off, say.
    template = {
        key.removeprefix(_TEMPLATE_KEYS): value for key, value in overrides.items() if key.startswith(_TEMPLATE_KEYS)
    }
    settings = recipe.evaluate.model_dump(exclude_defaults=True) | {"max_tokens": recipe.evaluate.max_tokens}
    settings |= server_settings(setup)
    settings |= {"reward": reward_settings(setup), "chat_template_kwargs": template}
    return make_step("eval", model.name, settings, {"env": env, "model": model, "data": data})
