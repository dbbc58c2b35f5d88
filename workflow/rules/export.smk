rule export:
    """Turn a checkpoint into a Hugging Face folder."""
    input:
        jumar_graph.inputs("export"),
    output:
        report(jumar_graph.manifest("export"), category="Manifests"),
    log:
        jumar_graph.log("export"),
    benchmark:
        jumar_graph.benchmark("export")
    threads: workflow.cores
    run:
        jumar_graph.run(rule, wildcards.step, log[0])
