rule report:
    """Write the HTML report."""
    input:
        graph.inputs("report"),
    output:
        report(graph.manifest("report"), category="Manifests"),
    log:
        graph.log("report"),
    benchmark:
        graph.benchmark("report")
    run:
        graph.run(rule, wildcards.step, log[0])
