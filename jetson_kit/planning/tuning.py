"""Which plans are worth trying for speed, and what counts as faster."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from jetson_kit.planning import budget
from jetson_kit.planning.plan import Plan
from jetson_kit.planning.sizes import MIN_BATCH_TOKENS, Sizes

Goal = Literal["latency", "throughput"]

LEAST_GAIN = 0.03
"""Two starts of one plan can differ by about this, which rounds within one start do not show."""


def candidates(sizes: Sizes, goal: Goal) -> list[dict[str, Any]]:
    """Changes to try, the most promising first. None touches what the model can see."""
    batch = sizes.max_batch_tokens
    changes: list[dict[str, Any]] = [
        {"max_num_seqs": 2 * sizes.max_num_seqs} if goal == "throughput" else {},
        {"eager": not sizes.eager},
        {"max_batch_tokens": min(2 * batch, sizes.max_model_len)},
        {"prefix_caching": sizes.prefix_caching is False},
        {"max_batch_tokens": max(batch // 2, min(batch, MIN_BATCH_TOKENS))},
    ]
    return [change for change in changes if replace(sizes, **change) != sizes]


def changed(plan: Plan, change: dict[str, Any]) -> Plan | None:
    """The plan with that change, or None if it would eat into the reserves."""
    job, total = plan.job, plan.memory.total
    sizes = replace(plan.sizes, **change)
    share = budget.share_above(budget.need(job, sizes, plan.correction), total)
    other = replace(plan, sizes=sizes, utilization=max(share, plan.utilization or 0), proven=False)
    room = budget.room_in(job, plan.memory, sizes).with_reserves
    return other if budget.taken(other) <= max(room, budget.taken(plan)) else None


def gain(incumbent_s: Sequence[float], challenger_s: Sequence[float]) -> float:
    return 1 - statistics.median(challenger_s) / statistics.median(incumbent_s)


def noise(*rounds_s: Sequence[float]) -> float:
    """The widest spread between rounds of one plan, as a share of their median."""
    spreads = ((max(each) - min(each)) / statistics.median(each) for each in rounds_s)
    return max(LEAST_GAIN, *spreads)


def wins(incumbent_s: Sequence[float], challenger_s: Sequence[float]) -> bool:
    return gain(incumbent_s, challenger_s) > noise(incumbent_s, challenger_s)
