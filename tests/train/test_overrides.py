import json
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import example, given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from jumar.config.verl.hydra import override

TEXT = st.text(st.sampled_from("ab1. ,'\"\\${}[]():=/中e-"), max_size=10)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT
KEYS = st.text(st.sampled_from("ab :,"), max_size=4).map("k{}z".format)


def read_back(value):
    return OverridesParser.create().parse_override(override("key", value)).value()


@given(
    st.recursive(
        SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=6
    )
)
@example("True")
@example("1e-6")
@example("null")
def test_hydra_reads_back_the_very_value(value):
    assert json.dumps(read_back(value)) == json.dumps(value)


@given(TEXT)
@example("${oc.env:HOME}")
@example("a\\${b}")
def test_a_path_is_never_interpolated(name):
    path = Path(f"/x{name}x")
    assert OmegaConf.create({"key": read_back(path)}).key == str(path)


def test_show_gives_verl_the_users_settings_and_the_wiring(workspace):
    workspace.recipe(
        "mine",
        "extend: smoke\ntrain:\n  overrides:\n    +a.b: {c: x y}\n    ~trainer.test_freq:\n    trainer.logger: wandb\n",
    )
    shown = json.loads(workspace.run("jumar", "show", "mine", "--json").stdout)
    expected = {
        "+a.b.c='x y'",
        "~trainer.test_freq",
        "actor_rollout_ref.actor.optim.lr=2e-05",
        "trainer.resume_mode=disable",
    }
    assert expected | {"trainer.logger=[console,tensorboard,file,wandb]"} <= set(shown["overrides"])
    [command] = next(stage for stage in shown["stages"] if stage["stage"] == "train")["commands"]
    assert command["argv"][-len(shown["overrides"]) :] == shown["overrides"]
    assert command["variables"]["RAY_AUTH_TOKEN"] == "***"
