"""Damaged inputs, and what a parser may do with one: read it, or refuse it with a message."""

import json
import os
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jumar.errors import JumarError

REFUSED = object()
TEXT = st.text(st.sampled_from("ab1. ,'\"\\$`{}[]():=/#*&~%;|\t\n中é😀-"), max_size=10)
NUMBERS = [0, -1, 1, 2, 3, 7, 64, 4096, 10**9, 1 << 63, 10**400, 0.5, 1e308, float("inf"), float("nan")]
JSON = st.recursive(
    st.sampled_from([None, True, False, "", "\ud83d", "\0", *NUMBERS]) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=4,
)
_ANYWHERE = [*"\n\r\t \0\"'\\,:=#{}[]()$-.0²٣中\x85\u2028\ufeff", "", "9" * 5000, "[" * 500 + "]" * 500, "[" * 2000]


def target(*strategies, examples=20):
    """A few seeded examples in CI. `fuzz.py` sets the variable, and draws new ones until its time is up."""
    scale = int(os.environ.get("FUZZ_SCALE", "1"))
    options = settings(max_examples=examples * scale, suppress_health_check=list(HealthCheck))
    return lambda test: options(given(*strategies)(test))


@st.composite
def damaged(draw, samples, words=()):
    """The bytes of a sample, with a few stretches replaced by words of its language, noise or other stretches."""
    data = draw(st.sampled_from(samples))
    data = data if isinstance(data, bytes) else data.encode()
    inserts = [st.sampled_from(each).map(str.encode) for each in (words, words, _ANYWHERE) if each]
    for _ in range(draw(st.integers(1, 4))):
        start, other = (draw(st.integers(0, len(data))) for _ in range(2))
        new = draw(st.one_of(*inserts, st.binary(max_size=2), st.just(data[other : other + 30])))
        data = data[:start] + new + data[start + draw(st.sampled_from([0, 0, 1, 1, 2, 5, 20, len(data)])) :]
    return data


@st.composite
def altered(draw, samples, values=JSON):
    """A JSON value with a few parts replaced or removed."""
    root = [json.loads(json.dumps(draw(st.sampled_from(samples))))]
    for _ in range(draw(st.integers(1, 3))):
        parent, key = draw(st.sampled_from(list(_places(root))))
        if parent is not root and not draw(st.integers(0, 4)):
            del parent[key]
        else:
            parent[key] = draw(values)
    return root[0]


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield from _places(node[key])
        yield node, key


@contextmanager
def folder_with(files):
    """A new working directory."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        yield Path(folder)


def outcome(read, *arguments, **options):
    """Any other exception would reach the user as a traceback, and fails the test."""
    try:
        return read(*arguments, **options)
    except JumarError as error:
        assert "\n" in str(error), "an error names a place and a cause"
        return REFUSED
