"""What only a run could tell is named by its line, and never guessed."""

from pathlib import Path

import pytest

from jumar.errors import JumarError


def attention(imported):
    return "\n".join(str(note) for note in imported.notes if note.needs_attention)


def test_nothing_is_run_or_written(scripts):
    scripts.imported(
        "touch a; echo x > b; rm run.sh; c=$(touch c); cat <(touch d); bash -c 'touch e'; VERL x=`touch f`"
    )
    assert [path.name for path in Path().iterdir()] == ["run.sh"]


def test_a_command_s_output_is_left_out_until_it_is_given(scripts):
    script = """
        GPUS=$(nvidia-smi --list-gpus | wc -l)
        VERL data.seed=1 trainer.n_gpus_per_node=$GPUS \\
          data.train_batch_size=4 data.train_batch_size=$((GPUS * 8))
        """
    imported = scripts.imported(script)
    assert "  devices_per_node:\n" in imported.recipe
    assert "data.train_batch_size:" not in imported.recipe
    assert "run.sh:3  `data.train_batch_size` is left out: the output of `nvidia-smi`" in attention(imported)
    assert "(run.sh:1). Fill it in, or import again with `-e GPUS=VALUE`" in attention(imported)
    assert "data.train_batch_size: 32" in scripts.imported(script, variables={"GPUS": "4"}).recipe


def test_the_callers_environment_is_not_read(scripts, monkeypatch):
    monkeypatch.setenv("SEED", "5")
    imported = scripts.imported("VERL data.seed=$SEED data.max_prompt_length=${SEED:-7} $EXTRA")
    assert imported.overrides == ["data.seed=", "data.max_prompt_length=7"]
    assert "`data.seed` is left out: $SEED is not set" in attention(imported)
    assert "SEED, EXTRA" in imported.recipe


def test_an_undecided_condition_blames_the_variable_behind_it(scripts):
    script = """
        KIND=$(hostname)
        ARGS=(data.seed=1); lr=1; same=2
        if [ "$KIND" = big ]; then ARGS+=(data.shuffle=false); lr=2; same=2; fi
        [ -d /data ] || { same=3; exit 1; }
        VERL "${ARGS[@]}" data.max_prompt_length=$lr data.max_response_length=$same
        """
    imported = scripts.imported(script)
    unknown = "<unknown at line 3>"
    assert imported.overrides == [
        "data.seed=1",
        unknown,
        f"data.max_prompt_length={unknown}",
        "data.max_response_length=2",
    ]
    assert attention(imported).count("`-e KIND=VALUE`") == 2
    assert "data.shuffle=false" in scripts.imported(script, variables={"KIND": "big"}).overrides


@pytest.mark.parametrize(("stack", "device"), [(None, "npu"), ("cuda", "gpu")])
def test_a_probe_for_the_device_is_answered_from_the_stack(scripts, stack, device):
    script = "D=${D:-$(python -c 'import torch_npu' 2>/dev/null && echo npu || echo gpu)}\nVERL +d=$D"
    imported = scripts.imported(script, stack=stack)
    assert imported.overrides == [f"+d={device}"]
    assert "run.sh:1  This looks for the device" in attention(imported)


def test_a_head_node_s_launcher_leads_to_the_training_script(scripts):
    scripts.write("LR=1e-5", "jobs/env.sh")
    scripts.write('. "$(dirname "$0")/env.sh"\nVERL +lr=$LR +n=$NODES +own=${LOCAL:-no} "$@"', "jobs/train.sh")
    imported = scripts.imported("""
        pkill -9 python; source /usr/local/Ascend/ascend-toolkit/set_env.sh
        export NODES=2; LOCAL=yes
        if [ "$(hostname -i)" = 10.0.0.1 ]; then
          while true; do
            if [ "$(ray status | grep -c node_)" -eq $NODES ]; then bash jobs/train.sh +x=1; break; fi
            sleep 5
          done
        else
          until ray start --address=10.0.0.1:6379; do sleep 5; done
        fi
        """)
    assert imported.overrides == ["+lr=1e-5", "+n=2", "+own=no", "+x=1"]
    assert "cannot be read" not in attention(imported)


def test_missing_files_and_cut_commands_are_named(scripts):
    said = attention(scripts.imported("source common.sh\nVERL data.seed=1 \\\n  # off \\\n  data.shuffle=false"))
    assert "run.sh:1  `common.sh` cannot be read" in said
    assert "run.sh:4  `data.shuffle` and what follows never reach verl" in said


def test_several_launches(scripts):
    script = "for seed in 1 2 3; do VERL data.seed=$seed; done"
    assert "launch 1 of 3" in attention(scripts.imported(script))
    assert scripts.imported(script, launch=3).overrides == ["data.seed=3"]


def test_another_trainer_is_refused_unless_asked_for(scripts):
    script = "\npython3 -m recipe.dapo.main_dapo data.gen_batch_size=8 trainer.nnodes=2 algorithm.filter_groups.x=1"
    with pytest.raises(JumarError, match=r"run.sh:1\n  The script starts `recipe.dapo.main_dapo`"):
        scripts.imported(script)
    said = attention(scripts.imported(script, as_main_ppo=True))
    assert "own code and defaults are not in this recipe" in said
    assert "`algorithm.filter_groups.x`: Unknown key" in said


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo VERL a=1; pgrep -f verl.trainer.main_ppo", "No command in it starts"),
        ('[ -n "$MODE" ] ||\n  exit 1\nVERL', r"(?s)run.sh:2\n  The script ends here.*MODE"),
        ('x=1\ny="open\nVERL', "run.sh:2\n  This cannot be read as bash"),
        ("x=1\nif true; then\n  VERL", r"run.sh:2\n  This cannot be read as bash"),
        ("VERL a=${oc.env:X}", r"run.sh:1\n  Bash cannot read this"),
        ("a\0b", "not UTF-8 text"),
        ("#" * 300_000, "larger than the limit"),
        ("x=a; while :; do x=$x$x; done", "more than the limit"),
        ("a=(1); while :; do a+=(${a[@]}); done", "more than the limit"),
        ("echo {1..999999999999}", "more than the limit"),
        ("echo $(seq 99999999999)", "more than the limit"),
        ("f() { f; }; f", "nested more than"),
        ("source run.sh", "nested more than"),
        ("x=x; echo $((x))", "nested more than"),
        ("echo " + "$(" * 5000, "nested more than"),
        ("echo " + "${x:-" * 5000, "nested more than"),
        ("echo " + "$((" * 5000, "nested more than"),
        ("{ " * 5000 + ":; " + "} " * 5000, "nested more than"),
        ("VERL +k{1..1001}=1", "limit of 1,000 arguments"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_refusals(scripts, script, message):
    with pytest.raises(JumarError, match=message):
        scripts.imported(script)


def test_options_without_effect_are_named(scripts):
    said = attention(scripts.imported("VERL +n=${NODES:-1}", "NODES=2", "data.seed=1", variables={"NDOES": "2"}))
    assert "never reads $NDOES" in said
    assert "For a variable, write `-e NODES=...`" in said
    assert "so `data.seed` has no effect" in said


def test_variables_that_a_program_would_name_are_missed_aloud(scripts):
    said = attention(
        scripts.imported('eval "$(conda shell.bash hook)"\neval "$(./settings)"\nexport $(xargs <f)\nVERL')
    )
    assert [line[:8] for line in said.splitlines() if "Whatever this sets" in line] == ["run.sh:2", "run.sh:3"]


def test_files_are_also_found_from_the_folders_around_the_script(scripts):
    scripts.write("A=1", "verl/tools/common.sh")
    path = scripts.write("source tools/common.sh; [ -f local.sh ] && . local.sh; VERL a=$A", "verl/examples/run.sh")
    assert scripts.followed(path) == ["a=1"]


def test_a_batch_script_gets_no_default_for_what_slurm_sets(scripts):
    script = "#!/bin/bash\n#SBATCH --nodes=4\nVERL trainer.nnodes=${SLURM_NNODES:-1}"
    assert "`-e SLURM_NNODES=VALUE`" in attention(scripts.imported(script))
    assert "nodes: 4" in scripts.imported(script, variables={"SLURM_NNODES": "4"}).recipe


@pytest.mark.parametrize(
    "lines",
    [
        "add() { local -n list=$1; list=(b); }; x=(a); add x",
        "x=1; [[ a == @(a|b) ]] && x=2",
        "x=1; while getopts vn: o -vn 2; do x=$OPTARG; done",
        "x=(*.parquet)",
        "x=$((1 / 0))",
        "x=$RANDOM",
        "x=1; read x",
        "f() { x=1; }; [ -d /a ] && f() { x=2; }; f",
    ],
)
def test_what_is_not_followed_is_unknown(scripts, lines):
    [argument] = scripts.imported(f'{lines}\nVERL "+x=${{x[*]}}"').overrides
    assert argument.endswith("<unknown at line 1>")


def test_a_long_traced_block_into_a_log_is_within_the_limits(scripts):
    assert scripts.followed(scripts.write("set -x; {\n" + ":\n" * 6000 + "VERL a=1; } 2>&1 | tee log")) == ["a=1"]
