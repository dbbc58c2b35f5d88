"""The rules, by topic. A rule is a function that yields findings; its name, with dashes, is the one to waive."""

from jumar.preflight.rules import ascend, batches, inference, memory, settings, training
from jumar.preflight.rules.registry import RULES

__all__ = ["RULES", "ascend", "batches", "inference", "memory", "settings", "training"]
