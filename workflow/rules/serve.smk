rule serve:
    """Start the server and judge its answers."""
    input:
        jumar_graph.inputs("serve"),
    output:
        report(jumar_graph.manifest("serve"), category="Manifests"),
    log:
        jumar_graph.log("serve"),
    benchmark:
        jumar_graph.benchmark("serve")
    threads: jumar_graph.device_threads()
    resources:
        devices=1,
    run:
        jumar_graph.run(rule, wildcards.step, log[0])
