from snakemake.utils import min_version

from jumar.workflow.graph import Graph

min_version("9.27")

jumar_graph = Graph(workflow)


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
