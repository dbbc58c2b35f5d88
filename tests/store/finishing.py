"""Finish a recipe through the real store, with small files in place of what needs a stack, a hub or a device."""

from support.samples import fsdp_checkpoint

from jumar.config.project import Project
from jumar.store.files import link, share_file, visible_files
from jumar.store.job import RESOLVED, Job, Outcome, execute
from jumar.store.links import refresh_links
from jumar.store.step import with_ancestors
from jumar.store.survey import Survey
from jumar.train.lineage import write_lineage
from jumar.workflow.snapshot import take_snapshot
from jumar.workflow.sweep import plans_of

COMMIT = "c0ffee" * 6 + "0123"


def stand_in(job):
    step, folder = job.step, job.folder
    if step.stage == "train":
        write_lineage(job.setup, step)
        last = step.settings["overrides"]["trainer.total_training_steps"]
        fsdp_checkpoint(folder, last - 1)
        final = fsdp_checkpoint(folder, last)
        return Outcome({"steps": last, "checkpoint": str(final.relative_to(folder))}, visible_files(final))
    if "revision" in step.settings or "ref" in step.settings:
        (folder / RESOLVED).write_text(f'{{"huggingface": "{COMMIT}"}}' if step.stage == "model" else f'"{COMMIT}"')
    if "config" in step.settings:  # as a variant links to its model's shards
        link(folder / "content", job.input("model") / "content", within=job.setup.results)
    else:
        (folder / ("report.html" if step.stage == "report" else "content")).write_text(step.key)
    if step.stage == "quantize":
        share_file(job.input("model") / min(job.input_manifest("model")["files"]), folder / "tokenizer.json")
    return Outcome()


def plans(root, recipe, site="local"):
    return plans_of(project := Project(root), recipe, project.site(site))


def finish(root, recipe, site="local", only=None, work=stand_in):
    """Returns the folders of the recipe's last plan, by label. `only` names one step, which is done with its inputs."""
    for plan in plans(root, recipe, site):
        snapshot, survey = take_snapshot(plan), Survey(results := plan.setup.results)
        for step in with_ancestors([plan.steps[only]] if only else plan.goals("all")):
            if not survey.is_done(step):
                execute(Job(step, plan.setup, snapshot=snapshot), work)
        refresh_links(results, plan.setup.recipe.name, plan.steps)
    return {label: step.folder(results) for label, step in plan.steps.items()}
