"""The quantize step."""

from jumar.config.setup import Setup
from jumar.store.step import Step, make_step


def plan_quantize(setup: Setup, model: Step) -> Step:
    assert setup.recipe.value.quantize
    return make_step("quantize", model.name, setup.recipe.value.quantize.model_dump(), {"model": model})
