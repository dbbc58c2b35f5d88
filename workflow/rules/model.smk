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
    run:
        graph.run(rule, wildcards.step, log[0])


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
    run:
        graph.run(rule, wildcards.step, log[0])
