rule serve:
    """Start the server and judge its answers."""
    input:
        graph.inputs("serve"),
    output:
        report(graph.manifest("serve"), category="Manifests"),
    log:
        graph.log("serve"),
    benchmark:
        graph.benchmark("serve")
    threads: graph.device_threads()
    resources:
        devices=1,
    run:
        graph.run(rule, wildcards.step, log[0])
