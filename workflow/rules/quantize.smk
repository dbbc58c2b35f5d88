rule quantize:
    """Write W8A8 weights in ModelSlim's format."""
    input:
        graph.inputs("quantize"),
    output:
        report(graph.manifest("quantize"), category="Manifests"),
    log:
        graph.log("quantize"),
    benchmark:
        graph.benchmark("quantize")
    threads: workflow.cores
    run:
        graph.run(rule, wildcards.step, log[0])
