"""The look-ups that vllm-ascend makes as it builds a model, tried on the plan before anything is written.

A key that it does not find, or layers that it fuses and finds of different kinds, end the server with a bare KeyError
or ValueError, after hours of conversion. Experts after the first it does not look at, and would load as garbage.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from packaging.version import Version

from jumar.errors import fault, raise_all
from jumar.progress import log
from jumar.quant.checkpoint import CONFIG, DESCRIPTION
from jumar.quant.formats import FLOAT, STATIC
from jumar.quant.plan import Plan

_MLP = ("gate_proj", "up_proj", "down_proj")
_EXPERT_COUNTS = ("n_routed_experts", "num_experts", "num_routed_experts", "num_local_experts")
_SHARED_COUNTS = ("n_shared_experts", "num_shared_experts")
# Each with the release from which it holds.
_FUSED = {
    ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"): (0, 0),
    ("mlp.gate_proj", "mlp.up_proj"): (0, 0),
    ("mlp.shared_experts.gate_proj", "mlp.shared_experts.up_proj"): (0, 0),
    ("self_attn.q_a_proj", "self_attn.kv_a_proj_with_mqa"): (0, 11),
}
_ONLY_FLOAT = {
    "eh_proj": (0, 0),
    "mlp.gate": (0, 0),
    "self_attn.indexer.weights_proj": (0, 0),
    "self_attn.kv_b_proj": (0, 11),
    "self_attn.indexer.wk": (0, 23),
}
_EMBEDDINGS_LOOKED_UP = (0, 11)
_NO_STATIC_EXPERTS = (0, 11)
_COMPRESSED_TENSORS, _COMPRESSED_EXPERTS = (0, 12), (0, 14)
_FAMILY_SINCE = {"deepseek_v32": (0, 11), "glm_moe_dsa": (0, 15)}


class Problem(NamedTuple):
    key: str
    cause: str
    absent: bool = False


def check_lookups(plan: Plan, release: Version | None) -> None:
    """Without a release, the rules of the newest apply, and a layer that the source itself lacks is only a warning."""
    config = plan.documents[CONFIG]
    description = plan.documents.get(DESCRIPTION) or _as_described(plan)
    version = (release.major, release.minor) if release else (9, 0)
    loader = f"vllm-ascend {release}" if release else "vllm-ascend"
    layers, depth = _by_layer(description), config.get("num_hidden_layers")
    problems, doubts = list(_whole_model(plan, description, version)), list[Problem]()
    for number, modules in layers.items():
        for problem in _layer(modules, config, version):
            named = problem._replace(key=f"model.layers.{number}.{problem.key}")
            # Only speculative decoding builds the prediction layer.
            (doubts if isinstance(depth, int) and number >= depth else problems).append(named)
    if not release:
        doubts += [problem for problem in problems if problem.absent]
        problems = [problem for problem in problems if not problem.absent]
    raise_all(fault(f"{plan.source.folder}  {key}", f"{loader} {cause}") for key, cause in _summed_up(problems))
    for key, cause in _summed_up(doubts):
        log.warning("Warning: %s: %s %s", key, loader, cause)


def _summed_up(problems: list[Problem]) -> Iterator[tuple[str, str]]:
    keys: dict[str, list[str]] = {}
    for problem in problems:
        keys.setdefault(problem.cause, []).append(problem.key)
    for cause, (first, *others) in keys.items():
        yield first, f"{cause} The same goes for {len(others)} more." if others else cause


def _as_described(plan: Plan) -> dict[str, str]:
    names = [step.name for shard in plan.shards for step in shard.steps]
    return dict.fromkeys([*names, "lm_head.weight"], FLOAT) | plan.kinds


def _by_layer(description: dict[str, Any]) -> dict[int, dict[str, str]]:
    layers: dict[str, dict[str, str]] = {}
    for name, kind in description.items():
        if name.endswith(".weight") and name.startswith("model.layers."):
            number, _, module = name[len("model.layers.") : -len(".weight")].partition(".")
            layers.setdefault(number, {})[module] = kind
    return {int(number): modules for number, modules in layers.items() if number.isdecimal() and len(number) < 10}


def _whole_model(plan: Plan, description: dict[str, Any], version: tuple[int, int]) -> Iterator[Problem]:
    model_type = plan.source.config.get("model_type")
    if version < (since := _FAMILY_SINCE.get(str(model_type), version)):
        yield Problem("model_type", f"cannot load a quantized `{model_type}`; {_dotted(since)} can.")
    if DESCRIPTION not in plan.documents:
        since = _COMPRESSED_EXPERTS if any(".experts." in name for name in plan.kinds) else _COMPRESSED_TENSORS
        if version < since:
            yield Problem("format", f"cannot load this model as compressed-tensors; {_dotted(since)} can.")
    for name in ("model.embed_tokens.weight", "lm_head.weight"):
        if name not in description and version >= _EMBEDDINGS_LOOKED_UP:
            yield _absent(name.removesuffix(".weight"))
        elif description.get(name, FLOAT) != FLOAT:
            yield Problem(name, "loads this only in floating point.")


def _layer(modules: dict[str, str], config: dict[str, Any], version: tuple[int, int]) -> Iterator[Problem]:
    yield from (_absent(name) for name in _built(modules, config) if name not in modules)
    for name, since in _ONLY_FLOAT.items():
        if version >= since and modules.get(name, FLOAT) != FLOAT:
            yield Problem(name, "loads this only in floating point.")
    experts = [name for name in modules if name.startswith("mlp.experts.")]
    for group in [experts, *(group for group, since in _FUSED.items() if version >= since)]:
        kinds = {modules[name]: name for name in group if name in modules}
        if len(kinds) > 1:
            (kind, name), (other_kind, other), *_ = kinds.items()
            yield Problem(name, f"fuses this layer, which is {kind}, with {other}, which is {other_kind}.")
    if experts and modules[experts[0]] == STATIC and version >= _NO_STATIC_EXPERTS:
        yield Problem("mlp.experts", "has no static W8A8 for experts.")


def _built(modules: dict[str, str], config: dict[str, Any]) -> Iterator[str]:
    """The modules that vLLM builds for a layer of this kind."""
    if "self_attn.kv_a_proj_with_mqa" in modules or "self_attn.kv_b_proj" in modules:
        query = ["q_proj"] if "self_attn.q_proj" in modules else ["q_a_proj", "q_b_proj"]
        attention = [*query, "kv_a_proj_with_mqa", "kv_b_proj", "o_proj"]
    else:
        attention = ["qkv_proj", "o_proj"] if "self_attn.qkv_proj" in modules else [f"{x}_proj" for x in "qkvo"]
    indexer = [f"indexer.{name}" for name in ("wq_b", "wk", "weights_proj")]
    attention += indexer if any(f"self_attn.{name}" in modules for name in indexer) else []
    yield from (f"self_attn.{name}" for name in attention)
    if "mlp.gate" not in modules and not any(name.startswith("mlp.experts.") for name in modules):
        yield from (
            f"mlp.{name}" for name in (["gate_up_proj", "down_proj"] if "mlp.gate_up_proj" in modules else _MLP)
        )
        return
    yield "mlp.gate"
    count = next((config[key] for key in _EXPERT_COUNTS if isinstance(config.get(key), int)), 1)
    yield from (f"mlp.experts.{expert}.{name}" for expert in range(min(count, len(modules) + 1)) for name in _MLP)
    if any(map(config.get, _SHARED_COUNTS)):
        yield from (f"mlp.shared_experts.{name}" for name in _MLP)


def _absent(module: str) -> Problem:
    return Problem(module, "needs this layer, and the model has no weight for it.", absent=True)


def _dotted(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))
