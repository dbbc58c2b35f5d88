"""Compare an exported model with the one that training started from: names, shapes and types."""

from collections import Counter
from typing import Any

from jumar.errors import fault, raise_all
from jumar.quant.checkpoint import Checkpoint
from jumar.quant.plan import split_experts
from jumar.runtime.shards.order import Step

_FLOATS = ("BF16", "F16", "F32")
_MOST_SHOWN = 5


def prove(exported: Checkpoint, source: Checkpoint) -> dict[str, Any]:
    """Returns the differences that are no fault, for the manifest."""
    found, wanted = _by_name(exported), _by_name(source)
    mtp = {name for name, step in wanted.items() if step.source in source.mtp}
    removed = set() if mtp & found.keys() else mtp  # whole or not at all
    optional = {"lm_head.weight"} if source.config.get("tie_word_embeddings") else set()
    optional |= removed | {name for name in wanted if name.endswith(".inv_freq")}

    flaws, retyped = {}, Counter[str]()
    for name in wanted | found:
        new, old = found.get(name), wanted.get(name)
        if not new or not old:
            if name not in optional:
                flaws[name] = "The starting model has no such tensor." if new else "The export lacks this tensor."
        elif new.shape != old.shape:
            flaws[name] = f"Its shape is {list(new.shape)}, and {list(old.shape)} in the starting model."
        elif new.written_as != old.written_as:
            retyped[f"{old.written_as} to {new.written_as}"] += 1
            if not {new.written_as, old.written_as} <= set(_FLOATS):
                flaws[name] = f"Its type is {new.written_as}, and {old.written_as} in the starting model."
    shown = [fault(f"{exported.folder}  {name}", flaw) for name, flaw in list(flaws.items())[:_MOST_SHOWN]]
    if flaws:
        fix = "The checkpoint is kept. Check that the stack's bridge or merger maps this model's layers."
        raise_all([*shown, fault(f"Tensors that differ from {source.folder}: {len(flaws):,} of {len(wanted):,}", fix)])
    return {"tensors": len(exported.tensors), "retyped": dict(retyped), "mtp_tensors_removed": len(removed)}


def _by_name(model: Checkpoint) -> dict[str, Step]:
    """Experts may be stacked in one model and apart in the other."""
    return {step.name: step for tensor in model.tensors.values() for step in split_experts(tensor, model)}
