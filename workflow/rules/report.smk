rule report:
    """Write the HTML report."""
    input:
        jumar_graph.inputs("report"),
    output:
        report(jumar_graph.manifest("report"), category="Manifests"),
    log:
        jumar_graph.log("report"),
    benchmark:
        jumar_graph.benchmark("report")
    run:
        jumar_graph.run(rule, wildcards.step, log[0])
