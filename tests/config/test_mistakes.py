import pytest

from jumar.errors import JumarError

CASES = {
    "misspelt section": ("trian:\n  nodes: 1", ":2  trian", "Did you mean `train`?"),
    "misspelt key": ("evaluate:\n  max_token: 5", ":3  evaluate.max_token", "Did you mean `max_tokens`?"),
    "wrong type": ("train:\n  nodes: many", ":3  train.nodes", "valid integer, not `many`"),
    "zero": ("train:\n  nodes: 0", ":3  train.nodes", "greater than 0"),
    "list for mapping": ("train:\n  overrides:\n    - a=1", ":3  train.overrides", "not a list"),
    "misspelt choice": ("data:\n  dataset: gsm8", ":3  data.dataset", "Did you mean `gsm8k`?"),
    "duplicate": ("train:\n  nodes: 1\n  nodes: 2", ":4  train.nodes", "already set at config/recipes/mine.yaml:3"),
    "duplicate in two spellings": (
        "train:\n  overrides:\n    data.seed: 1\n    data:\n      seed: 2",
        ":6  data.seed",
        "Duplicate",
    ),
    "misspelt verl key": (
        "train:\n  overrides:\n    actor_rollout_ref.actor.optim.lrr: 1e-6",
        ":4  actor_rollout_ref.actor.optim.lrr",
        "Did you mean `actor_rollout_ref.actor.optim.lr`?",
    ),
    "verl type": ("train:\n  overrides:\n    data.train_batch_size: big", ":4  data.train_batch_size", "a number"),
    "owned key": ("train:\n  overrides:\n    trainer.nnodes: 2", ":4  trainer.nnodes", "`train.nodes`"),
    "no checkpoints": (
        "train:\n  overrides:\n    trainer.save_freq: -1",
        ":4  trainer.save_freq",
        "needs a checkpoint",
    ),
    "owned option": ("serve:\n  arguments:\n    port: 80", ":4  serve.arguments.port", "free port"),
    "unknown stack": ("stack: cpuu", ":2  stack", "Did you mean `cpu`?"),
    "missing reward": (
        "reward:\n  file: config/rewards/arithmetc.py",
        ":3  reward.file",
        "Did you mean `arithmetic.py`?",
    ),
    "missing function": ("reward:\n  function: compute_scor", ":3  reward.function", "Did you mean `compute_score`?"),
    "missing data": ("data:\n  dataset: gsm8k\n  path: confg", ":4  data.path", "Did you mean `config`?"),
    "not a model": ("model:\n  path: envs", ":3  model.path", "lacks config.json"),
    "unknown run": ("train:\n  continue_from: nothing", ":3  train.continue_from", "no such run"),
    "tab": ("train:\n\tnodes: 1", ":3", "not valid YAML"),
    "two documents": ("---\nstack: cpu", ":3", "second document"),
    "deep": ("description: " + "[" * 40 + "]" * 40, ":2", "nested 32 deep"),
    "alias bomb": (
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
        ":1",
        "100,000 values",
    ),
    "alias of itself": ("train: &a\n  overrides: *a", ":3", "No anchor"),
}


@pytest.mark.parametrize(("text", "where", "advice"), CASES.values(), ids=CASES)
def test_a_mistake_is_named_with_its_line_and_fix(workspace, text, where, advice):
    workspace.recipe("mine", f"extend: smoke\n{text}\n")
    with pytest.raises(JumarError) as raised:
        workspace.plan("mine")
    assert str(raised.value).startswith(f"config/recipes/mine.yaml{where}")
    assert advice in str(raised.value)


def test_all_mistakes_show_at_once_each_in_the_file_that_has_it(workspace):
    workspace.recipe("parent", "extend: smoke\ntrain:\n  overrides:\n    data.sed: 1\n")
    workspace.recipe("child", "extend: parent\nreward:\n  file: gone.py\n")
    with pytest.raises(JumarError) as raised:
        workspace.plan("child")
    assert [line for line in str(raised.value).splitlines() if not line.startswith(" ")] == [
        "config/recipes/parent.yaml:4  data.sed",
        "config/recipes/child.yaml:3  reward.file",
    ]


def test_a_misspelt_required_key_is_one_mistake(workspace):
    workspace.edit("config/recipes/smoke.yaml", "stack:", "stak:")
    with pytest.raises(JumarError) as raised:
        workspace.plan("smoke")
    assert str(raised.value) == "config/recipes/smoke.yaml:2  stak\n  Unknown key.\n  Did you mean `stack`?"


def test_extending_in_a_circle_is_refused(workspace):
    workspace.recipe("a", "extend: b")
    workspace.recipe("b", "extend: a")
    with pytest.raises(JumarError, match="a -> b -> a"):
        workspace.plan("a")


def test_a_reward_file_that_is_not_python_is_named_by_line(workspace):
    workspace.write("config/rewards/arithmetic.py", "import re\ndef compute_score(:\n")
    with pytest.raises(JumarError, match=r"arithmetic\.py:2\n  This is not valid Python"):
        workspace.plan("smoke")


@pytest.mark.parametrize(
    ("hosts", "message"), [("[a, a]", "twice"), ("['n[9-1]']", "upwards"), ("['-oProxyCommand=x']", "not a host")]
)
def test_bad_hosts_are_refused(workspace, hosts, message):
    workspace.write("config/sites/mine.yaml", f"kind: ssh\nhosts: {hosts}\n")
    with pytest.raises(JumarError, match=f"(?s)mine.yaml:2  hosts.*{message}"):
        workspace.plan("smoke", "mine")


@pytest.mark.parametrize(
    "setting",
    [
        "reward: {kwargs: {judge: {api_key: hunter2hunter2}}}",
        "train: {overrides: {+trainer.wandb_api_key: hunter2hunter2}}",
        "serve: {arguments: {hf-token: hunter2hunter2}}",
        "sweep: {settings: {reward.kwargs.url: ['https://me:hunter2hunter2@judge.example']}}",
    ],
)
def test_a_secret_is_refused_as_a_setting_and_not_repeated(workspace, setting):
    workspace.recipe("mine", f"extend: smoke\n{setting}\n")
    with pytest.raises(JumarError, match=r"mine.yaml:2 .*\n  This looks like a secret") as raised:
        workspace.plan("mine")
    assert "hunter2" not in str(raised.value)


def test_what_only_sounds_like_a_secret_is_a_setting(workspace):
    kwargs = {
        "eos_token": "<|im_end|>",
        "stop_token": "ENDOFTEXT",
        "max_token": 4096,
        "prompt_key": "question",
        "api_key": "${oc.env:KEY}",
    }
    workspace.recipe("mine", f"extend: smoke\nreward: {{kwargs: {kwargs}}}\n")
    assert workspace.plan("mine").steps["train"].settings["reward"]["kwargs"] == kwargs
