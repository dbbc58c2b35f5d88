"""Whether batches divide over the ranks and into micro-batches, and whether sequences fit the token budgets."""

from collections.abc import Iterator

from jumar.preflight.finding import Finding, error, warning
from jumar.preflight.layout import layout_of, megatron_layout
from jumar.preflight.passes import Pass, passes_of
from jumar.preflight.rules.registry import rule
from jumar.preflight.run import ACTOR, MAX_PROMPT, MAX_RESPONSE, MINI, NODES, PROMPTS, REF, ROLLOUT, SAMPLES, Run


@rule("train")
def micro_batch_set(run: Run) -> Iterator[Finding]:
    update = Pass(run, ACTOR)
    for each in (Pass(run, role) for role in [ACTOR, ROLLOUT, *[REF] * run.needs_reference]):
        key, old = each.micro_key, each.micro_key.removesuffix("_per_gpu")
        has, has_old = run.get(key) is not None, run.get(old) is not None
        if update.dynamic:
            if each.role != REF or has or has_old or not run.has_reference_model:
                continue
            if not each.dynamic or (run.legacy_workers and layout_of(run).megatron):
                yield error(
                    [key], "The reference model needs this even though the actor's batches are dynamic.", "Set it."
                )
        elif has and has_old:
            yield error([old, key], "Both the deprecated key and its `_per_gpu` form are set.", f"Remove `{old}`.")
        elif not has and not has_old:
            yield error(
                [key, update.dynamic_key], "No micro-batch size is set.", f"Set it, or `{update.dynamic_key}=True`."
            )
        elif not has and (
            (each.is_update and run.get(f"{ACTOR}.strategy") == "megatron")
            or (not run.legacy_workers and (each.role != REF or run.has_reference_model))
        ):
            yield error(
                [old, key], "verl accepts this deprecated key at first, and then reads only the other.", f"Set `{key}`."
            )


@rule("train")
def dynamic_batches_agree(run: Run) -> Iterator[Finding]:
    update, log_probs = Pass(run, ACTOR), Pass(run, ROLLOUT)
    if not run.legacy_workers and update.dynamic != log_probs.dynamic:
        cause = "The actor's update and its log-probabilities must both be dynamic, or neither."
        yield error([log_probs.dynamic_key, update.dynamic_key], cause, "Remove the rollout's; it follows the actor's.")


@rule("train", arithmetic=True)
def batch_ranks(run: Run) -> Iterator[Finding]:
    update, prompts, samples = Pass(run, ACTOR), run.count(PROMPTS), run.count(SAMPLES)
    keys = [PROMPTS, SAMPLES]
    if not update.dynamic and run.get(f"{ACTOR}.strategy") == "megatron":
        micro = run.optional(update.micro_key) or 1
        parts, what = update.layout.data * micro, f"{update.layout.data} data-parallel ranks x micro-batches of {micro}"
        keys.append(update.micro_key)
    elif not update.dynamic:
        parts, what = run.devices, f"{run.devices} devices"
    else:
        parts, what = 1 if run.pads_batches else update.layout.data, f"{update.layout.data} data-parallel ranks"
    if prompts * samples % parts:
        yield error(
            [*keys, NODES], f"{prompts} prompts x {samples} samples = {prompts * samples} do not divide over {what}."
        )


@rule("train", arithmetic=True)
def mini_batch(run: Run) -> Iterator[Finding]:
    prompts, mini, keys = run.count(PROMPTS), run.count(MINI), [MINI, PROMPTS]
    if prompts < mini and not Pass(run, ACTOR).dynamic:
        yield error(keys, f"A mini-batch of {mini} prompts is larger than the batch of {prompts}.")
    elif prompts % mini:
        cause = f"The batch of {prompts} prompts does not divide into mini-batches of {mini}"
        if run.pads_batches:
            yield warning(keys, f"{cause}, so verl fills it up with dummies.")
        elif run.legacy_workers and not layout_of(run).megatron:
            yield warning(keys, f"{cause}, so the last one is smaller.")
        elif not run.legacy_workers or mini * run.count(SAMPLES) % layout_of(run).data == 0:
            yield error(keys, f"{cause}.")


@rule("train", arithmetic=True)
def mini_batch_ranks(run: Run) -> Iterator[Finding]:
    mini, samples, ranks = run.count(MINI), run.count(SAMPLES), layout_of(run).data
    each, rest = divmod(mini * samples, ranks)
    if rest:
        keys = [MINI, SAMPLES, NODES]
        cause = (
            f"A mini-batch of {mini} prompts x {samples} samples = {mini * samples} does not divide over {ranks} "
            "data-parallel ranks"
        )
        rounds = (
            run.legacy_workers
            and each
            and not (layout_of(run).megatron and run.count(PROMPTS) * samples // ranks % each)
        )
        yield (
            warning(keys, f"{cause}, so verl rounds it down to {each * ranks}.") if rounds else error(keys, f"{cause}.")
        )


@rule("train", arithmetic=True)
def micro_batch(run: Run) -> Iterator[Finding]:
    for each in passes_of(run):
        if run.legacy_workers:  # these take a short last micro-batch, but FSDP's checks the update's even if dynamic
            applies = each.is_update and not each.layout.megatron
        else:
            applies = not each.dynamic and each.sequences % each.layout.data == 0
        if (
            applies
            and (micro := run.optional(each.micro_key))
            and (share := each.sequences // each.layout.data) % micro
        ):
            cause = (
                f"Each of {each.layout.data} data-parallel ranks gets {share} of {each.sequences} sequences, "
                f"which do not divide into micro-batches of {micro}."
            )
            yield error([each.micro_key, MINI if each.is_update else PROMPTS, SAMPLES], cause)
    update = Pass(run, ACTOR)
    if not update.dynamic and (whole := run.optional(old := update.micro_key.removesuffix("_per_gpu"))):
        spread = run.count(f"{ACTOR}.ulysses_sequence_parallel_size", 1)
        if run.count(MINI) % whole or whole * spread < run.devices:
            cause = (
                f"This deprecated size must divide the mini-batch of {run.count(MINI)} and cover "
                f"{run.devices // spread} ranks."
            )
            yield error([old], cause, f"Set `{update.micro_key}` in its place.")


@rule("train", arithmetic=True)
def interleaved_batches(run: Run) -> Iterator[Finding]:
    layout = megatron_layout(run)
    if (layout.virtual or 1) == 1:
        return
    group = layout.option(run, "microbatch_group_size_per_vp_stage", layout.pipeline)
    for each in passes_of(run) if group == layout.pipeline else []:
        count = -(-(each.sequences // layout.data) // (1 if each.dynamic else run.optional(each.micro_key) or 1))
        if count < group or (count % group and not each.dynamic):
            keys = [
                MINI if each.is_update else PROMPTS,
                *[each.micro_key] * (not each.dynamic),
                *map(layout.key, ("virtual", "pipeline")),
            ]
            cause = (
                f"Virtual stages take micro-batches in groups of {group}, "
                f"and a rank has {'at most ' * each.dynamic}{count}."
            )
            yield error(keys, cause)


@rule("train")
def token_budget(run: Run) -> Iterator[Finding]:
    short = [
        each
        for each in passes_of(run)
        if each.dynamic and not run.get(f"{each.layout.section}.dynamic_context_parallel")
    ]
    groups: dict[tuple[int, int], list[Pass]] = {}  # the other budgets follow the actor's, and are then one fault
    for each in short:
        if (budget := run.count(each.budget_key)) * each.layout.context < each.longest:
            groups.setdefault((budget, each.layout.context), []).append(each)
    for (budget, context), (first, *others) in groups.items():
        spread = f" x {context} devices a sequence" if context > 1 else ""
        when = "at the first step" if run.legacy_workers else "when the first long response comes"
        keys = [each.budget_key for each in (first, *others)] + [MAX_RESPONSE, MAX_PROMPT, first.layout.context_key]
        cause = (
            f"A budget of {budget} tokens{spread} is less than the longest sequence, {first.longest}. "
            f"The run stops {when}."
        )
        yield error(keys, cause, f"Set it to {-(-first.longest // context)} or more.")
