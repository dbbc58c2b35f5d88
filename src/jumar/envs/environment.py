"""Make the commands that run inside a stack, whether it is a virtual environment or a container."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from jumar.cluster.command import Command
from jumar.cluster.facts import first_hosts
from jumar.cluster.runtime_copy import runtime_folder
from jumar.config.setup import Setup
from jumar.envs.container import IMAGE_ROOT, image_name, run_prefix
from jumar.envs.plan import SOURCE_PLACEHOLDER
from jumar.store.step import Step

_INTERFACE_VARIABLES = {
    "cpu": ["GLOO_SOCKET_IFNAME"],
    "cuda": ["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"],
    "npu": ["GLOO_SOCKET_IFNAME", "HCCL_SOCKET_IFNAME", "TP_SOCKET_IFNAME"],
}
# The last one would make each of Ray's processes compile torch anew.
_CALLERS_PYTHON = ["RAY_ADDRESS", "PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV", "PYTHONDONTWRITEBYTECODE"]
_ALWAYS = {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "PYTHONNOUSERSITE": "1", "HF_HUB_OFFLINE": "1"}


def cann_scripts(setup: Setup) -> list[str]:
    home = setup.site.value.ascend_home
    scripts = [f"{home}/ascend-toolkit/set_env.sh", f"{home}/nnal/atb/set_env.sh"]
    return scripts if setup.stack.value.accelerator == "npu" else []


@dataclass(frozen=True)
class Environment:
    setup: Setup
    step: Step

    @property
    def kind(self) -> str:
        return self.setup.site.value.environment.kind

    @cached_property
    def root(self) -> Path:
        return IMAGE_ROOT if self.kind == "container" else self.step.folder(self.setup.results)

    @property
    def python(self) -> str:
        if self.kind == "existing":
            return str(self.setup.project.path(self.setup.site.value.environment.python or ""))
        return str(self.root / "venv/bin/python")

    @cached_property
    def stack_variables(self) -> dict[str, str]:
        written = self.setup.stack.value.variables
        return {name: self._filled(value) for name, value in written.items() if self._can_fill(value)}

    @cached_property
    def stack_search_paths(self) -> dict[str, list[str]]:
        stack = self.setup.stack.value
        paths = {"PATH": [str(Path(self.python).parent)], "PYTHONPATH": []}
        paths["PYTHONPATH"] += [f"{{source:{name}}}" for name, s in stack.sources.items() if s.install == "path"]
        for name, folders in stack.search_paths.items():
            paths[name] = [*paths.get(name, []), *folders]
        filled = {name: [self._filled(f) for f in folders if self._can_fill(f)] for name, folders in paths.items()}
        return {name: folders for name, folders in filled.items() if folders}

    def command(
        self,
        argv: list[str],
        host: str | None = None,
        variables: dict[str, str] | None = None,
        address: str | None = None,
    ) -> Command:
        """Later wins: the stack, Jumar's wiring, the stage and recipe, the site."""
        site, stack = self.setup.site.value, self.setup.stack.value
        wiring = dict(_ALWAYS)
        if address:
            interface = "lo" if site.kind == "local" else site.interface or "<interface>"
            wiring |= dict.fromkeys(_INTERFACE_VARIABLES[stack.accelerator], interface)
            if stack.accelerator == "npu":
                wiring["HCCL_IF_IP"] = address
        return Command(
            host or first_hosts(site, 1)[0],
            argv,
            self.stack_variables | wiring | (variables or {}) | site.variables,
            self._search_paths,
            # The caller's own Python settings would mix other packages into a built environment.
            unset=_CALLERS_PYTHON if self.kind == "venv" else ["RAY_ADDRESS"],
            scripts=cann_scripts(self.setup),
            open_files=stack.open_files,
            container=self._container(),
        )

    @cached_property
    def _search_paths(self) -> dict[str, list[str]]:
        paths = self.stack_search_paths
        return paths | {"PYTHONPATH": [str(runtime_folder(self.setup.results)), *paths.get("PYTHONPATH", [])]}

    def _container(self) -> list[str]:
        if self.kind != "container":
            return []
        local_model = self.setup.recipe.value.model.path
        linked = (
            sorted({path.resolve().parent for path in self.setup.project.path(local_model).iterdir()})
            if local_model
            else []
        )
        return run_prefix(self.setup, image_name(self.step), read_only=linked)

    def _can_fill(self, text: str) -> bool:
        return self.kind != "existing" or not SOURCE_PLACEHOLDER.search(text)  # it has its sources where it likes

    def _filled(self, text: str) -> str:
        text = text.replace("{site_packages}", str(self.root / "site-packages"))
        return SOURCE_PLACEHOLDER.sub(lambda found: str(self.root / "sources" / found[1]), text)
