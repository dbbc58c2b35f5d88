rule export:
    """Turn a checkpoint into a Hugging Face folder."""
    input:
        graph.inputs("export"),
    output:
        report(graph.manifest("export"), category="Manifests"),
    log:
        graph.log("export"),
    benchmark:
        graph.benchmark("export")
    threads: workflow.cores
    run:
        graph.run(rule, wildcards.step, log[0])
