"""From a rule's verdicts to its alerts: `when`, `debounce`, `for` and `cooldown`. Pure."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from jetson_kit.watch.checking.verdicts import Verdict
from jetson_kit.watch.settings import Rule

AlertEvent = Literal["raised", "cleared"]

_CONFIRM_AFTER_S = 1.0
_ROUNDING_S = 1e-3


@dataclass(frozen=True)
class AlertState:
    """Here yes means trouble, also for a rule with `when = "no"`."""

    level: Verdict = "unknown"
    """The verdict that has stood for `debounce` checks, and a yes also for the time `for`."""
    latest: Verdict = "unknown"
    streak: int = 0
    since_s: float = 0.0
    """When the streak began."""
    is_open: bool = False
    """Raised, and not cleared yet. An unknown clears nothing."""
    raised_s: float = -math.inf


def advance(
    state: AlertState, answer: Verdict, offset_s: float, rule: Rule
) -> tuple[AlertState, AlertEvent | None]:
    """Take the model's answer about the frame at `offset_s`."""
    verdict: Verdict = answer if answer == "unknown" else "yes" if answer == rule.when else "no"
    if verdict == state.latest:
        state = replace(state, streak=state.streak + 1)
    else:
        state = replace(state, latest=verdict, streak=1, since_s=offset_s)
    now_s = offset_s + _ROUNDING_S
    too_short = verdict == "yes" and not state.is_open and now_s < state.since_s + rule.hold
    if verdict != "unknown" and (state.streak < rule.debounce or too_short):
        return state, None
    state = replace(state, level=verdict)
    if verdict == "no" and state.is_open:
        return replace(state, is_open=False), "cleared"
    if verdict == "yes" and not state.is_open and now_s >= state.raised_s + rule.cooldown:
        return replace(state, is_open=True, raised_s=offset_s), "raised"
    return state, None


def next_check_s(state: AlertState, offset_s: float, rule: Rule) -> float | None:
    """When a scene that stays still needs another check, to settle the alert."""
    soon_s = offset_s + _CONFIRM_AFTER_S
    if state.latest != "unknown" and state.latest != state.level and state.streak < rule.debounce:
        return soon_s
    if state.latest == "yes" and not state.is_open:
        if state.level != "yes":
            return state.since_s + rule.hold
        return max(state.raised_s + rule.cooldown, soon_s)
    unsettled = state.latest != state.level or (state.latest == "no" and state.is_open)
    return soon_s if unsettled else None
