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


rule gate:
    """Fail if W8A8 has lost more than the recipe allows."""
    input:
        graph.inputs("gate"),
    output:
        report(graph.manifest("gate"), category="Manifests"),
    log:
        graph.log("gate"),
    benchmark:
        graph.benchmark("gate")
    run:
        graph.run(rule, wildcards.step, log[0])


rule tasks:
    """Score one model on tasks of lm-evaluation-harness."""
    input:
        graph.inputs("tasks"),
    output:
        report(graph.manifest("tasks"), category="Manifests"),
    log:
        graph.log("tasks"),
    benchmark:
        graph.benchmark("tasks")
    threads: workflow.cores
    resources:
        devices=1,
    run:
        graph.run(rule, wildcards.step, log[0])
