rule eval:
    """Score one model on the held-out rows."""
    input:
        graph.inputs("eval"),
    output:
        report(graph.manifest("eval"), category="Manifests"),
    log:
        graph.log("eval"),
    benchmark:
        graph.benchmark("eval")
    threads: workflow.cores
    resources:
        devices=1,
    run:
        graph.run(rule, wildcards.step, log[0])
