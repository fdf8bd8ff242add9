"""A source's clock: from its time stamps to seconds that only go forward, at their true pace.

Cameras' stamps start again, jump by hours, and stray for single frames. Recordings keep those
faults. Every command takes its frames' times from here. Pure.
"""

import statistics
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

SILENCE_S = 10.0
"""A camera that sends nothing for this long is lost."""

_LEAST_STEP_S = 1e-6
_JITTER_S = 0.25
_LONGEST_FIRST_STEP_S = 5.0
_HICCUP_S = 1.0


class _Clock:
    """A frame's time is its stamp plus a shift, which changes when a stamp cannot be believed."""

    def __init__(self, offset_s: float) -> None:
        self.offset_s = offset_s
        """The time of the newest frame."""
        self._stamp_s: float | None = None
        self._steps: deque[float] = deque(maxlen=5)
        # Stray stamps come back to an earlier shift.
        self._shifts: deque[float] = deque(maxlen=4)

    def _usual_step(self, otherwise: float) -> float:
        return statistics.median_low(self._steps) if self._steps else otherwise

    def _advance(self, stamp_s: float | None, expected_s: float, longest_s: float) -> float:
        """Follow the stamp if that is a step of at most `longest_s`, or else take `expected_s`."""
        step_s = expected_s
        if stamp_s is not None:
            steps = {shift: stamp_s + shift - self.offset_s for shift in self._shifts}
            likely = [shift for shift, step in steps.items() if _LEAST_STEP_S < step <= longest_s]
            if likely:
                shift = min(likely, key=lambda shift: abs(steps[shift] - expected_s))
                step_s = steps[shift]
                self._shifts.remove(shift)
            else:
                shift = self.offset_s + step_s - stamp_s
            self._shifts.append(shift)
            if self._stamp_s is not None and stamp_s > self._stamp_s:
                self._steps.append(stamp_s - self._stamp_s)
        self._stamp_s = stamp_s
        self.offset_s += step_s
        return self.offset_s


class CameraClock(_Clock):
    """Seconds since `now`, over all of a live camera's connections.

    Frames come in bursts after a hiccup, and their stamps part them. But a leap counts only as
    far as time has really passed.
    """

    def __init__(self, now: float) -> None:
        super().__init__(0.0)
        self.arrived_at = now
        self._gaps: deque[float] = deque(maxlen=4)
        self._behind_s = 0.0

    def advance(self, stamp_s: float | None, now: float) -> float:
        """The time of a frame that arrived at `now`, on a monotonic clock."""
        gap_s, before_s = max(now - self.arrived_at, _LEAST_STEP_S), self.offset_s
        if before_s:
            self._gaps.append(gap_s)
        usual_s = self._usual_step(gap_s)
        is_by_arrival = stamp_s is None or gap_s > _HICCUP_S + 2 * usual_s
        longest_s = max(2 * usual_s, self._behind_s + gap_s) + _JITTER_S
        if not self._steps:
            longest_s = max(longest_s, _LONGEST_FIRST_STEP_S)
        self._advance(stamp_s, gap_s if is_by_arrival else min(gap_s, usual_s), longest_s)
        behind_s = self._behind_s + gap_s - (self.offset_s - before_s)
        # It fades, or a camera whose clock is a little slow would save up for a false leap.
        self._behind_s, self.arrived_at = min(max(behind_s, 0), SILENCE_S) * 0.99, now
        return self.offset_s

    @property
    def interval_s(self) -> float:
        """The usual time between two arrivals, or 0 until that is known."""
        gaps = list(self._gaps)
        return statistics.median_low(gaps) if len(gaps) > 1 else 0

    def is_silent(self, now: float, least_s: float = SILENCE_S) -> bool:
        """A slow camera gets three of its own intervals."""
        return now - self.arrived_at > max(least_s, 3 * self.interval_s)


class RecordingClock(_Clock):
    """Seconds into a file. A step of over `jump_s` is a fault, unless its frames are that slow."""

    def __init__(self, period_s: float, jump_s: float, origin_s: float) -> None:
        """`period_s` is the header's, and `origin_s` the stamp that counts as 0."""
        super().__init__(0.0)
        self._period_s, self._jump_s, self._origin_s = period_s, jump_s, origin_s

    def times(self, frames: Iterable[tuple[Item, float | None]]) -> Iterator[tuple[Item, float]]:
        """From each frame's stamp to its time. They come in the order in which they are shown."""
        rest = iter(frames)
        current, is_first = next(rest, None), True
        while current:
            failure = None
            try:
                following = next(rest, None)
            except Exception as error:
                # The last frame before the damage still counts.
                following, failure = None, error
            next_s = following[1] if following else None
            yield current[0], (self._start if is_first else self._follow)(current[1], next_s)
            if failure:
                raise failure
            current, is_first = following, False

    def _start(self, stamp_s: float | None, _next_s: float | None) -> float:
        first_s = 0.0 if stamp_s is None else stamp_s - self._origin_s
        return self._advance(stamp_s, first_s if self._is_near(first_s) else 0.0, 0)

    def _is_near(self, seconds: float) -> bool:
        return abs(seconds) <= max(self._jump_s, 10 * self._period_s)

    def _follow(self, stamp_s: float | None, next_s: float | None) -> float:
        # A header works its rate out from the length, and one step may itself be the jump.
        usual_s = self._usual_step(0) if len(self._steps) > 1 else min(self._period_s, self._jump_s)
        longest_s = max(self._jump_s, 10 * usual_s)
        if stamp_s is not None and next_s is not None and self._stamp_s is not None:
            if self._stamp_s < next_s < stamp_s:
                # This frame is stamped later than the next one.
                usual_s = longest_s = (next_s - self._stamp_s) / 2
                usual_s = min(usual_s, self._usual_step(usual_s))
            elif stamp_s - self._stamp_s > longest_s:
                # Two long steps in a row are a time-lapse, and one is a jump.
                longest_s = max(longest_s, 3 * (next_s - stamp_s))
                usual_s = next_s - stamp_s if 0 < next_s - stamp_s < usual_s else usual_s
        return self._advance(stamp_s, usual_s, longest_s)
