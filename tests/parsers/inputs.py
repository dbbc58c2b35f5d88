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
_RANDOM = st.randoms(use_true_random=True)  # seeded by Hypothesis, whose own draws favour a text's two ends
_ODD_TEXTS = ["", " ", ".", "/", "..", "~no-such-user/x", "x" * 300, "中", "a\nb", "${a}", "{a}", "1", "\ud83d"]
_ANYWHERE = [*"\n\r\t \0\"'\\,:=#{}[]()$-.0²٣中\x85\u2028\ufeff", "", "9" * 5000, "[" * 500 + "]" * 500, "[" * 2000]


def target(*strategies, examples=20):
    """A few seeded examples in CI. `fuzz.py` sets the variable, and draws new ones until its time is up."""
    scale = int(os.environ.get("FUZZ_SCALE", "1"))
    options = settings(max_examples=examples * scale, suppress_health_check=list(HealthCheck))
    return lambda test: options(given(*strategies)(test))


@st.composite
def damaged(draw, samples, words=()):
    """The bytes of a sample, with a few stretches replaced by words of its language, noise or other stretches."""
    random = draw(_RANDOM)
    data = random.choice(samples)
    data = data if isinstance(data, bytes) else data.encode()
    for _ in range(random.choice([1, 1, 2, 3, 6])):
        start, other = (random.randint(0, len(data)) for _ in range(2))
        texts = [random.choice(each).encode() for each in (words, words, words, _ANYWHERE) if each]
        new = random.choice([*texts, random.randbytes(1), data[other : other + random.randint(1, 30)]])
        data = data[:start] + new + data[start + random.choice([0, 0, 0, 1, 1, 2, 5, 20, len(data)]) :]
    return data


@st.composite
def altered(draw, samples, values=JSON):
    """A JSON value with a few parts removed or replaced, as often as not by others of their type."""
    random = draw(_RANDOM)
    root = [json.loads(json.dumps(random.choice(samples)))]
    for _ in range(random.choice([1, 1, 2, 3])):
        parent, key = random.choice(list(_places(root)))
        alike = {int: NUMBERS, float: NUMBERS, str: _ODD_TEXTS}.get(type(parent[key]))
        if parent is not root and random.random() < 0.15:
            del parent[key]
        else:
            parent[key] = random.choice(alike) if alike and random.random() < 0.6 else draw(values)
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
