rule train:
    """Run verl on Ray, from the last complete checkpoint."""
    input:
        graph.inputs("train"),
    output:
        report(graph.manifest("train"), category="Manifests"),
    log:
        graph.log("train"),
    benchmark:
        graph.benchmark("train")
    priority: 1
    threads: graph.device_threads()
    resources:
        devices=1,
    run:
        graph.run(rule, wildcards.step, log[0])
