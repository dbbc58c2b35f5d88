for target in graph.targets:

    rule:
        name:
            target
        input:
            graph.goals(target),
