"""The passes of a training step over its batch, and how each is cut into micro-batches."""

from dataclasses import dataclass
from functools import cached_property

from jumar.preflight.engine import engine_of
from jumar.preflight.layout import Layout, layout_of
from jumar.preflight.run import ACTOR, MINI, PROMPTS, REF, ROLLOUT, SAMPLES, Run, once


@dataclass(frozen=True)
class Pass:
    run: Run
    role: str
    """The section with its settings: the actor's for the update, the rollout's for the actor's log-probabilities."""

    @property
    def is_update(self) -> bool:
        return self.role == ACTOR

    @property
    def micro_key(self) -> str:
        return f"{self.role}.{'ppo' if self.is_update else 'log_prob'}_micro_batch_size_per_gpu"

    @property
    def budget_key(self) -> str:
        return f"{self.role}.{'ppo' if self.is_update else 'log_prob'}_max_token_len_per_gpu"

    @property
    def dynamic_key(self) -> str:
        return f"{self.role}.{'' if self.is_update else 'log_prob_'}use_dynamic_bsz"

    @cached_property
    def dynamic(self) -> bool:
        return bool(self.run.get(self.dynamic_key))

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.run, REF if self.role == REF else ACTOR)

    @cached_property
    def sequences(self) -> int:
        """How many it takes at once, over all data-parallel ranks."""
        prompts, mini = self.run.count(PROMPTS), self.run.count(MINI)
        padded = -(-prompts // mini) * mini if self.run.pads_batches else prompts
        return (mini if self.is_update else padded) * self.run.count(SAMPLES)

    @cached_property
    def longest(self) -> int:
        """The older workers measure a sequence with its padding."""
        run = self.run
        return run.sequence if run.legacy_workers else min(run.sequence, engine_of(run).length or run.sequence)


@once
def passes_of(run: Run) -> list[Pass]:
    roles = [ACTOR]
    roles += [ROLLOUT] * (not run.get("algorithm.rollout_correction.bypass_mode"))
    return [Pass(run, role) for role in roles + [REF] * run.has_reference_model]
