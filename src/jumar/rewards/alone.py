"""A reward that runs on this machine, outside any stack."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import jumar.runtime
from jumar.cluster.command import Command
from jumar.cluster.process import LOCALHOST, Process
from jumar.cluster.runtime_copy import publish_runtime, runtime_folder
from jumar.config.sections.data import Reward
from jumar.config.site import Site
from jumar.errors import fault
from jumar.progress import log
from jumar.rewards.file import require_function
from jumar.rewards.scoring import Scorer
from jumar.runtime.reward import GSM8K, scored_by_verl


def local_scorer(own: Reward | None, python: str | None, sources: Iterable[str], work: Path) -> Scorer:
    """`python` is a stack's interpreter, which has verl's scorers. Jumar's own has only GSM8K's rule."""
    if python and not shutil.which(python):
        raise fault(
            "--python", f"There is no program `{python}`.", "A built stack has results/RECIPE/env/venv/bin/python."
        )
    if own:
        require_function(Path(own.file), own.function)
        reward = own.model_dump()
    else:
        file = Path(jumar.runtime.__file__).with_name("reward.py" if python else "without_verl.py")
        reward = Reward(file=str(file)).model_dump() | {"default": True}
        for source in sorted(source for source in sources if not python and source != GSM8K and scored_by_verl(source)):
            log.warning("`%s` is scored by the maths reward. For verl's scorer, name a stack's --python.", source)
    reward["file"] = str(Path(reward["file"]).absolute())

    @contextmanager
    def start(name: str, arguments: list[str], on_line: Callable[[str], None]) -> Iterator[list[Process]]:
        if python:
            publish_runtime(work)
        paths = {"PYTHONPATH": [str(runtime_folder(work))]} if python else {}
        # As in a stack, the files beside the reward cannot be imported.
        command = Command(LOCALHOST, [python or sys.executable, *arguments], {"PYTHONSAFEPATH": "1"}, paths)
        process = Process(Site(), command, work / f"{name}.log", on_line=on_line)
        try:
            yield [process]
        finally:
            process.stop()

    return Scorer(own.file if own else "The default reward", reward, work, start)
