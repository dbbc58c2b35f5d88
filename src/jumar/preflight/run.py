"""Everything that the rules judge: settings, model, stack and device."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from jumar.config.stack import Stack
from jumar.config.verl.release import Release, version_of
from jumar.config.verl.values import Values
from jumar.preflight.devices import Device
from jumar.preflight.finding import Stage
from jumar.preflight.shape import ModelShape

MODEL, ACTOR, REF, ROLLOUT = (f"actor_rollout_ref.{name}" for name in ("model", "actor", "ref", "rollout"))
NODES, PER_NODE = "trainer.nnodes", "trainer.n_gpus_per_node"
PROMPTS, MINI, SAMPLES = "data.train_batch_size", f"{ACTOR}.ppo_mini_batch_size", f"{ROLLOUT}.n"
MAX_PROMPT, MAX_RESPONSE = "data.max_prompt_length", "data.max_response_length"
MAX_COUNT = 1 << 40
LATEST = (999,)


class Unjudged(Exception):
    """The rule needs something that is not known."""


class Moot(Exception):
    """The rule does not apply, or builds on what another rule has already refused."""


class BadValue(Exception):
    def __init__(self, key: str, expected: str, value: object) -> None:
        self.key, self.cause = key, f"Expected {expected}, not `{'null' if value is None else str(value)[:80]}`."


@dataclass(frozen=True, eq=False)
class Run:
    values: Values
    stack: Stack
    stage: Stage = "train"
    release: Release | None = None
    model: ModelShape | None = None
    device: Device | None = None
    variables: dict[str, str] = field(default_factory=dict)
    w8a8: bool = False
    derived: dict[Any, Any] = field(default_factory=dict, init=False)

    def changed(self, changes: dict[str, Any]) -> "Run":
        return replace(self, values=self.values.changed(changes))

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def count(self, key: str, default: int | None = None) -> int:
        value = self.values.get(key, default)
        if type(value) not in (int, float) or not 0 < value < MAX_COUNT or value % 1:
            raise BadValue(key, "a whole number above 0", value)
        return int(value)

    def optional(self, key: str) -> int | None:
        return None if self.values.get(key) is None else self.count(key)

    def number(self, key: str, default: float) -> float:
        if type(value := self.values.get(key, default)) not in (int, float) or not abs(value) < MAX_COUNT:
            raise BadValue(key, "a number", value)
        return float(value)

    def release_of(self, package: str) -> tuple[int, ...] | None:
        pins = (pin.partition("==") for pin in self.stack.packages)
        return next((version_of(version) for name, _, version in pins if name == package), None)

    @property
    def shape(self) -> ModelShape:
        if not self.model:
            raise Unjudged("the model's dimensions are not known")
        return self.model

    @property
    def verl(self) -> tuple[int, ...]:
        return self.release.version if self.release else LATEST

    @property
    def megatron(self) -> tuple[int, ...]:
        return version_of(self.stack.megatron or "")

    @property
    def devices(self) -> int:
        return self.count(NODES) * self.count(PER_NODE)

    @cached_property
    def legacy_workers(self) -> bool:
        """verl up to 0.7 has workers of its own for FSDP and Megatron, which round where the later ones assert."""
        return bool(self.get("trainer.use_legacy_worker_impl", "disable") != "disable")

    @property
    def pads_batches(self) -> bool:
        """The V1 trainer fills a batch up to whole mini-batches."""
        return bool(self.get("trainer.use_v1"))

    @property
    def lora_rank(self) -> int:
        return int(max(self.number(f"{MODEL}.lora.rank", 0), self.number(f"{MODEL}.lora_rank", 0)))

    @property
    def needs_reference(self) -> bool:
        return bool(self.get("algorithm.use_kl_in_reward") or self.get(f"{ACTOR}.use_kl_loss"))

    @property
    def has_reference_model(self) -> bool:
        """With LoRA, the actor without its adapters is the reference."""
        return self.needs_reference and not (self.lora_rank > 0 or self.get(f"{MODEL}.lora_adapter_path"))

    @property
    def has_critic(self) -> bool:
        return bool(self.get("critic.enable", self.get("algorithm.adv_estimator") == "gae"))

    @property
    def sequence(self) -> int:
        return self.count(f"{ROLLOUT}.prompt_length") + self.count(f"{ROLLOUT}.response_length")


F = TypeVar("F", bound=Callable[..., Any])


def once(derive: F) -> F:
    """Keep what is worked out from a run for as long as the run lives."""

    @wraps(derive)
    def remembered(run: Run, *arguments: Any) -> Any:
        if (key := (derive, arguments)) not in run.derived:
            run.derived[key] = derive(run, *arguments)
        return run.derived[key]

    return cast(F, remembered)
