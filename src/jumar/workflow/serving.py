"""`jumar serve`: keep one of a recipe's models up, on hosts that are held as a stage holds them."""

import json
import shlex
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from jumar.envs.placement import Placement
from jumar.errors import fault, raise_all, suggest
from jumar.preflight.finding import enforce
from jumar.preflight.recipe import check_recipe
from jumar.progress import log
from jumar.serve.access import Access, key_in
from jumar.serve.check import can_chat
from jumar.serve.client import Endpoint
from jumar.serve.exchange import request_for
from jumar.serve.plan import server_settings
from jumar.serve.server import EVERY_ADDRESS, server_on
from jumar.store.claims import claim
from jumar.store.files import write_json
from jumar.store.job import Job
from jumar.store.journal import last_stop_request, messages_kept
from jumar.store.links import refresh_links
from jumar.store.lock import is_locked, locked
from jumar.store.step import Step
from jumar.store.survey import STARTED, Survey
from jumar.workflow.needs import layout_of
from jumar.workflow.plan import Plan
from jumar.workflow.readiness import site_faults
from jumar.workflow.terminal import outlive_terminal

_MODEL_OF_LINK = {"model": "base", "export": "trained", "quantize": "w8a8"}


@dataclass(frozen=True)
class Offer:
    """What a client needs to know."""

    url: str
    model: str
    key_file: str | None
    curl: str


class _Serving(Step):
    """Makes no result, so its folder needs no fingerprint."""

    @property
    def key(self) -> str:
        return f"{self.stage}/{self.name}"


def keep_serving(plan: Plan, model: str | None, access: Access, announce: Callable[[Offer], None]) -> None:
    setup, address = plan.setup, access.address(plan.setup.site.value)
    settings = server_settings(setup)
    raise_all(site_faults(setup, {"serve"}))
    held = claim(setup.results, (step.key for step in plan.steps.values()))  # against `jumar gc`, until it is locked
    model, inputs = _finished_inputs(plan, model)
    enforce([finding for finding in check_recipe(setup) if finding.stage == "serve"])
    job = Job(_Serving("serving", f"{setup.recipe.name}-{model}", settings, inputs, ""), setup)
    with (
        _until_stopped(job.folder),
        _claimed(job, plan, f"serving-{model}"),
        Placement(setup, *layout_of(setup, "serve")) as placement,
    ):
        held.close()
        network = placement.place()
        job.setup = placement.setup
        network = access.on(job.setup.site.value, network)
        key_file = access.key_file_for(address or network.head, job.folder)
        with server_on(job, network, key_in(key_file) if key_file else None, address) as server:
            offer = _offer(server, key_file, can_chat(job, server))
            where = offer.url + ", and on the host's other addresses," * (address == EVERY_ADDRESS)
            log.info("Serving the %s model at %s until Ctrl-C or `%s`", model, where, _stop_command(plan))
            announce(offer)
            while True:
                server.require_alive()
                time.sleep(0.5)


def _finished_inputs(plan: Plan, wanted: str | None) -> tuple[str, dict[str, Step]]:
    recipe, site, survey = plan.setup.recipe.name, plan.setup.site.name, Survey(plan.setup.results)
    links = {
        _MODEL_OF_LINK.get(link) or link.removeprefix("export-"): link
        for link in plan.steps
        if link.partition("-")[0] in _MODEL_OF_LINK
    }
    if (model := wanted or list(links)[-1]) not in links:
        raise fault(f"--model {model}", f"`{recipe}` makes no such model.", suggest(model, links))
    if lacking := [link for link in ("env", links[model]) if not survey.is_done(plan.steps[link])]:
        command = ["snakemake", *(f"{link.partition('-')[0]}_{recipe}" for link in lacking)]
        fix = f"Run `{shlex.join(command + ['--config', f'site={site}'] * (site != 'local'))}`"
        ready = [name for name, link in links.items() if survey.is_done(plan.steps[link]) and "env" not in lacking]
        what = f"{model} model" if links[model] in lacking else "environment"
        cause = f"The {what} is not made yet ({survey.why_unfinished(plan.steps[lacking[-1]])})."
        raise fault(recipe, cause, fix + (f", or add `--model {ready[-1]}`." if ready else "."))
    return model, {"env": plan.steps["env"], "model": plan.steps[links[model]]}


def _stop_command(plan: Plan) -> str:
    site = plan.setup.site.name
    return shlex.join(["jumar", "stop", plan.setup.recipe.name, *["--site", site] * (site != "local")])


@contextmanager
def _claimed(job: Job, plan: Plan, label: str) -> Iterator[None]:
    """Shows the server to `jumar stop` and `jumar logs`, and what it reads to `jumar gc`."""

    def refuse() -> None:
        if is_locked(job.folder):  # and not merely looked at
            fix = f"`jumar logs` shows its address, and `{_stop_command(plan)}` ends it."
            raise fault(job.folder, "This model is being served already.", fix)

    with locked(job.folder, refuse) as job.lock:
        write_json(job.folder / STARTED, {"needs": [step.key for step in job.step.inputs.values()]})
        refresh_links(plan.setup.results, plan.setup.recipe.name, plan.steps | {label: job.step})
        (plan.setup.results / plan.setup.recipe.name / label).unlink(missing_ok=True)  # only results get a link
        with messages_kept(job.folder):
            yield


@contextmanager
def _until_stopped(folder: Path) -> Iterator[None]:
    earlier, main = last_stop_request(folder), threading.get_ident()

    def await_request() -> None:
        while last_stop_request(folder) == earlier:
            time.sleep(0.3)
        signal.pthread_kill(main, signal.SIGTERM)

    outlive_terminal()
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # hosts would take Ctrl-Z for a dead controller
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    threading.Thread(target=await_request, daemon=True).start()
    with suppress(KeyboardInterrupt):
        yield
    log.info("Stopped.")


def _offer(server: Endpoint, key_file: Path | None, chat: bool) -> Offer:
    path, body = request_for("What is the capital of France?", chat)
    request = json.dumps({"model": server.model, **body, "max_tokens": 128}, ensure_ascii=False)
    curl = ["curl", "-sS", "--noproxy", "*", server.url + path, "-H", "Content-Type: application/json", "-d", request]
    if not key_file:
        return Offer(server.url, server.model, None, shlex.join(curl))
    # Through a pipe, since every user of a machine can read a command's arguments.
    header = shlex.join(["sed", "s/^/Authorization: Bearer /;q", str(key_file)])
    return Offer(server.url, server.model, str(key_file), f"{header} | {shlex.join([*curl, '-H', '@-'])}")
