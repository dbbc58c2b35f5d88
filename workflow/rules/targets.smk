for target in graph.targets:

    rule:
        name:
            target
        default_target: target == DEFAULT_TARGET
        input:
            graph.goals(target),
