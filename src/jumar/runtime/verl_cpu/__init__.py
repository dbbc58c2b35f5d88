"""A plugin that lets stock verl train on CPU. Every process that imports verl loads it, so it only registers names."""

from jumar.runtime.verl_cpu import platform  # noqa: F401  (first: the imports below ask for the platform)

# isort: split
from verl.workers.rollout.base import _ROLLOUT_REGISTRY  # verl has no public way to add a rollout adapter
from verl.workers.rollout.replica import RolloutReplicaRegistry


def _replica_class() -> type:
    from jumar.runtime.verl_cpu.rollout import TransformersReplica

    return TransformersReplica


RolloutReplicaRegistry.register("transformers", _replica_class)
_ROLLOUT_REGISTRY["transformers", "async"] = "jumar.runtime.verl_cpu.rollout.TransformersAdapter"
