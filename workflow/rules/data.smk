rule data:
    """Write a dataset in verl's schema."""
    input:
        jumar_graph.inputs("data"),
    output:
        report(jumar_graph.manifest("data"), category="Manifests"),
    log:
        jumar_graph.log("data"),
    benchmark:
        jumar_graph.benchmark("data")
    run:
        jumar_graph.run(rule, wildcards.step, log[0])
