"""Give the property tests here new inputs until the time is up: `python tests/parsers/fuzz.py SECONDS [WORD]`.

WORD keeps the tests with that in their name. Failing inputs are kept in .hypothesis/, and tried first the next time.
"""

import importlib
import logging
import os
import resource
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

from hypothesis import Phase, is_hypothesis_test, settings
from hypothesis.database import DirectoryBasedExampleDatabase

HERE = Path(__file__).resolve().parent
CPU_SECONDS_AN_INPUT, MEMORY = 10, 4 << 30


class TooSlow(Exception):
    pass


def _too_slow(*_):
    raise TooSlow


def _watched(name, test, counts):
    inner = test.hypothesis.inner_test

    def counted(*arguments, **options):
        counts[name] += 1
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_AN_INPUT)
        try:
            inner(*arguments, **options)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    test.hypothesis.inner_test = counted
    return test


def main(seconds, word=""):
    deadline, counts, spent, failed = time.monotonic() + float(seconds), Counter(), Counter(), []
    os.environ["FUZZ_SCALE"] = "10"
    database = DirectoryBasedExampleDatabase(HERE.parents[1] / ".hypothesis/fuzz")
    # Shrinking one failure could take all the time, and the inputs are small.
    settings.register_profile(
        "fuzz", deadline=None, database=database, phases=[Phase.explicit, Phase.reuse, Phase.generate]
    )
    settings.load_profile("fuzz")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, _too_slow)
    logging.disable()
    sys.path[0] = str(HERE.parent)
    tests = {
        name: _watched(name, test, counts)
        for path in sorted(HERE.glob("test_*.py"))
        for name, test in vars(importlib.import_module(f"{HERE.name}.{path.stem}")).items()
        if is_hypothesis_test(test) and word in f"{path.stem} {name}"
    }
    while tests and time.monotonic() < deadline:
        name, began = min(tests, key=spent.__getitem__), time.process_time()
        try:
            tests[name]()
        except Exception as error:
            print(f"FAILED {name}", *traceback.format_exception(error, limit=-4), sep="\n", flush=True)
            failed.append(tests.pop(name))
        spent[name] += time.process_time() - began
    print(*(f"{count:>9,}  {name}" for name, count in counts.items()), sep="\n")
    print(f"{counts.total():,} inputs in {spent.total():.0f} CPU seconds; {len(failed)} of {len(counts)} tests failed")
    return bool(failed) or not counts


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
