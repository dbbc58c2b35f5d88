rule quantize:
    """Write W8A8 weights in ModelSlim's format."""
    input:
        jumar_graph.inputs("quantize"),
    output:
        report(jumar_graph.manifest("quantize"), category="Manifests"),
    log:
        jumar_graph.log("quantize"),
    benchmark:
        jumar_graph.benchmark("quantize")
    threads: workflow.cores
    run:
        jumar_graph.run(rule, wildcards.step, log[0])
