rule data:
    """Write a dataset in verl's schema."""
    input:
        graph.inputs("data"),
    output:
        report(graph.manifest("data"), category="Manifests"),
    log:
        graph.log("data"),
    benchmark:
        graph.benchmark("data")
    run:
        graph.run(rule, wildcards.step, log[0])
