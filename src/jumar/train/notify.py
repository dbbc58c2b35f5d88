"""Run the site's notification command."""

import json
import os
import subprocess

from jumar.progress import log
from jumar.secrets import redact
from jumar.store.job import Job

_SECONDS = 60


def notify(job: Job, event: str, message: str, kind: str | None = None) -> None:
    """A command that fails never fails the run. Its arguments are not logged: a web hook's address is a secret."""
    if not (argv := job.setup.site.value.supervision.notify):
        return
    recipe, message = job.setup.recipe.name, redact(message)
    record = {"event": event, "recipe": recipe, "kind": kind, "message": message, "path": str(job.folder)}
    variables = os.environ | {"JUMAR_EVENT": event, "JUMAR_MESSAGE": f"train_{recipe} {event}: {message[:10_000]}"}
    try:
        code = subprocess.run(
            argv,
            input=json.dumps(record).encode(),
            stdout=subprocess.DEVNULL,
            env=variables,
            cwd=job.setup.project.root,
            timeout=_SECONDS,
        ).returncode
        problem = f"exit code {code}" if code else None
    except OSError as error:
        problem = error.strerror
    except subprocess.TimeoutExpired:
        problem = f"no end in {_SECONDS} s"
    if problem:
        log.warning("The site's `notify` command failed: %s", problem)
