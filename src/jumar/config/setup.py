"""One recipe with its stack, on one site: all that planning and running need to know."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from jumar.config.project import Loaded, Project
from jumar.config.recipe import Recipe
from jumar.config.site import Site
from jumar.config.stack import Stack


@dataclass(frozen=True)
class Setup:
    project: Project
    recipe: Loaded[Recipe]
    stack: Loaded[Stack]
    site: Loaded[Site]

    @cached_property
    def results(self) -> Path:
        return self.project.path(self.site.value.results)


def load_setup(project: Project, recipe_name: str, site: Loaded[Site]) -> Setup:
    recipe = project.recipe(recipe_name)
    return Setup(project, recipe, project.stack(recipe.value.stack, recipe.document.where("stack")), site)
