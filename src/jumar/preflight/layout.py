"""How the model in training is spread over the devices."""

import re
from dataclasses import dataclass
from typing import Any

from jumar.preflight.run import ACTOR, REF, BadValue, Moot, Run, Unjudged, once

SIZES = {
    "tensor": "tensor_model_parallel_size",
    "pipeline": "pipeline_model_parallel_size",
    "virtual": "virtual_pipeline_model_parallel_size",
    "context": "context_parallel_size",
    "expert": "expert_model_parallel_size",
    "expert_tensor": "expert_tensor_parallel_size",
}
SPLITS = {
    "first": "num_layers_in_first_pipeline_stage",
    "last": "num_layers_in_last_pipeline_stage",
    "embedding": "account_for_embedding_in_pipeline_split",
    "loss": "account_for_loss_in_pipeline_split",
    "explicit": "pipeline_model_parallel_layout",
}
_ULYSSES = "ulysses_sequence_parallel_size"
_MAX_LAYOUT_LENGTH = 100_000


class Uneven(Exception):
    """The layers do not fill the pipeline's stages."""

    def __init__(self, cause: str, *sizes: str) -> None:
        self.cause, self.sizes = cause, sizes


@dataclass(frozen=True)
class Layout:
    section: str
    """The engine's settings, such as `actor_rollout_ref.actor.megatron`."""
    devices: int
    context: int
    """Over how many devices a sequence is spread: Megatron's context or FSDP's Ulysses parallelism."""
    context_key: str
    tensor: int = 1
    pipeline: int = 1
    virtual: int | None = None
    expert: int = 1
    expert_tensor: int = 1

    @property
    def megatron(self) -> bool:
        return not self.section.endswith("fsdp_config")

    @property
    def model_parallel(self) -> int:
        return self.tensor * self.pipeline * self.context

    @property
    def data(self) -> int:
        if self.devices % self.model_parallel:
            raise Moot
        return self.devices // self.model_parallel

    def key(self, name: str) -> str:
        """The setting behind one of the sizes, or else one of Megatron's own."""
        if name == "context":
            return self.context_key
        if name in SIZES:
            return f"{self.section}.{SIZES[name]}"
        return f"{self.section}.override_transformer_config.{SPLITS.get(name, name)}"

    def option(self, run: Run, name: str, default: Any = None) -> Any:
        """One of Megatron's own settings. MindSpeed-LLM takes them in a second place as well."""
        return run.get(f"{self.section}.mcore_kwargs.{SPLITS.get(name, name)}", run.get(self.key(name), default))


@once
def layout_of(run: Run, role: str = ACTOR) -> Layout:
    strategy = str(run.get(f"{ACTOR}.strategy"))
    if strategy.startswith("fsdp") and f"{ACTOR}.fsdp_config" in run.values:
        # The actor's own key wins, and the older workers read no other, not even for the reference.
        own = f"{ACTOR if run.legacy_workers else role}.{_ULYSSES}"
        key = own if run.legacy_workers or run.count(own, 1) > 1 else f"{role}.fsdp_config.{_ULYSSES}"
        return Layout(f"{role}.fsdp_config", run.devices, run.count(key, 1), key)
    engine = next((name for name in ("megatron", "mindspeed") if f"{ACTOR}.{name}._target_" in run.values), None)
    if not engine or run.get(f"{ACTOR}.{engine}.strategy") == "mindspeed_fsdp":
        if strategy.startswith(("fsdp", "megatron")):
            raise Moot
        raise Unjudged(f"the `{strategy}` engine's layout is not modelled")
    if role == REF:  # both live in one process, and share the groups that are made first
        return layout_of(run)
    section = f"{role}.{engine}"
    keys = {name: f"{section}.{key}" for name, key in SIZES.items()}
    tensor = run.count(keys["tensor"])
    return Layout(
        section,
        run.devices,
        run.count(keys["context"]),
        keys["context"],
        tensor,
        run.count(keys["pipeline"]),
        run.optional(keys["virtual"]),
        run.count(keys["expert"]),
        run.count(keys["expert_tensor"], tensor),
    )


def megatron_layout(run: Run) -> Layout:
    if not (layout := layout_of(run)).megatron:
        raise Moot
    return layout


def stage_layers(run: Run) -> list[int]:
    """How many layers each pipeline stage holds, as Megatron works it out."""
    layout = layout_of(run)
    if not layout.megatron:
        return [run.shape.layers]
    if layout.pipeline > layout.devices:
        raise Moot
    if layout.option(run, "num_layer_list") or layout.option(run, "noop_layers"):
        raise Unjudged("MindSpeed's own pipeline splits are not modelled")
    layers = _count(run, layout, "num_layers") or run.shape.layers
    ends = {end: count for end in ("first", "last") if (count := _count(run, layout, end))}
    extras = [name for name in ("embedding", "loss") if layout.option(run, name)]
    explicit = ["explicit"] if layout.option(run, "explicit") is not None else []
    if sum(map(bool, (ends, extras, explicit))) > 1:
        raise Uneven("These ways of splitting the layers exclude each other.", *ends, *extras, *explicit)
    if explicit:
        return _explicit_stages(layout, layers, layout.option(run, "explicit"))
    if layout.pipeline == 1 and len(ends) == 2 and ends["last"] == layers:  # the one stage counts as the last
        return [layers]
    middle, rest = layout.pipeline - len(ends), layers + len(extras) - sum(ends.values())
    total = " ".join([str(layers), *(f"- {count}" for count in ends.values()), *("+ 1" for _ in extras)])
    total += f" = {rest}" if ends or extras else ""
    names = (*reversed(ends), "pipeline", *extras)
    if middle == 0 == rest and run.megatron < (0, 13):
        raise Uneven("Megatron 0.12 divides by zero when every stage has its own size; set only one.", *names)
    if (
        middle < 0
        or rest < 0
        or (rest % middle if middle else rest)
        or (middle and not rest and run.megatron >= (0, 16))
    ):
        raise Uneven(f"{total} layers do not divide into {max(middle, 0)}{' middle' * bool(ends)} stages.", *names)
    stages = [rest // middle for _ in range(middle)]
    stages = [*(ends[end] for end in ends if end == "first"), *stages, *(ends[end] for end in ends if end == "last")]
    if layout.virtual and (odd := next((count for count in stages if count % layout.virtual), None)):
        raise Uneven(f"A stage's {odd} layers do not divide into {layout.virtual} virtual stages.", "virtual", *names)
    stages[0] -= "embedding" in extras
    stages[-1] -= "loss" in extras
    return stages


def _count(run: Run, layout: Layout, name: str) -> int | None:
    if (value := layout.option(run, name)) is not None and (type(value) is not int or not 0 < value < 1 << 20):
        raise BadValue(layout.key(name), "a whole number above 0", value)
    count: int | None = value
    return count


def _explicit_stages(layout: Layout, layers: int, written: Any) -> list[int]:
    """A text such as `Et*3|(tt|)*29,m|L`, or a list of lists of `embedding`, `decoder`, `mtp` and `loss`."""
    if isinstance(written, list) and all(isinstance(part, list) for part in written):
        counts = [part.count("decoder") for part in written]
    else:
        text = str(written).replace(",", "")
        for pattern in (r"\(([^()]+)\)\*(\d{1,9})", r"(.)\*(\d{1,9})"):
            if sum(len(part) * int(times) for part, times in re.findall(pattern, text)) > _MAX_LAYOUT_LENGTH:
                raise Uneven(f"The layout has more than {_MAX_LAYOUT_LENGTH:,} parts.", "explicit")
            text = re.sub(pattern, lambda found: found[1] * int(found[2]), text)
        if not re.fullmatch(r"E[tm|]*L", text):
            raise Uneven("A layout starts with `E`, ends with `L`, and has only `t`, `m` and `|` between.", "explicit")
        counts = [part.count("t") for part in text.split("|")]
    if sum(counts) != layers:
        raise Uneven(f"The layout holds {sum(counts)} layers, and the model has {layers}.", "explicit")
    if len(counts) % layout.pipeline or layout.virtual not in (None, len(counts) // layout.pipeline):
        virtual = f" x {layout.virtual} virtual stages" if layout.virtual else ""
        cause = f"The layout's {len(counts)} parts do not fill {layout.pipeline} stages{virtual}."
        raise Uneven(cause, "explicit", "pipeline", "virtual")
    return [sum(counts[stage :: layout.pipeline]) for stage in range(layout.pipeline)]


def even_ends(layers: int, stages: int) -> dict[str, int] | None:
    """The first and last stage's layers that leave the rest even, with the fullest stage as small as it can be."""
    if layers < stages:
        return None
    if layers % stages == 0:
        return {}
    if stages == 2:
        return {"last": layers // 2}
    options = []
    for each in range(max(1, layers // stages - 1), layers // (stages - 2) + 1):
        if (ends := layers - each * (stages - 2)) >= 2:
            # The last stage also holds the logits, so it gets the smaller half.
            options.append((max(each, ends - ends // 2), ends, {"first": ends - ends // 2, "last": ends // 2}))
    return min(options, key=lambda option: option[:2])[2]
