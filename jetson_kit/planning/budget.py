"""Fitting a job into memory. docs/memory.md gives the figures and their sources."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from jetson_kit.errors import NotEnoughMemoryError
from jetson_kit.planning.detect import Memory
from jetson_kit.planning.plan import Correction, Job, Plan
from jetson_kit.planning.sizes import Sizes, ladder, largest_sizes, smallest_sizes
from jetson_kit.units import GIB, MIB, format_size

GATEWAY_BYTES = 100 * MIB
ESTIMATE_ERROR = int(0.3 * GIB)
"""The estimate may be off by this much."""
MAX_UTILIZATION = 0.95
_MARGIN = 0.02
_RESERVE_STEP = 50 * MIB
_COMFORTABLE_CONTEXT = 2048
_COMFORTABLE_PIXELS = 640 * 480


@dataclass(frozen=True)
class Room:
    """Limits for the engine's budget, from the safest to the riskiest."""

    with_spare: int
    with_reserves: int
    at_least_cost: int
    """The engine's processes are taken at the least that has been reported."""
    utmost: int
    all_free: int
    """Only for when the engine's own figures show that nothing less will do."""

    def capped(self, limit: float) -> "Room":
        return Room(*(min(each, int(limit)) for each in vars(self).values()))


def room_in(job: Job, memory: Memory, sizes: Sizes) -> Room:
    estimate = job.estimate(sizes)
    free = memory.available - job.choices.reserve
    system = job.target.profile.system_reserve_mib * MIB
    if memory.shared:
        reserved = free - system - GATEWAY_BYTES - reserved_bytes(job, memory)
        held = job.target.reservation.resident if job.target.reservation else 0
        room = Room(
            with_spare=reserved - estimate.processes - job.target.spare_wanted,
            with_reserves=reserved - estimate.processes,
            at_least_cost=reserved - estimate.least_processes,
            utmost=free - held - estimate.least_processes,
            all_free=free - held - GATEWAY_BYTES,
        )
    else:
        room = Room(free - system, free - system, free - system, free, free)
    if job.choices.reserve:
        # Whatever a plan is over by would come out of the user's reserve.
        room = room.capped(room.with_reserves)
    ceiling = job.choices.gpu_memory_utilization if job.has_utilization else None
    return room.capped((ceiling or MAX_UTILIZATION) * memory.total + 1)


def reserved_bytes(job: Job, memory: Memory) -> int:
    reservation = job.target.reservation
    return reservation.size if reservation and memory.shared else 0


def exact_need(job: Job, sizes: Sizes, correction: Correction) -> int:
    estimate = job.estimate(sizes)
    return int(
        estimate.before_kv + correction.extra_bytes + estimate.kv_cache * correction.kv_scale
    )


def need(job: Job, sizes: Sizes, correction: Correction) -> int:
    """The budget that these sizes take, with a margin."""
    return int(exact_need(job, sizes, correction) * (1 + _MARGIN))


def without_margin(needed: int) -> float:
    return needed / (1 + _MARGIN)


def share_step(total: int) -> float:
    """A hundredth of a large board would be more than a gigabyte."""
    return 0.01 if total < 20 * GIB else 0.001


def share_above(size: float, total: int) -> float:
    step = share_step(total)
    return round(math.ceil(size / total / step - 1e-6) * step, 3)


def share_below(size: float, total: int) -> float:
    step = share_step(total)
    return round(math.floor(size / total / step + 1e-6) * step, 3)


def top_sizes(job: Job) -> Sizes:
    choices = job.choices
    return largest_sizes(
        job.target.profile, job.checkpoint.shape, choices.max_model_len, choices.max_image_pixels
    )


def rungs_below(job: Job, top: Sizes) -> list[Sizes]:
    keep_context = job.choices.max_model_len is not None
    bottom = smallest_sizes(top, job.target.profile, keep_context=keep_context)
    return list(ladder(top, bottom, job.checkpoint.shape))


def best_fit(rungs: list[Sizes], room: Room, cost: Callable[[Sizes], float]) -> Sizes | None:
    """The largest sizes that fit. Safety margins are given up before a plan becomes cramped."""
    comfortable = [sizes for sizes in rungs if _is_comfortable(sizes, rungs[0])]
    # Where the spare room cannot be had, a large batch is not worth what is left of it.
    by_limits = {replace(sizes, max_batch_tokens=0): sizes for sizes in comfortable}
    lean = list(by_limits.values())
    tiers = [
        (room.with_spare, comfortable),
        (room.with_reserves, lean),
        (room.at_least_cost, rungs[len(comfortable) - 1 :]),
    ]
    fitting = (sizes for limit, candidates in tiers for sizes in candidates if cost(sizes) <= limit)
    return next(fitting, None)


def first_plan(job: Job, memory: Memory, correction: Correction | None = None) -> Plan:
    correction, total = correction or Correction(), memory.total

    def plan_for(sizes: Sizes, share: float | None = None) -> Plan:
        share = share or share_above(need(job, sizes, correction), total)
        return Plan(job, sizes, share if job.has_utilization else None, memory, correction)

    top = top_sizes(job)
    rungs = rungs_below(job, top) if job.chats else [top]
    if job.choices.max_image_pixels is not None:
        rungs = _keeping_pixels(rungs)
    room = room_in(job, memory, top)
    sizes = best_fit(rungs, room, lambda each: taken(plan_for(each))) or rungs[-1]
    asked, least = job.choices.gpu_memory_utilization, exact_need(job, sizes, correction)
    least_share = share_above(least, total)
    if job.chats and job.has_utilization and not asked:
        # With less, the estimate leaves no room for the KV cache.
        is_hopeless = taken(plan_for(sizes, least_share)) > room.utmost
    else:
        # Under a reserve the engine gets no second, larger budget if the estimate was right.
        allowance = ESTIMATE_ERROR if asked or not job.choices.reserve else 0
        is_hopeless = least - allowance > room.utmost
    if is_hopeless:
        raise refusal(plan_for(sizes))
    share, notes = share_above(need(job, sizes, correction), total), []
    if asked:
        most = room.utmost if job.choices.reserve else room.all_free
        share = asked if asked * total <= most else share_below(most, total)
        if share < asked and job.has_utilization:
            notes.append(
                f"--gpu-memory-utilization {asked} is more than is free, so the plan uses {share}."
            )
        if share < least_share and job.has_utilization:
            notes.append(
                f"By the estimate the engine needs a utilization of {least_share}, "
                f"so a start with {share} may fail."
            )
    elif not job.estimate(sizes).exact_cache:
        share = min(share, share_below(room.utmost, total))
    # A smaller batch changes no limit that a request meets.
    if replace(sizes, max_batch_tokens=top.max_batch_tokens) != top:
        notes.append(
            "Memory is short, so the plan is smaller than the limits of the profile "
            f"{job.target.profile_name}."
        )
    plan = with_cautions(plan_for(sizes, share))
    if job.choices.reserve and over_by(plan):
        raise refusal(plan_for(sizes))
    return replace(plan, cautions=(*notes, *plan.cautions))


def budget_of(plan: Plan) -> int:
    """What the engine is allowed."""
    if plan.utilization is None:
        return need(plan.job, plan.sizes, plan.correction)
    return int(plan.utilization * plan.memory.total)


def taken(plan: Plan) -> int:
    """What the engine takes on the GPU. Unless told the size of its cache, it fills its budget."""
    least = exact_need(plan.job, plan.sizes, plan.correction)
    return least if plan.job.estimate(plan.sizes).exact_cache else max(least, budget_of(plan))


def left_over(plan: Plan) -> int:
    """What stays free at the engine's peak, after every row but the system's."""
    job, memory = plan.job, plan.memory
    beside = job.estimate(plan.sizes).processes + GATEWAY_BYTES if memory.shared else 0
    beside += reserved_bytes(job, memory)
    return memory.available - job.choices.reserve - taken(plan) - beside


def spare(plan: Plan) -> int:
    """The available memory less all rows of the plan. It is negative for a tight plan."""
    return left_over(plan) - plan.job.target.profile.system_reserve_mib * MIB


def over_by(plan: Plan) -> int:
    """By how much the rows of the plan exceed the available memory, or 0."""
    return max(0, -spare(plan))


def over_with(plan: Plan, size: int) -> int:
    """By how much they would exceed it with one more program, or 0."""
    return max(0, size - spare(plan)) if plan.memory.shared else 0


def with_cautions(plan: Plan) -> Plan:
    if not (over := over_by(plan)):
        return replace(plan, cautions=())
    caution = (
        f"The plan is {format_size(over)} over the available memory. serve will try it, but the "
        "engine may run out of memory at its peak. Close other programs, run without the desktop, "
        "or add swap."
    )
    return replace(plan, cautions=(caution,))


def refusal(smallest: Plan) -> NotEnoughMemoryError:
    job, memory, sizes = smallest.job, smallest.memory, smallest.sizes
    budget, choices = need(job, sizes, smallest.correction), job.choices
    share = share_above(budget, memory.total)
    if choices.reserve:
        needed = memory.available - spare(smallest) - choices.reserve
    else:
        needed = taken(smallest) + (job.estimate(sizes).least_processes if memory.shared else 0)
    short = needed + choices.reserve - memory.available
    if short <= 0 and choices.gpu_memory_utilization:
        return NotEnoughMemoryError(
            f"--gpu-memory-utilization {choices.gpu_memory_utilization} is too low for "
            f"{job.checkpoint.name}: it needs {share}, which is {format_size(budget)}.",
            next_step=f"pass --gpu-memory-utilization {share} or more",
        )
    kept = f" beside --reserve {format_size(choices.reserve)}" if choices.reserve else ""
    most = (choices.reserve - short) // _RESERVE_STEP * _RESERVE_STEP if short > 0 else 0
    return NotEnoughMemoryError(
        f"Not enough free memory for {job.checkpoint.name}: it needs {format_size(needed)}{kept}, "
        f"and {format_size(memory.available)} is available ({format_size(max(short, 0))} short).",
        next_step=f"pass --reserve {most // MIB}M or less" if most > 0 else None,
    )


def _is_comfortable(sizes: Sizes, top: Sizes) -> bool:
    return (
        sizes.max_model_len >= min(top.max_model_len, _COMFORTABLE_CONTEXT)
        and sizes.max_image_pixels >= min(top.max_image_pixels, _COMFORTABLE_PIXELS)
        and sizes.max_video_pixels >= min(top.max_video_pixels, 2 * _COMFORTABLE_PIXELS)
    )


def _keeping_pixels(rungs: list[Sizes]) -> list[Sizes]:
    """The user's picture size stands; everything else is traded for it."""
    pixels = rungs[0].max_image_pixels
    kept = [sizes for sizes in rungs if sizes.max_image_pixels == pixels]
    leanest = replace(rungs[-1], max_image_pixels=pixels, max_model_len=kept[-1].max_model_len)
    return [*kept, leanest]
