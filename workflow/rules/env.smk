rule source:
    """Fetch one git commit or PyPI release."""
    input:
        jumar_graph.inputs("source"),
    output:
        report(jumar_graph.manifest("source"), category="Manifests"),
    log:
        jumar_graph.log("source"),
    benchmark:
        jumar_graph.benchmark("source")
    run:
        jumar_graph.run(rule, wildcards.step, log[0])


rule patch:
    """Apply patches and overlays to a copy of a source."""
    input:
        jumar_graph.inputs("patch"),
    output:
        report(jumar_graph.manifest("patch"), category="Manifests"),
    log:
        jumar_graph.log("patch"),
    benchmark:
        jumar_graph.benchmark("patch")
    run:
        jumar_graph.run(rule, wildcards.step, log[0])


rule env:
    """Build a stack's environment and check its imports."""
    input:
        jumar_graph.inputs("env"),
    output:
        report(jumar_graph.manifest("env"), category="Manifests"),
    log:
        jumar_graph.log("env"),
    benchmark:
        jumar_graph.benchmark("env")
    run:
        jumar_graph.run(rule, wildcards.step, log[0])
