rule train:
    """Run verl on Ray, from the last complete checkpoint."""
    input:
        jumar_graph.inputs("train"),
    output:
        report(jumar_graph.manifest("train"), category="Manifests"),
    log:
        jumar_graph.log("train"),
    benchmark:
        jumar_graph.benchmark("train")
    priority: 1
    threads: jumar_graph.device_threads()
    resources:
        devices=1,
    run:
        jumar_graph.run(rule, wildcards.step, log[0])
