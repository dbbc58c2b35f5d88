"""The report stage, of a recipe or of a sweep."""

from jumar.progress import log
from jumar.report.lookup import PAGE, reported
from jumar.report.output import write_report
from jumar.report.stages import Store
from jumar.report.tables import Report
from jumar.store.job import Job, Outcome


def run(job: Job) -> Outcome:
    settings, store = job.step.settings, Store(job.setup.results / "store")
    report = Report(reported(settings, {role: store.stage(job.input(role)) for role in job.step.inputs}))
    write_report(report, job.folder / PAGE, settings["recipe"], settings.get("description", ""))
    for verdict in report.verdicts:
        log.info("%s", verdict.line)
    log.info("The report is %s", job.setup.results / settings["recipe"] / PAGE)
    return Outcome()
