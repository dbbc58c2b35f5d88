"""Recipes, sites, stacks and host lists."""

import itertools
import json
import re
import shutil
from pathlib import Path

import yaml
from hypothesis import example
from hypothesis import strategies as st
from support.project import ROOT

from jumar.config.document import read_document
from jumar.config.hosts import expand_hosts, read_hostfile
from jumar.config.project import Project
from jumar.workflow.check import examine_recipe
from parsers.inputs import REFUSED, TEXT, altered, damaged, folder_with, outcome, target

ANCHORS = "a: &a {x: 1, y: [2, 'b']}\nb: &b {x: 3, z: ~}\nc:\n  <<: [*a, *b]\n  y: |\n    text\nd: [*a, \"e\\n\"]\n"
YAML_WORDS = ["&a ", "*a", "<<: ", "- ", "? ", ": ", "!!str ", "---\n", "...\n", ">-\n", "\n  ", '"\\0"', "null"]
RECIPE = {
    "extend": "smoke",
    "model": {"hub": "Qwen/Qwen3-8B", "config": {"num_hidden_layers": 2}},
    "data": {"mix": [{"file": "rows.csv", "template": "{question}", "repeat": 2}], "held_out": 1},
    "reward": {"file": "config/rewards/arithmetic.py", "kwargs": {"a": 1}},
    "train": {"nodes": 1, "variables": {"A": "b"}, "overrides": {"data.train_batch_size": 8, "+a": {"b": [1]}}},
    "sweep": {"seeds": [1, 2], "settings": {"reward.kwargs.a": [1]}, "overrides": {"data.max_prompt_length": [32]}},
    "serve": {"devices_per_node": 1, "arguments": {"max-model-len": 512}},
}
SITE = {"kind": "ssh", "hosts": ["n[1-2]"], "interface": "e", "device_memory": 8, "host_memory": 8, "results": "r"}


class _Untyped(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
    """PyYAML's own aliases and merges, without its guesses at a scalar's type."""

    yaml_implicit_resolvers = {
        start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def _read(data):
    with folder_with({"f.yaml": data}):
        return outcome(read_document, Path("f.yaml"), "f.yaml")


@target(damaged([ANCHORS, (ROOT / "config/recipes/smoke.yaml").read_text()], YAML_WORDS), examples=40)
@example(ANCHORS.encode())
def test_yaml_reads_as_in_pyyaml(data):
    if (document := _read(data)) is REFUSED or b"!" in data:  # tags are passed over
        return
    try:
        expected = [each for each in yaml.load_all(data, _Untyped) if each is not None]
    except yaml.YAMLError:  # it also refuses an anchor that is defined twice, and `<<` as a value
        return
    if not re.search('"(null|<<)":', json.dumps(expected)):  # Jumar does not ask whether a key had quotes
        assert [document.values] == (expected or [{}])


@target(
    st.dictionaries(
        TEXT, st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=4)
    ),
    st.sampled_from([None, True, False]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_text_survives_yaml(values, flow, encoding, ending):
    text = yaml.safe_dump(values, default_flow_style=flow, allow_unicode=True, line_break=ending)
    assert _read(text.encode(encoding)).values == values


@target(altered([{"recipe": RECIPE, "site": SITE}]), examples=12)
@example({"recipe": RECIPE, "site": SITE})
def test_any_recipe_and_site_are_judged_or_refused(files):
    if not isinstance(files, dict):
        return
    texts = {f"config/{kind}s/mine.yaml": yaml.safe_dump(files.get(kind)) for kind in ("recipe", "site")}
    with folder_with(texts | {"rows.csv": "question,answer\na,1\nb,2\n"}) as root:
        shutil.copy(ROOT / "config/recipes/smoke.yaml", "config/recipes")
        for name in ("envs", "config/rewards"):
            Path(name).symlink_to(ROOT / name)
        try:
            if (points := outcome(Project(root).points, "mine")) is not REFUSED and points:
                outcome(Project(root).recipe, min(points))
            verdict = outcome(examine_recipe, root, "mine", "mine", None, None)
        except OSError:  # the commands explain these
            return
        assert verdict is not REFUSED or files != {"recipe": RECIPE, "site": SITE}


@target(damaged([(ROOT / "envs/ascend-vllm011.yaml").read_text()], YAML_WORDS), examples=10)
def test_any_stack_is_read_or_refused(data):
    with folder_with({"envs/mine.yaml": data}) as root:
        outcome(Project(root).stack, "mine")


RANGE = st.tuples(st.integers(0, 120), st.integers(1, 3), st.integers(1, 4))


@target(
    st.lists(RANGE, min_size=1, max_size=3), st.sampled_from(["{}\n", "{} slots=8\r\n", " {}:8 # 甲\n", "{0}\n{0}\n"])
)
def test_host_ranges_count_as_written(ranges, line):
    numbers = [[str(first + step).zfill(width) for step in range(count)] for first, count, width in ranges]
    pattern = "n" + "-".join(f"[{each[0]}-{each[-1]}]" if len(each) > 2 else f"[{','.join(each)}]" for each in numbers)
    expected = ["n" + "-".join(parts) for parts in itertools.product(*numbers)]
    assert expand_hosts([pattern]) == expected
    with folder_with({"names": "".join(map(line.format, expected)), "range": line.format(pattern)}):
        assert read_hostfile(Path("names"), "names") == read_hostfile(Path("range"), "range") == expected


@target(damaged(["npu[01-04,9] slots=8\nuser@10.0.0.1:8\n# x\nr[1-2]n[1-2]\n"], ["[1-3]", "-o", "9999", ";", "$(x)"]))
def test_a_hostfile_gives_only_names_that_ssh_takes_for_a_host(data):
    with folder_with({"hosts": data}):
        if (hosts := outcome(read_hostfile, Path("hosts"), "hosts")) is not REFUSED:
            assert len(set(hosts)) == len(hosts)
            assert not any(host.startswith("-") or set(host) & set(" /$;'\"[]") for host in hosts)
