"""What vllm-ascend refuses. Most of it concerns environment variables."""

from collections.abc import Iterator

from jumar.preflight.engine import Engine
from jumar.preflight.finding import Finding, error, warning
from jumar.preflight.rules.inference import known_engine
from jumar.preflight.rules.registry import rule
from jumar.preflight.run import ROLLOUT, Moot, Run


def _vllm_ascend(run: Run) -> Engine:
    if run.stack.accelerator != "npu":
        raise Moot
    return known_engine(run, "vllm")


def _sleeps(engine: Engine) -> bool:
    return bool(engine.get("sleep", True))


@rule("train")
def expandable_segments(run: Run) -> Iterator[Finding]:
    name = "PYTORCH_NPU_ALLOC_CONF"
    if _sleeps(_vllm_ascend(run)) and "expandable_segments:True" in run.variables.get(name, ""):
        yield error(
            [name],
            "The rollout's sleep mode cannot work with expandable segments.",
            "Remove it; it is for serving only.",
        )


@rule("train")
def weight_layout(run: Run) -> Iterator[Finding]:
    name, engine = "VLLM_ASCEND_ENABLE_NZ", _vllm_ascend(run)
    wakes = _sleeps(engine) and run.get(f"{ROLLOUT}.free_cache_engine")
    if wakes and run.variables.get(name, "0") != "0":
        yield error(
            [name], "Weights in the NZ layout cannot be updated, and vllm-ascend refuses to wake up.", "Set it to 0."
        )
    elif wakes and name not in run.variables and run.verl < (0, 7, 1):
        yield warning(
            [name],
            "vllm-ascend refuses to wake up unless this is 0, and verl sets it only from 0.7.1 on.",
            "Set it to 0.",
        )


@rule("train", "serve")
def graph_mode(run: Run) -> Iterator[Finding]:
    name, engine = "ASCEND_LAUNCH_BLOCKING", _vllm_ascend(run)
    section = (
        "serve.arguments.compilation-config"
        if run.stage == "serve"
        else f"{ROLLOUT}.engine_kwargs.vllm.compilation_config"
    )
    if (
        engine.get("eager")
        or run.get(f"{section}.cudagraph_mode") == "NONE"
        or (run.release_of("vllm") or (1,)) < (0, 11)
    ):
        return
    if run.variables.get(name) == "1":
        yield error(
            [name, engine.key("eager")],
            "Graph mode cannot run with blocking launches.",
            "Remove the variable, or run eagerly.",
        )


@rule("train", "serve")
def flash_comm(run: Run) -> Iterator[Finding]:
    engine = _vllm_ascend(run)
    for name in ("VLLM_ASCEND_ENABLE_FLASHCOMM1", "VLLM_ASCEND_ENABLE_FLASHCOMM"):
        if run.variables.get(name, "0") == "0":
            continue
        if engine.tensor == 1:
            yield error([name, engine.key("tensor")], "FlashComm needs tensor parallelism.")
        elif run.shape.experts and not engine.expert_parallel:
            yield error([name, engine.key("expert")], "For a model with experts, FlashComm needs expert parallelism.")
