"""Which folders are needed, and by whom."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from jumar.config.project import Loaded, Project
from jumar.config.site import Site
from jumar.errors import JumarError, explained
from jumar.gc.folders import FINGERPRINT, Folders, entries, links_below
from jumar.store.claims import claims, used_by_other_projects
from jumar.store.links import RESERVED_NAMES
from jumar.store.lock import is_locked
from jumar.store.survey import Survey
from jumar.train.checkpoints import last_complete
from jumar.train.lineage import find_origin, read_runs
from jumar.workflow.plan import Plan
from jumar.workflow.snapshot import written_paths
from jumar.workflow.sweep import plans_of

_RUNNING = "a run needs it"


class Needs:
    def __init__(self, project: Project, results: Path, folders: Folders) -> None:
        self.project, self.results, self.folders, self.survey = project, results, folders, Survey(results)
        self.plans: list[Plan] = []
        self.warnings: dict[str, str] = {}
        self.planned: dict[str, str] = {}
        """What the project's recipes mean, with the reason. A part of such a result may be spare."""
        self.whole: dict[str, str] = {}
        """What is needed for any other reason."""
        self._runs = read_runs(results)
        self._by_fingerprint = defaultdict(list)
        for key in folders:
            for fingerprint in FINGERPRINT.findall(key):
                self._by_fingerprint[fingerprint].append(key)
        self.running = self._running()
        self._keep(self.running, _RUNNING)
        recipes = dict.fromkeys([*project.names("recipe", own=True), *project.names("recipe")])
        for site in self._sites():
            for name in recipes:
                self._plan(name, site)
        for key, user in used_by_other_projects(results, project.root).items():
            self._keep([key], f"another project uses it: {user}")
        self._follow_recipe_links()

    def reason(self, key: str) -> str | None:
        return self.whole.get(key) or self.planned.get(key)

    def _keep(self, keys: Iterable[str], reason: str) -> None:
        for key in keys:
            self.whole.setdefault(key, reason)

    def _running(self) -> set[str]:
        keys = {key for claimed in claims(self.results) for key in claimed or []}
        for key, folder in self.folders.items():
            if is_locked(folder.path):
                keys |= {key, *folder.needs}
        # A run without a checkpoint of its own may yet take one over, from any run of the same model and data.
        runs = [key for key in keys if key.startswith("train/")]
        starting = {key.rpartition("-")[0] for key in runs if self._is_starting(self.results / "store" / key)}
        return keys | {key for key in self.folders if key.rpartition("-")[0] in starting}

    def _is_starting(self, run: Path) -> bool:
        folder = self.folders.get(f"train/{run.name}")
        return not folder or not (folder.manifest or last_complete(run))

    def _sites(self) -> Iterator[Loaded[Site]]:
        """Those with this store, and of them one for each way of providing an environment: nothing else moves a key."""
        seen = []
        for name in self.project.names("site"):
            try:
                site = self.project.site(name)
            except JumarError as error:
                self.warnings[f"The site `{name}` does not load, so every environment is kept."] = str(error)
                environments = [folder for folder in self.folders.values() if folder.stage == "env"]
                self._keep_with_inputs([each.key for each in environments], f"the site `{name}` does not load")
                continue
            value = site.value
            self._keep(self._mentioned_in(value.model_dump_json()), f"the site `{name}` names it")
            way = (value.environment, value.architecture, value.device)
            if self.project.path(value.results).resolve() == self.results.resolve() and way not in seen:
                seen.append(way)
                yield site

    def _plan(self, name: str, site: Loaded[Site]) -> None:
        try:
            for plan in plans_of(self.project, name, site):
                self._note(plan)
        except (JumarError, OSError) as error:
            self._keep_all_of(name, explained(error))

    def _note(self, plan: Plan) -> None:
        setup, name = plan.setup, plan.setup.recipe.name
        self.plans.append(plan)
        for step in plan.steps.values():
            self.planned.setdefault(step.key, f"it is a step of `{name}`")
        named = self._mentioned_in(setup.recipe.value.model_dump_json() + setup.stack.value.model_dump_json())
        for path in map(self.project.path, written_paths(setup.recipe.value)):
            for each in (path, *links_below(path, 2)):
                named |= self.folders.reached_through(each)
        self._keep(named, f"the recipe `{name}` names it")
        train = plan.steps.get("train")
        if (
            train
            and self._is_starting(train.folder(self.results))
            and (origin := find_origin(setup, train, self._runs))
        ):
            self._keep([f"train/{origin.run.name}"], f"`{name}` will continue from it")

    def _keep_all_of(self, name: str, error: JumarError) -> None:
        """What it means cannot be told, so all that it ever made may be meant."""
        made_by = re.compile(rf"{re.escape(name)}(?![\w-])")  # with the runs of its sweep
        keys = {key for key, folder in self.folders.items() if made_by.match(folder.recipe or "")}
        if not keys and name not in self.project.names("recipe", own=True):
            return  # a shipped one that was never used here
        for path in (self.project.root / "config/recipes").glob("*.y*ml"):  # its own file, or one that it extends
            with suppress(OSError):
                keys |= self._mentioned_in(path.read_text(errors="replace"))
        self.warnings[f"The recipe `{name}` does not load, so all that it has made is kept."] = str(error)
        self._keep_with_inputs(keys, f"the recipe `{name}` does not load")

    def _keep_with_inputs(self, keys: Iterable[str], reason: str) -> None:
        waiting, seen = list(keys), set()
        while waiting:
            if (key := waiting.pop()) not in seen and key in self.folders:
                seen.add(key)
                waiting += self.folders[key].needs
        self._keep(seen, reason)

    def _mentioned_in(self, text: str) -> set[str]:
        """`continue_from`, and a stored result's path in any setting."""
        return {key for found in FINGERPRINT.findall(text) for key in self._by_fingerprint.get(found, [])}

    def _follow_recipe_links(self) -> None:
        own = {(plan.setup.recipe.name, step.key) for plan in self.plans for step in plan.steps.values()}
        recipes = {name for name, _ in own}
        for home in entries(self.results):
            if home.name in RESERVED_NAMES:
                continue
            shown = os.path.relpath(home.path, self.project.root)
            until = "until that recipe runs again" if home.name in recipes else "until you remove that"
            for link in [Path(home.path)] if home.is_symlink() else links_below(home.path, 3):
                keys = self.folders.reached_through(link)
                self._keep((key for key in keys if (home.name, key) not in own), f"{shown} links to it, {until}")
