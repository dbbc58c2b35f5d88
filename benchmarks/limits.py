"""Try each limit of docs/limits.md at a quarter, at the limit and just past it: `python benchmarks/limits.py [WORD]`.

Every trial is a process of its own, under a cap on memory and CPU time. The exit code is 1 unless the first two are
taken and the third is refused.
"""

import json
import logging
import os
import resource
import shutil
import sys
import tempfile
import traceback
import zipfile
from contextlib import chdir
from pathlib import Path

import openpyxl
import pyarrow.parquet

from jumar.config import document, hosts, inherit, model_json, project
from jumar.config.setup import load_setup
from jumar.config.verl import arguments
from jumar.data import alone, assemble, batch, excel, json_rows, sheets, spool
from jumar.errors import JumarError
from jumar.importer.run import Request, import_script
from jumar.importer.shell import source
from jumar.preflight import bare, devices, model, planner, shape
from jumar.quant import calibration, shard
from jumar.workflow.check import examine_recipe

ROOT = Path(__file__).resolve().parents[1]
MEMORY, CPU_SECONDS = 8 << 30, 120
VERL = "python3 -m verl.trainer.main_ppo"
CONFIG = model.known_models()["Qwen/Qwen3-30B-A3B"]


class Refused(Exception):
    pass


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def filled(size, opening, item, ending):
    """Exactly `size` characters. `item` takes a number of eight digits."""
    count = (size - len(opening) - len(ending)) // len(item % 10**7)
    return (opening + "".join(item % (10**7 + number) for number in range(count))).ljust(size - len(ending)) + ending


def refuse_on(findings, word="limit"):
    if any(word in finding.cause for finding in findings):
        raise Refused


def read_yaml():
    document.read_document(Path("input"), "input")


def recipe(text, name="mine"):
    for folder in ("config", "envs"):
        if not Path(folder).exists():
            shutil.copytree(ROOT / folder, folder)
    write(f"config/recipes/{name}.yaml", text)


def overrides(lines):
    recipe("stack: cpu\nmodel: {hub: Qwen/Qwen3-8B}\ndata: {dataset: gsm8k}\ntrain:\n overrides:\n" + "".join(lines))


def extended(count):
    for number in range(count):
        recipe(f"extend: r{number + 1}", f"r{number}" if number else "mine")
    recipe("stack: cpu\nmodel: {hub: a/b}", f"r{count}")


def check_recipe():
    examine_recipe(Path.cwd(), "mine", "local", None, None)


def command(*words, nodes=None):
    if not Path("config.json").exists():
        write("config.json", json.dumps(CONFIG))
    return bare.Command(list(words), Path(), "ascend-verl09", nodes, 8, devices.DEVICES["A2"])


def check_words():
    refuse_on(bare.check_command(command(*Path("input").read_text().split("\n"))).findings)


def check_model():
    refuse_on(bare.check_command(command()).findings, "config.json cannot be used")


def run_import():
    import_script(Request(Path("input"), stack="ascend-verl09"))


def prepare(name, **settings):
    return lambda: alone.prepare({"file": name, **settings}, Path("out"))


def workbook(rows):
    """`rows` gives the XML of the rows below the first three, once it is told how many bytes the rest takes."""
    book = openpyxl.Workbook()
    for row in (["question", "answer"], ["a", "1"], ["b", "2"]):
        book.active.append(row)
    book.save("small.xlsx")
    with zipfile.ZipFile("small.xlsx") as small, zipfile.ZipFile("in.xlsx", "w", zipfile.ZIP_DEFLATED, True, 1) as big:
        for name in small.namelist():
            head, middle, tail = small.read(name).partition(b"</sheetData>")
            with big.open(name, "w", force_zip64=True) as part:
                more = rows(sum(each.file_size for each in small.infolist())) if middle else []
                part.writelines([head, *more, middle, tail])


def long_rows(size):
    row = b'<row><c t="inlineStr"><is><t>%b</t></is></c><c><v>1</v></c></row>' % (b"x" * 10_000)
    return [row] * (size // len(row)) + [b" " * (size % len(row))]


def header(size):
    text = filled(
        size, "{", '"model.layers.%d.weight":{"dtype":"F32","shape":[0],"data_offsets":[0,0]},', '"__metadata__":{}}'
    )
    Path("input").write_bytes(size.to_bytes(8, "little") + text.encode())


def prompts(size):
    recipe("extend: smoke\nquantize: {method: calibrated, calibration: {prompts: in.jsonl}}")
    write("in.jsonl", filled(size, "", '"' + "word " * 20 + '%d"\n', ""))


def read_prompts():
    here = project.Project(Path.cwd())
    calibration.read_prompts(load_setup(here, "mine", here.site("local")))


# Each with its limit, what writes an input of a size, and what reads that.
LIMITS = {
    "YAML bytes": (document.MAX_BYTES, lambda n: write("input", filled(n, "", "k%d: some text\n", "")), read_yaml),
    "YAML values": (document.MAX_VALUES, lambda n: write("input", f"a: &a 1\nb: [{'*a,' * (n - 3)}]"), read_yaml),
    "YAML values, merged": (
        document.MAX_VALUES // 2 - 1,
        lambda n: write("input", "<<: [" + "".join(f"{{k{key}: 1}}," for key in range(n)) + "]"),
        read_yaml,
    ),
    "YAML characters": (
        document.MAX_CHARACTERS,
        lambda n: write("input", f"a: [&a {'x' * 1000}, {'*a,' * (n // 1000 - 2)} {'x' * (n % 1000 + 999)}]"),
        read_yaml,
    ),
    "YAML depth": (document.MAX_DEPTH, lambda n: write("input", f"a: {'[' * n}{']' * n}"), read_yaml),
    "extended files": (project.MAX_EXTEND_DEPTH, extended, check_recipe),
    "hosts": (
        hosts.MAX_HOSTS,
        lambda n: write("input", "".join(f"npu{number}\n" * 8 for number in range(n))),
        lambda: hosts.read_hostfile(Path("input"), "input"),
    ),
    "overrides, unknown": (
        inherit.MAX_OVERRIDES,
        lambda n: overrides(f"  data.seed{number}: 1\n" for number in range(n)),
        check_recipe,
    ),
    "overrides, added": (
        inherit.MAX_OVERRIDES,
        lambda n: write("input", "\n".join(f"+data.own{number}=1" for number in range(n))),
        check_words,
    ),
    "override key": (inherit.MAX_KEY_LENGTH, lambda n: overrides([f"  {('+' + 'a.' * n)[: n - 1]}b: 1"]), check_recipe),
    "override characters": (arguments.MAX_LENGTH, lambda n: write("input", f"+a='{'x' * (n - 5)}'"), check_words),
    "override items": (arguments.MAX_ITEMS, lambda n: write("input", f"+a=[{','.join('1' * n)}]"), check_words),
    "override depth": (arguments.MAX_NESTING, lambda n: write("input", f"+a={'[' * n}{']' * n}"), check_words),
    "script bytes": (
        source.MAX_BYTES,
        lambda n: write("input", filled(n, "", 'NAME="${OTHER:-/some/folder}/%d"\n', f"\n{VERL}")),
        run_import,
    ),
    "script loop, thousands": (
        source.MAX_STEPS // 6800,  # a round takes about 6.8 steps
        lambda n: write("input", f"for i in {{1..{n}000}}; do :; done; {VERL}"),
        run_import,
    ),
    "script depth": (source.MAX_DEPTH - 2, lambda n: write("input", f"{'{ ' * n}{VERL}{'; }' * n}"), run_import),
    "script arguments": (inherit.MAX_OVERRIDES, lambda n: write("input", f"{VERL} +data.own{{1..{n}}}=1"), run_import),
    "table columns": (
        batch.MAX_COLUMNS,
        lambda n: write(
            "in.csv",
            "question,answer"
            + "".join(f",c{each}" for each in range(n - 2))
            + "".join(f"\n{row}" + ",1" * (n - 1) for row in range(200)),
        ),
        prepare("in.csv"),
    ),
    "table depth": (
        spool.MAX_DEPTH - 1,  # other columns go into `extra_info`
        lambda n: write(
            "in.jsonl", "".join(f'{{"question": {row}, "answer": 1, "x": {"[" * n}1{"]" * n}}}\n' for row in range(9))
        ),
        prepare("in.jsonl"),
    ),
    "large: CSV cell": (
        sheets.MAX_CELL_CHARACTERS,
        lambda n: write("in.csv", f"question,answer\na,1\n{'x' * n},2"),
        prepare("in.csv"),
    ),
    "large: JSON document": (
        json_rows.MAX_DOCUMENT_BYTES,
        lambda n: write("in.json", filled(n, "[", f'{{"question": "{"word " * 400}%d", "answer": 1}},\n', "{}]")),
        prepare("in.json"),
    ),
    "large: Excel bytes": (
        excel.MAX_UNPACKED_BYTES,
        lambda n: workbook(lambda rest: long_rows(n - rest)),
        prepare("in.xlsx"),
    ),
    "large: Excel rows": (excel.MAX_ROWS, lambda n: workbook(lambda _: [b'<row r="%d"/>' % n]), prepare("in.xlsx")),
    "large: repeated rows": (
        assemble.MAX_REPEATED_ROWS,
        lambda n: write("in.csv", "question,answer\na,1\nb,2") and write("input", str(n)),
        lambda: prepare("in.csv", repeat=int(Path("input").read_text()))(),
    ),
    "config.json bytes": (
        model_json.MAX_CONFIG_BYTES,
        lambda n: write("config.json", filled(n, json.dumps(CONFIG)[:-1] + ', "mlp_only_layers": [', "%d,", "0]}")),
        check_model,
    ),
    "model layers": (
        shape.MAX_LAYERS,
        lambda n: write("config.json", json.dumps(CONFIG | {"num_hidden_layers": n})),
        check_model,
    ),
    "large: index bytes": (
        model_json.MAX_LISTING_BYTES,
        lambda n: write(
            "input",
            filled(
                n, '{"weight_map": {', '"model.layers.%d.weight": "model-00001-of-00163.safetensors",', '"a": "b"}}'
            ),
        ),
        lambda: model_json.read_weight_map(Path("input")),
    ),
    "large: header bytes": (shard.MAX_HEADER_BYTES, header, lambda: shard.read_header(Path("input"))),
    "calibration bytes": (calibration.MAX_PROMPTS_BYTES, prompts, read_prompts),
    "planned hosts of 8": (
        planner.MAX_DEVICES // 8,
        lambda n: write("input", str(n)),
        lambda: planner.plan_layouts(command(nodes=int(Path("input").read_text()))),
    ),
}


def apart(action):
    """How it ended, its CPU seconds, and its peak MiB."""
    if not (child := os.fork()):
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        try:
            action()
        except (JumarError, Refused):
            os._exit(1)
        except BaseException:
            traceback.print_exc(limit=-3)
            os._exit(2)
        os._exit(0)
    _, status, usage = os.wait4(child, 0)
    ending = {0: "taken", 1: "refused"}.get(os.waitstatus_to_exitcode(status), "FAILED")
    return ending, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def trial(make, read, size):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        assert apart(lambda: make(size))[0] == "taken"
        return apart(read)


def main(word=""):
    """A word that starts with `-` leaves out the limits that have it."""
    logging.disable()
    pyarrow.array([1])  # loads pandas, once
    wrong = 0
    for name, (limit, make, read) in LIMITS.items():
        if (word.lstrip("-") in name) != word.startswith("-"):
            trials = [trial(make, read, size) for size in (limit // 4, limit, limit + 1)]
            is_right = [ending for ending, *_ in trials] == ["taken", "taken", "refused"]
            cells = (f"{ending:>8} {seconds:6.2f} s {memory:5} MiB" for ending, seconds, memory in trials)
            print(f"{name:22} {limit:13,}", *cells, "" if is_right else "WRONG", flush=True)
            wrong += not is_right
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
