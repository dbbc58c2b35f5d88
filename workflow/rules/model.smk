rule model:
    """Download and verify a model, or link a local one."""
    input:
        jumar_graph.inputs("model"),
    output:
        report(jumar_graph.manifest("model"), category="Manifests"),
    log:
        jumar_graph.log("model"),
    benchmark:
        jumar_graph.benchmark("model")
    run:
        jumar_graph.run(rule, wildcards.step, log[0])


rule derive:
    """Expand FP8 weights, or edit the config of a linked copy."""
    input:
        jumar_graph.inputs("derive"),
    output:
        report(jumar_graph.manifest("derive"), category="Manifests"),
    log:
        jumar_graph.log("derive"),
    benchmark:
        jumar_graph.benchmark("derive")
    threads: workflow.cores
    run:
        jumar_graph.run(rule, wildcards.step, log[0])
