rule eval:
    """Score one model on the held-out rows."""
    input:
        jumar_graph.inputs("eval"),
    output:
        report(jumar_graph.manifest("eval"), category="Manifests"),
    log:
        jumar_graph.log("eval"),
    benchmark:
        jumar_graph.benchmark("eval")
    threads: jumar_graph.device_threads()
    resources:
        devices=1,
    run:
        jumar_graph.run(rule, wildcards.step, log[0])


rule gate:
    """Fail if W8A8 has lost more than the recipe allows."""
    input:
        jumar_graph.inputs("gate"),
    output:
        report(jumar_graph.manifest("gate"), category="Manifests"),
    log:
        jumar_graph.log("gate"),
    benchmark:
        jumar_graph.benchmark("gate")
    run:
        jumar_graph.run(rule, wildcards.step, log[0])


rule tasks:
    """Score one model on tasks of lm-evaluation-harness."""
    input:
        jumar_graph.inputs("tasks"),
    output:
        report(jumar_graph.manifest("tasks"), category="Manifests"),
    log:
        jumar_graph.log("tasks"),
    benchmark:
        jumar_graph.benchmark("tasks")
    threads: jumar_graph.device_threads()
    resources:
        devices=1,
    run:
        jumar_graph.run(rule, wildcards.step, log[0])
