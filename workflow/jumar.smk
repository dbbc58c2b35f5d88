import sys

from snakemake.utils import min_version

from jumar.workflow.graph import DEFAULT_TARGET, Graph

min_version("9.27")

graph = Graph(workflow)
PYTHON = sys.executable
ORDER = graph.order_file
RUN_STEP = "exec {PYTHON:q} -P -m jumar.workflow.worker {ORDER:q} {rule}/{wildcards.step} {log:q}"


wildcard_constraints:
    step="[^/]+",


onstart:
    graph.start()


onsuccess:
    graph.finish()


onerror:
    graph.finish()


include: "rules/targets.smk"
include: "rules/env.smk"
include: "rules/model.smk"
include: "rules/data.smk"
include: "rules/train.smk"
include: "rules/export.smk"
include: "rules/quantize.smk"
include: "rules/eval.smk"
include: "rules/serve.smk"
include: "rules/report.smk"
