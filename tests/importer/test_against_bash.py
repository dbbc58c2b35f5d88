"""The importer must give the launcher the very arguments that bash gives it."""

import random
from pathlib import Path

import pytest

IDIOMS = Path(__file__).with_name("idioms.txt").read_text(encoding="utf-8").split("\n---\n")
ECHOING = 'e() { echo "o$1"; echo "e$1" >&2; }'


def test_idioms(scripts):
    paths = [scripts.write(text + "\n", f"{number}.sh") for number, text in enumerate(IDIOMS)]
    for text, path, expected in zip(IDIOMS, paths, scripts.in_bash(paths), strict=True):
        assert expected, text
        assert scripts.followed(path) == expected, text


class Generator:
    TEXTS, NUMBERS, LISTS = ["s", "t", "never"], ["m", "n"], ["p", "q"]

    def __init__(self, seed):
        self.pick = random.Random(seed).choice

    def fill(self, forms, depth):
        """`<<name>>` in a form is a call of that method. The first forms of each kind are the plainest."""
        form, *rest = self.pick(forms if depth > 0 else forms[:3]).split("<<")
        for piece in rest:
            name, _, tail = piece.partition(">>")
            form += getattr(self, name)(depth - 1) + tail
        return form

    def name(self, _):
        return self.pick(self.TEXTS)

    def counter(self, _):
        return self.pick(self.NUMBERS)

    def array(self, _):
        return self.pick(self.LISTS)

    def plain(self, _):
        return self.pick(["a", "b.c", "Qwen/Qwen3-8B", "1e-6", "x=y", "a,b", "/d/e.f", "-1", "0", "é", "a:b", "+k"])

    def pattern(self, _):
        return self.pick(["*/", ".*", "a", "?", "[a-c]", "*", "'a b'", '"$t"', "[!a]*", "-*", "b*c"])

    def redirect(self, _):
        return self.pick(["2>&1", ">&2", "2>/dev/null", ">/dev/null", "&>/dev/null", "3>&1", ""])

    def sum(self, depth):
        signs = ["+", "-", "*", "&", "|", "^", "==", "!=", ">", ">=", "&&", "||"]
        forms = ["7", "<<counter>>", "1024", "(<<sum>>)", "- <<sum>>", "!<<sum>>", "<<sum>> / 3", "<<sum>> % 5"]
        forms += ["<<sum>> ? <<sum>> : <<sum>>", "${#<<name>>}", "${#<<array>>[@]}", " $<<counter>>"]
        return self.fill(forms + [f"<<sum>> {sign} <<sum>>" for sign in signs], depth)

    def expansion(self, depth):
        forms = ["${<<name>>}", "${1}", "${<<array>>[0]}", "${<<array>>[@]}", "${<<array>>[*]}", "${@}", "$#"]
        forms += [f"${{<<name>>{sign}<<word>>}}" for sign in (":-", "-", ":+", "+")]
        forms += [f"${{<<name>>{sign}<<pattern>>}}" for sign in ("#", "##", "%", "%%")]
        forms += ["${<<name>>/<<pattern>>/_}", "${<<name>>//<<pattern>>}", "${<<name>>:1:3}", "${<<name>>^^}"]
        forms += ["${<<array>>[@]:1}", "${<<array>>[@]/#/k=}", "$(( <<sum>> ))", "$(echo x <<word>>)"]
        forms += ["$(e <<word>> <<redirect>> <<redirect>>)"]
        return self.fill(forms, depth)

    def word(self, depth):
        forms = ["<<plain>>", "'a b'", "${<<name>>}", '""', "<<expansion>>", '"<<expansion>>"', "<<word>><<word>>"]
        forms += ['"<<plain>> <<expansion>>"', "k.x=<<expansion>>", "\\ ", '"\\"$s\\""', "'[\"a\", 1]'"]
        return self.fill(forms, depth)

    def condition(self, depth):
        forms = ['[ -n "$<<name>>" ]', '[ "$<<name>>" = <<plain>> ]', "(( <<sum>> ))", '[ "$<<counter>>" -gt 5 ]']
        forms += ["[[ $<<name>> == <<pattern>> ]]", "[[ -z $<<name>> || $m -le $n ]]", "{ ! <<condition>>; }"]
        return self.fill([*forms, "<<condition>> && <<condition>>", "<<condition>> || <<condition>>"], depth)

    def statement(self, depth):
        forms = ["s=<<word>>", "<<counter>>=$(( <<sum>> ))", "<<array>>+=(<<word>> <<word>>)", "t+=<<word>>"]
        forms += ["export t=<<word>>", "<<array>>=(\n <<word>> # note\n <<word>>\n)", "unset <<name>>", "shift"]
        forms += ["<<condition>> && <<statement>>", "( <<statement>>; )", "f <<word>>", "set -- <<word>> <<word>>"]
        forms += [
            "if <<condition>>; then <<statement>>\nelif <<condition>>\nthen <<statement>>; else <<statement>>; fi"
        ]
        forms += ["case <<word>> in\n <<pattern>>|<<plain>>) <<statement>> ;;\n *) <<statement>>\nesac"]
        forms += ["for t in <<word>> x{1,2}; do <<statement>>; <<condition>> && break; done"]
        return self.fill(forms, depth)

    def script(self):
        lines = ["m=3 n=8 s='a b.c' p=(1 'x y')", 'f() { local s="$1"; t="$s/$#"; q+=("$@"); }', ECHOING]
        lines += [self.statement(3) for _ in range(8)]
        return "\n".join([*lines, "VERL first \\\n  " + " \\\n  ".join(self.word(3) for _ in range(8))]) + "\n"


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 1000), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_generated_scripts(scripts, seeds):
    paths = [scripts.write(Generator(seed).script(), f"{seed}.sh") for seed in seeds]
    for path, expected in zip(paths, scripts.in_bash(paths), strict=True):
        assert expected, path.read_text()
        assert scripts.followed(path) == expected, path.read_text()


class Unpredictable(Generator):
    """`chance` and `mystery` are programs to the importer, and differ from run to run in bash."""

    def condition(self, depth):
        return self.pick(["chance", super().condition(depth), super().condition(depth)])

    def statement(self, depth):
        forms = ["s=$(mystery)", "q+=($(mystery))", "g", "while chance; do <<statement>>; chance || break; done"]
        forms += ["for t in $(mystery); do <<statement>>; done", "set -- $(mystery) <<word>>", "n=$(mystery | wc -w)"]
        return self.fill(forms, depth) if self.pick(range(6)) == 0 else super().statement(depth)

    def script(self):
        lines = [
            "m=3 n=8 s='a b.c' p=(1 'x y')",
            'f() { q+=("$@"); }',
            ECHOING,
            "g() { m=1; chance && return; m=2; t=g; }",
        ]
        lines += [self.statement(2) for _ in range(4)]
        words = ['"$s"', '"$t"', '"$m"', '"$n"', '"${p[*]}"', '"${q[*]}"', '"${q[1]}"', '"$1"', '"$2"', '"$#"']
        words += ['"${#q[@]}"', '"${t-unset}"', '"${s:+set}"', '"${q[*]:1}"', '"${q[@]+some}x"']
        return "\n".join([*lines, f"VERL {' '.join(words)}"]) + "\n"


WORLD = """
RANDOM={seed}; chance() {{ ((RANDOM % 2)); }}
mystery() {{ w=('' 4 'u v'); echo ${{w[{seed} % 3]}}; }}
. {path}
"""


@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 250), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_what_is_called_known_holds_in_every_run(scripts, seeds):
    certain = 0
    for seed in seeds:
        followed = scripts.followed(path := scripts.write(Unpredictable(seed).script()))
        worlds = [scripts.write(WORLD.format(seed=world, path=path), f"{world}.sh") for world in range(6)]
        for run in scripts.in_bash(worlds):
            pairs = [pair for pair in zip(followed, run, strict=True) if "<unknown at line" not in pair[0]]
            assert [mine for mine, _ in pairs] == [real for _, real in pairs], path.read_text()
            certain += len(pairs)
    assert 0.4 < certain / (len(seeds) * 6 * 15) < 0.95


@pytest.mark.parametrize("text", ["set -x; f() { echo a; }; v=$(f 2>&1)", "v=$(mystery 2>&1 >/dev/null)"])
def test_captured_errors_that_only_a_run_could_tell_are_unknown(scripts, text):
    assert "<unknown at line 1>" in scripts.followed(scripts.write(f'{text}; VERL "$v"'))[0]
