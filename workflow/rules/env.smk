rule source:
    """Fetch one git commit or PyPI release."""
    input:
        graph.inputs("source"),
    output:
        report(graph.manifest("source"), category="Manifests"),
    log:
        graph.log("source"),
    benchmark:
        graph.benchmark("source")
    run:
        graph.run(rule, wildcards.step, log[0])


rule patch:
    """Apply patches and overlays to a copy of a source."""
    input:
        graph.inputs("patch"),
    output:
        report(graph.manifest("patch"), category="Manifests"),
    log:
        graph.log("patch"),
    benchmark:
        graph.benchmark("patch")
    run:
        graph.run(rule, wildcards.step, log[0])


rule env:
    """Build a stack's environment and check its imports."""
    input:
        graph.inputs("env"),
    output:
        report(graph.manifest("env"), category="Manifests"),
    log:
        graph.log("env"),
    benchmark:
        graph.benchmark("env")
    run:
        graph.run(rule, wildcards.step, log[0])
