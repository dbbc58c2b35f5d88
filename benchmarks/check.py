"""Time `jumar check` and `jumar plan`, and hold their verdicts and estimates against real runs and published figures.

Usage: python benchmarks/check.py speed [--python STACK_PYTHON]
       python benchmarks/check.py runs --python STACK_PYTHON --model SMOLLM2_FOLDER [--work FOLDER] [CASE...]
       python benchmarks/check.py published

STACK_PYTHON is the interpreter of the `cpu` stack, `results/smoke/env/venv/bin/python`.
"""

import argparse
import contextlib
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from figures import figure

from jumar.config.project import Project
from jumar.config.setup import load_setup
from jumar.preflight.bare import Command, check_command
from jumar.preflight.devices import GIB, device_named
from jumar.preflight.memory import training_memory
from jumar.preflight.model import known_models
from jumar.preflight.recipe import examine

ROOT = Path(__file__).parents[1]
PROGRAMS = Path(sys.executable).parent
ACTOR, ROLLOUT = "actor_rollout_ref.actor", "actor_rollout_ref.rollout"
VALIDATE = """
import sys, verl.trainer.main_ppo as main
from hydra import compose, initialize_config_dir
with initialize_config_dir(main.__file__.removesuffix("main_ppo.py") + "config", version_base=None):
    main.validate_config(compose("ppo_trainer", sys.argv[1:]), False, False)
"""
SHRINK = """
import sys, transformers as t
sizes = dict(num_hidden_layers=1, hidden_size=36, head_dim=4, intermediate_size=32)
config = t.AutoConfig.from_pretrained(sys.argv[1], **sizes)
t.AutoModelForCausalLM.from_config(config).save_pretrained(sys.argv[2])
t.AutoTokenizer.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])
"""
FULL_LENGTH = {
    "data.max_prompt_length": 32,
    "data.max_response_length": 128,
    "data.train_batch_size": 8,
    f"{ROLLOUT}.n": 2,
    f"{ROLLOUT}.ignore_eos": True,
    f"{ROLLOUT}.log_prob_micro_batch_size_per_gpu": 4,
    f"{ACTOR}.ppo_mini_batch_size": 4,
    f"{ACTOR}.ppo_micro_batch_size_per_gpu": 4,
    f"+{ACTOR}.fsdp_config.mixed_precision.param_dtype": "fp32",
}
# Each with its model, its devices and its overrides on top of `smoke`. verl's own validation accepts them all.
CASES = {
    "padded": ("tiny", 1, {"data.train_batch_size": 6, f"{ACTOR}.ppo_mini_batch_size": 4}),
    "micro-batch": ("tiny", 1, {f"{ACTOR}.ppo_micro_batch_size_per_gpu": 5}),
    "token-budget": ("tiny", 1, {f"{ACTOR}.use_dynamic_bsz": True, f"{ACTOR}.ppo_max_token_len_per_gpu": 32}),
    "mini-batch-ranks": (
        "tiny",
        2,
        {f"{ROLLOUT}.n": 3, f"{ACTOR}.ppo_mini_batch_size": 1, f"{ACTOR}.use_dynamic_bsz": True},
    ),
    "memory": ("smol", 1, FULL_LENGTH),
    "memory-recomputed": ("smol", 1, FULL_LENGTH | {"actor_rollout_ref.model.enable_gradient_checkpointing": True}),
}
# verl's docs/perf/dpsk.md, with the settings of examples/grpo_trainer/run_deepseek671b_math_megatron_96gb.sh.
PUBLISHED = {"device": 66, "host": 1500}
DEEPSEEK_ON_H20 = f"""
    --config-name=ppo_megatron_trainer algorithm.adv_estimator=grpo data.train_batch_size=96
    data.max_prompt_length=2048 data.max_response_length=9632 actor_rollout_ref.model.use_fused_kernels=True
    {ACTOR}.ppo_mini_batch_size=32 {ACTOR}.use_dynamic_bsz=True {ACTOR}.ppo_max_token_len_per_gpu=11680
    {ACTOR}.use_kl_loss=True {ACTOR}.megatron.param_offload=True {ACTOR}.megatron.optimizer_offload=True
    +{ACTOR}.optim.override_optimizer_config={{optimizer_cpu_offload:true,optimizer_offload_fraction:1}}
    {ACTOR}.megatron={{tensor_model_parallel_size:8,pipeline_model_parallel_size:12}}
    {ACTOR}.megatron={{expert_model_parallel_size:8,expert_tensor_parallel_size:1}}
    +{ACTOR}.megatron.override_transformer_config={{num_layers_in_last_pipeline_stage:6,recompute_granularity:full}}
    {ROLLOUT}={{name:vllm,n:8,tensor_model_parallel_size:32,gpu_memory_utilization:0.6,max_model_len:11680}}
"""


def model_folder(hub: str, folder: Path) -> Path:
    (folder / "config.json").write_text(json.dumps(known_models()[hub]))
    return folder


def timed(title: str, argv: list, repeats: int) -> float:
    wall, processor = [], []
    for _ in range(repeats):
        started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(argv, cwd=ROOT, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        wall.append(time.perf_counter() - started)
        processor.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    print(f"{title:44} {statistics.median(wall):6.2f} s wall  {statistics.median(processor):6.2f} s CPU")
    return statistics.median(wall)


def speed(python: Path | None, work: Path) -> None:
    jumar, glm = PROGRAMS / "jumar", model_folder("zai-org/GLM-5", work)
    overrides = ["algorithm.adv_estimator=grpo", f"{ACTOR}.use_dynamic_bsz=True", f"{ROLLOUT}.name=vllm"]
    timed("jumar check glm5", [jumar, "check", "glm5"], 7)
    ours = timed("jumar check, bare overrides", [jumar, "check", "--model", glm, "--", *overrides], 7)
    timed("jumar plan, GLM-5 on 512 devices", [jumar, "plan", "--model", glm, "--device=A3", "--nodes=32", "--json"], 7)
    if python:
        theirs = timed("verl: import, compose and validate_config", [python, "-c", VALIDATE, *overrides], 3)
        figure("verl's validation / jumar check", theirs / ours, "x", at_least=2)
    print(f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


def worker_peak(process: subprocess.Popen) -> int:
    """The high-water mark of the resident memory of verl's training worker, as the kernel kept it."""
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, OSError, TypeError):
            for child in psutil.Process(process.pid).children(recursive=True):
                if "WorkerDict" in " ".join(child.cmdline()):
                    peak = max(
                        peak, int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1])
                    )
        time.sleep(0.3)
    return peak << 10


def real_run(name: str, python: Path, model: Path, work: Path) -> None:
    """Train one step with the check's errors waived, and print what the check said beside what happened."""
    if not (work / "Snakefile").exists():
        for part in ("config", "envs", "patches", "profiles", "workflow"):
            shutil.copytree(ROOT / part, work / part)
        shutil.copy(ROOT / "Snakefile", work)
        (work / "config/sites/local.yaml").write_text(
            json.dumps({"environment": {"kind": "existing", "python": str(python)}})
        )
        subprocess.run([python, "-c", SHRINK, model, work / "tiny"], check=True, capture_output=True)
    size, devices, overrides = CASES[name]
    recipe = {"extend": "smoke", "model": {"hub": None, "path": str(work / "tiny" if size == "tiny" else model)}}
    recipe["train"] = {"devices_per_node": devices, "overrides": overrides | {"trainer.total_training_steps": 1}}
    file, project = work / "config/recipes/case.yaml", Project(work)
    file.write_text(json.dumps(recipe))
    verdict = examine(load_setup(project, "case", project.site("local")))
    errors = sorted({finding.rule for finding in verdict.findings if finding.level == "error"})
    file.write_text(json.dumps(recipe | {"waive": errors}))
    with (log := work / f"{name}.log").open("w") as output:
        process = subprocess.Popen([PROGRAMS / "snakemake", "train_case"], cwd=work, stdout=output, stderr=output)
        measured = worker_peak(process)
    raised = re.findall(r"\b(?:Assertion|ZeroDivision|Value|Runtime)Error\b.*", log.read_text())
    print(
        f"{name}: the check says {errors or 'pass'}; "
        f"the run {f'failed: {raised[-1:]}' if process.returncode else 'ended well'}"
    )
    if not process.returncode:
        # The rollout is a process of its own. The tiny model's run gives the size of the interpreter and its libraries.
        estimate = max(
            phase.total - phase.parts.get("engine weights", 0) for phase in training_memory(verdict.runs[0]).phases
        )
        if size == "tiny":
            (work / "baseline").write_text(str(measured - estimate))
        elif (work / "baseline").exists():
            measured -= float((work / "baseline").read_text())
            print(
                f"  estimated {estimate / GIB:.2f} GiB, measured {measured / GIB:.2f} GiB: "
                f"{estimate / measured - 1:+.0%}"
            )


def published(work: Path) -> None:
    model = model_folder("deepseek-ai/DeepSeek-V3", work)
    command = Command(DEEPSEEK_ON_H20.split(), model, "cuda", 12, 8, device_named("96GB"), "0.6.0")
    memory = training_memory(check_command(command).runs[0])
    # verl reports torch's own peak, which leaves out the driver's share.
    device = max(phase.total - phase.parts["driver"] for phase in memory.phases if phase.name == "update")
    for name, estimate in {"device": device, "host": sum(memory.host.values())}.items():
        print(
            f"DeepSeek-V3 on 96 H20, {name}: estimated {estimate / GIB:,.0f}, "
            f"published {PUBLISHED[name]:,} GiB: {estimate / GIB / PUBLISHED[name] - 1:+.0%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["speed", "runs", "published"])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--python", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--work", type=Path, help="a folder to keep the runs in")
    arguments = parser.parse_intermixed_args()
    python = arguments.python and arguments.python.absolute()
    with tempfile.TemporaryDirectory() as folder:
        (work := (arguments.work or Path(folder)).absolute()).mkdir(parents=True, exist_ok=True)
        if arguments.what == "speed":
            speed(python, work)
        elif arguments.what == "published":
            published(work)
        elif not python or not arguments.model:
            parser.error("`runs` needs --python and --model")
        else:
            for name in arguments.cases or CASES:
                real_run(name, python, arguments.model.resolve(), work)


if __name__ == "__main__":
    main()
