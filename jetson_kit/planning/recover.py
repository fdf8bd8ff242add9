"""From the starts that failed to the next plan, or to giving up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jetson_kit.planning import budget
from jetson_kit.planning.detect import Memory
from jetson_kit.planning.failures import (
    Failure,
    correction_for,
    discount_bare_kill,
    measured,
    served_before,
)
from jetson_kit.planning.plan import Correction, Plan
from jetson_kit.planning.sizes import Sizes, cut_vision
from jetson_kit.units import GIB, MIB, format_size

MAX_STARTS = 4
_FREE_CHECK_MARGIN = 64 * MIB
_LEAST_CUT = 100 * MIB
_TOO_MUCH = ("free_check", "kv_alloc")
_LAST_MARGIN = 48 * MIB
_SMALL_VISION = 64 * MIB
_LABELS = {
    "max_model_len": "context",
    "max_image_pixels": "picture pixels",
    "max_images": "pictures",
    "max_video_pixels": "video pixels",
    "max_num_seqs": "sequences",
    "max_batch_tokens": "batch tokens",
    "eager": "eager",
    "prefix_caching": "prefix caching",
}


@dataclass(frozen=True)
class GiveUp:
    reason: str


_SMALLEST = GiveUp("The smallest useful plan does not fit.")


def recover(failures: Sequence[Failure], memory: Memory) -> Plan | GiveUp:
    """`failures` are this round's starts in order, and `memory` is read after the last ended."""
    failures = discount_bare_kill(failures, memory)
    plan, diagnosis = failures[-1].plan, failures[-1].diagnosis
    job, step = plan.job, diagnosis.step
    if step is None:
        return GiveUp("Memory was not the cause, so another start would fail too.")
    if len(failures) >= MAX_STARTS:
        return GiveUp(f"{MAX_STARTS} starts failed.")
    if step == "race":
        return plan
    if not job.chats:
        return GiveUp("A generator has no sizes that the kit could lower.")
    # The engine's share is of the total that it sees.
    totals = [each.diagnosis.figures.total for each in failures if each.diagnosis.figures.total]
    memory = replace(memory, total=totals[-1] if totals else memory.total)
    if step == "runtime" or (served_before(failures) and len(failures) < MAX_STARTS - 1):
        return _one_step_down(failures, memory) or _SMALLEST
    rungs = _rungs(failures)
    correction = correction_for(failures, memory.total, rungs[0])
    room = budget.room_in(job, memory, rungs[0]).capped(_proven_ceiling(failures, memory))
    if reason := _hopeless(failures, rungs[-1], room.all_free, correction):
        return GiveUp(reason)
    aim = room.capped(_aim(failures[-1], memory.total))

    def budget_for(sizes: Sizes) -> float:
        share = budget.share_above(budget.need(job, sizes, correction), memory.total)
        return share * memory.total - 1

    sizes = budget.best_fit(rungs, aim, budget_for) or rungs[-1]
    tried = [each.plan.settings for each in failures if each.diagnosis.step != "race"]
    for candidate in rungs[rungs.index(sizes) :]:
        needed = budget.need(job, candidate, correction)
        share = _utilization(failures, needed, room.all_free, memory.total)
        least = _least_worth_trying(failures[-1], candidate, needed)
        if (candidate, share) not in tried and (share or 1) * memory.total >= least:
            return budget.with_cautions(Plan(job, candidate, share, memory, correction))
    return _SMALLEST


def changes(old: Plan, new: Plan) -> str:
    pairs = [("utilization", old.utilization, new.utilization)]
    pairs += [(word, getattr(old.sizes, k), getattr(new.sizes, k)) for k, word in _LABELS.items()]
    changed = [f"{word} {before} -> {after}" for word, before, after in pairs if before != after]
    return ", ".join(changed) or "the same plan"


def _one_step_down(failures: Sequence[Failure], memory: Memory) -> Plan | None:
    """The largest plan that takes clearly less, and fits what other programs have left."""
    plan = failures[-1].plan
    job, correction = plan.job, measured(plan, failures[-1].diagnosis.figures, memory.total)
    taken = max(0, plan.memory.available - memory.available)
    before = budget.taken(replace(plan, correction=correction))
    most = before - max(_LEAST_CUT, taken - max(0, budget.left_over(plan)))
    tried = [each.plan.settings for each in failures]
    smaller = []
    for sizes in budget.rungs_below(job, plan.sizes):
        needed = budget.need(job, sizes, correction)
        share = None if plan.utilization is None else budget.share_above(needed, memory.total)
        candidate = Plan(job, sizes, share, memory, correction)
        saved = before - budget.taken(candidate)
        is_lower = share is None or 0 < share <= (plan.utilization or 1)
        if saved > 0 and is_lower and candidate.settings not in tried:
            smaller.append(candidate)
    enough = (each for each in smaller if budget.taken(each) <= most + _LEAST_CUT / 2)
    return budget.with_cautions(next(enough, smaller[-1])) if smaller else None


def _rungs(failures: Sequence[Failure]) -> list[Sizes]:
    """The sizes worth trying next, largest first."""
    plan, step = failures[-1].plan, failures[-1].diagnosis.step
    top = cut_vision(plan.sizes, plan.job.checkpoint.shape) if step == "profile" else plan.sizes
    rungs = budget.rungs_below(plan.job, top)
    nothing_to_cut = step == "profile" and top == plan.sizes
    # No size changes what loading takes, so one start with the smallest plan settles it.
    if len(failures) == MAX_STARTS - 1 or step == "load" or nothing_to_cut:
        return rungs[-1:]
    if sum(each.diagnosis.step != "race" for each in failures) < MAX_STARTS - 2:
        return rungs
    # The last start has one guess at the utilization. So the one before it must get far enough
    # to print its figures, with sizes near enough to the smallest for those figures to hold.
    if step == "profile":
        return rungs[-1:]
    lean = replace(top, eager=True, max_batch_tokens=rungs[-1].max_batch_tokens)
    uncut = top.max_image_pixels == failures[0].plan.sizes.max_image_pixels
    if uncut and plan.job.estimate(lean).vision > _SMALL_VISION:
        lean = cut_vision(lean, plan.job.checkpoint.shape)
    return budget.rungs_below(plan.job, lean)


def _proven_ceiling(failures: Sequence[Failure], memory: Memory) -> float:
    """The largest budget that no failure has ruled out."""
    ceilings: list[float] = [memory.total]
    for failure in failures:
        plan, diagnosis = failure.plan, failure.diagnosis
        if diagnosis.step in _TOO_MUCH and plan.utilization is not None:
            ceilings.append((plan.utilization - budget.share_step(memory.total)) * memory.total + 1)
        if diagnosis.step == "free_check" and diagnosis.figures.free is not None:
            freed_since = max(0, memory.available - plan.memory.available)
            usable = diagnosis.figures.free + freed_since - plan.job.choices.reserve
            ceilings.append(usable - _FREE_CHECK_MARGIN)
    return min(ceilings)


def _aim(last: Failure, total: int) -> float:
    """How far down to go when the engine did not say how much it lacked."""
    step, figures = last.diagnosis.step, last.diagnosis.figures
    if step not in _TOO_MUCH or (step == "free_check" and figures.free is not None):
        return total
    asked = budget.budget_of(replace(last.plan, memory=replace(last.plan.memory, total=total)))
    job, correction = last.plan.job, measured(last.plan, figures, total)
    if step == "kv_alloc" and job.estimate(last.plan.sizes).exact_cache:
        # It left the rest of its budget unused, so only smaller sizes take less.
        asked = min(asked, budget.need(job, last.plan.sizes, correction))
    # The limit is somewhere between the smallest plan and this one, so halve that range.
    smallest = budget.rungs_below(job, last.plan.sizes)[-1]
    least = budget.need(job, smallest, correction)
    return asked - max(_LEAST_CUT, (asked - least) / 2)


def _hopeless(
    failures: Sequence[Failure], smallest: Sizes, utmost: int, correction: Correction
) -> str | None:
    plan, diagnosis = failures[-1].plan, failures[-1].diagnosis
    # The context plays no part before the KV cache is sized.
    nothing_to_cut = replace(plan.sizes, max_model_len=smallest.max_model_len) == smallest
    if diagnosis.step in ("load", "profile") and nothing_to_cut and len(failures) > 1:
        return "Even the smallest pictures and batches do not fit."
    estimate = plan.job.estimate(smallest)
    # Smaller pictures may save more than the estimate says, so only the rest is certain.
    least = estimate.before_kv + min(0, correction.extra_bytes) - budget.ESTIMATE_ERROR
    least = max(least, diagnosis.figures.weights or 0, plan.memory.total // 100)
    if least > utmost:
        return (
            f"The model needs at least {format_size(least)}, "
            f"and the engine can have {format_size(max(utmost, 0))}."
        )
    return None


def _least_worth_trying(last: Failure, sizes: Sizes, needed: int) -> float:
    measured_here = sizes == last.plan.sizes and last.diagnosis.figures.kv_available is not None
    return budget.without_margin(needed) if measured_here else 0


def _utilization(failures: Sequence[Failure], needed: int, utmost: int, total: int) -> float | None:
    last = failures[-1]
    before, step = last.plan.utilization, last.diagnosis.step
    if before is None:
        return None
    share = budget.share_above(needed, total)
    is_measured = last.diagnosis.figures.kv_available is not None
    is_last = len(failures) == MAX_STARTS - 1
    if is_measured and is_last:
        # The limit may be anywhere above the need, so ask for little more than was measured.
        share = budget.share_above(budget.without_margin(needed) + _LAST_MARGIN, total)
    elif is_measured and step == "kv_alloc" and len(failures) > 1:
        # Leaner sizes may save less than the estimate says.
        share = max(share, budget.share_below(min(needed + GIB / 4, _aim(last, total)), total))
    elif step == "kv_sizing":
        share = max(share, before)
    elif step == "profile":
        share = max(share, before) if last.diagnosis.figures.weights else before
        if len(failures) > 1:
            # The smallest plan has no use for a large KV cache.
            share = min(share, budget.share_above(1.3 * needed, total))
    elif step == "load":
        share = min(share, before)
    elif not is_measured and (step == "free_check" or not is_last):
        # The estimate is untested, so lean to the most that is left to try.
        share = budget.share_below(_aim(last, total), total)
    ceiling = last.plan.job.choices.gpu_memory_utilization or 1.0
    return max(budget.share_step(total), min(share, budget.share_below(utmost, total), ceiling))
