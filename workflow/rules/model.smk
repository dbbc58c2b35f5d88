rule model:
    """Download and verify a model, or link a local one."""
    input:
        graph.inputs("model"),
    output:
        report(graph.manifest("model"), category="Manifests"),
    log:
        graph.log("model"),
    benchmark:
        graph.benchmark("model")
    shell:
        RUN_STEP


rule derive:
    """Expand FP8 weights, or edit the config of a linked copy."""
    input:
        graph.inputs("derive"),
    output:
        report(graph.manifest("derive"), category="Manifests"),
    log:
        graph.log("derive"),
    benchmark:
        graph.benchmark("derive")
    threads: workflow.cores
    shell:
        RUN_STEP
