import pytest


def overrides(workspace, text):
    workspace.recipe(
        "mine", "extend: smoke\ntrain:\n  overrides:\n" + "".join(f"    {line}\n" for line in text.splitlines())
    )
    return workspace.plan("mine").setup.recipe.value.train.overrides


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("1e-6", 1e-6),
        ("1E+3", 1e3),
        ("10_000", 10000),
        ("'1e-6'", "1e-6"),
        ("007", "007"),
        ("no", "no"),
        ("True", True),
        ("null", None),
        ("[1, a]", [1, "a"]),
    ],
)
def test_values_get_the_type_that_people_mean(workspace, written, value):
    found = overrides(workspace, f"+x: {written}")["+x"]
    assert (found, type(found)) == (value, type(value))


def test_variables_keep_their_spelling(workspace):
    workspace.recipe("mine", "extend: smoke\ntrain:\n  variables: {A: 3.10, B: false, C: 010}\n")
    assert workspace.plan("mine").setup.recipe.value.train.variables == {"A": "3.10", "B": "false", "C": "010"}


def test_a_nested_override_replaces_the_inherited_dotted_one(workspace):
    found = overrides(workspace, "data:\n  ++seed: 7")
    assert (found["++data.seed"], "data.seed" in found, found["data.train_batch_size"]) == (7, False, 8)


def test_another_model_does_not_inherit_the_revision(workspace):
    workspace.recipe("mine", "extend: smoke\nmodel: {hub: other/model}\n")
    assert workspace.plan("mine").steps["model"].settings == {"hub": "other/model", "revision": "main"}


def test_false_drops_a_stage_and_quantizing_then_starts_from_the_download(workspace):
    workspace.recipe("mine", "extend: smoke\ntrain: false\n")
    steps = workspace.plan("mine").steps
    assert list(steps) == ["env", "model", "data", "quantize", "eval-base", "eval-w8a8", "serve", "report"]
    assert steps["quantize"].inputs["model"] is steps["model"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(workspace, encoding):
    before, path = workspace.keys("smoke"), workspace.root / "config/recipes/smoke.yaml"
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert workspace.keys("smoke") == before


def test_host_ranges_keep_their_zeros(workspace):
    workspace.write("config/sites/mine.yaml", "kind: ssh\nhosts: ['npu[08-10].lan', extra]\n")
    assert workspace.plan("smoke", "mine").setup.site.value.hosts == ["npu08.lan", "npu09.lan", "npu10.lan", "extra"]
