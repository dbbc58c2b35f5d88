"""Shell scripts. `tests/importer` compares whole scripts with bash."""

from pathlib import Path

from hypothesis import example
from hypothesis import strategies as st
from support.project import ROOT

from jumar.config.document import read_document
from jumar.config.schema import typed
from jumar.config.verl.hydra import override
from jumar.importer.launches import Trace
from jumar.importer.run import Request, import_script
from parsers.inputs import REFUSED, TEXT, damaged, folder_with, outcome, target

VERL = "python3 -m verl.trainer.main_ppo"
IDIOMS = (ROOT / "tests/importer/idioms.txt").read_text(encoding="utf-8").replace("VERL", VERL).split("\n---\n")
SIGNS = "$( ) ${ } $(( )) (( [[ ]] ` <<E <<< 2>&1 >&2 >f | & ; ;; ~ ~x/ ! @ * -1 [0] [@] :- // ^^ % {1..3} $x $@"
KEYWORDS = "if then fi for in do done case esac declare -A -i local eval unset read shift"
COMMANDS = "source cd printf tr cut seq expr set getopts exec return f() export"
SHELL_WORDS = [*SIGNS.split(), *map(" {} ".format, KEYWORDS.split()), *map("\n{} ".format, COMMANDS.split())]
SCRIPT = f"""export HCCL_X=1 API_KEY=0123456789abcdef
{VERL} --config-name=ppo_trainer data.train_files="['a.parquet']" actor_rollout_ref.model.path=~/m \\
  trainer.nnodes=2 +a.b='{{c:1.5}}' ~data.seed custom_reward_function.path=r.py \\
  +custom_reward_function.reward_kwargs.k=v actor_rollout_ref.rollout.name=vllm "$@"
"""


@target(damaged(IDIOMS, SHELL_WORDS), examples=60)
def test_any_script_is_followed_or_refused(data):
    with folder_with({"run.sh": data}):
        outcome(Trace, Path("run.sh"), ["one", "two words"], {}, "npu")
        assert [path.name for path in Path().iterdir()] == ["run.sh"], "nothing is run"


def _imported(script, *arguments):
    with folder_with({"run.sh": script}):
        if (imported := outcome(import_script, Request(Path("run.sh"), list(arguments), stack="cpu"))) is REFUSED:
            return REFUSED
        Path("r.yaml").write_text(imported.recipe, encoding="utf-8")
        return typed(read_document(Path("r.yaml"), "r.yaml").values)


@target(damaged([SCRIPT], SHELL_WORDS), examples=6)
@example(SCRIPT.encode())
@example(f"{VERL} --config-name=a_KEY=0123456789abcdef a.b=1".encode())
def test_what_is_imported_can_be_read_back(data):
    assert (recipe := _imported(data)) is REFUSED or recipe["stack"] == "cpu"


@target(TEXT | st.lists(TEXT | st.integers() | st.floats(allow_nan=False), max_size=3), examples=6)
def test_an_imported_value_stays_as_it_was(value):
    assert _imported(f'{VERL} "$@"', override("+a.b", value))["train"]["overrides"] == {"+a.b": value}
