for target in jumar_graph.targets:

    rule:
        name:
            target
        input:
            jumar_graph.goals(target),
