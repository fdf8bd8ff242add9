"""Which frames deserve a call to the model. The same frames always give the same choice."""

import math
import statistics
from collections import deque
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

import numpy as np

from jetson_kit.watch.sampling.change import Cells, Mask, distance, without_specks

_LEVELS = 12.0
_NOISE_MARGIN, _MOST_NOISE, _NOISE_SAMPLES = 3.0, 8.0, 15
_LIGHT_FOLLOWS_S = 2.0
_EXPOSURE_STEP = 1.12
# What comes too slowly to be told from light must differ this much more from the last check.
_CREEP_MARGIN = 3.0
_DAYLIGHT = 4.0
_GATHER_S = 1.2
_GAP_S = 1.0
_RESTLESS_S, _CALM_S = 1.3, 5.0
_ROUNDING_S = 1e-3

Held = TypeVar("Held")
Trigger = Literal["first", "change", "heartbeat", "interval", "confirm"]


@dataclass(frozen=True)
class SelectedFrame(Generic[Held]):
    frame: Held
    offset_s: float
    trigger: Trigger
    novelty: float = 0.0
    """How many cells changed that had been calm. Steady motion and departures have none."""
    unchanged_s: float = -math.inf
    """Until then, the scene was as in the frame selected before."""


class IntervalPicker(Generic[Held]):
    def __init__(self, every_s: float) -> None:
        self._every_s = every_s
        self._due_s = self.unchanged_s = -math.inf
        self.candidate: Held | None = None

    def check_again(self, offset_s: float) -> None:
        """The next interval does that."""

    def finish(self) -> None:
        """No frame is held back."""

    def keep_step(self) -> None:
        """Intervals begin together."""

    def is_due(self, offset_s: float) -> bool:
        return offset_s + _ROUNDING_S >= self._due_s

    def see(
        self, frame: Held, offset_s: float, cells: Cells | None = None
    ) -> SelectedFrame[Held] | None:
        if not self.is_due(offset_s):
            return None
        self._due_s = ((offset_s + _ROUNDING_S) // self._every_s + 1) * self._every_s
        return SelectedFrame(frame, offset_s, "interval")


@dataclass
class _Change(Generic[Held]):
    """A change under way, and the frame that shows most of it."""

    began_s: float
    calm: Cells
    best: SelectedFrame[Held]
    best_cells: Cells
    peak: float = 0.0


class ChangePicker(Generic[Held]):
    def __init__(
        self,
        watched: Mask,
        heartbeat_s: float,
        sensitivity: float = 1.0,
        window_s: float | None = None,
    ) -> None:
        """With `window_s`, a change is also seen in the window's middle, and once it has left."""
        self.unchanged_s = -math.inf
        self._window_s = window_s
        self._after_change: list[float] = []
        self._watched = watched
        self._heartbeat_s = heartbeat_s
        self._levels = _LEVELS / sensitivity
        self._steps: deque[float] = deque(maxlen=_NOISE_SAMPLES)
        self._moved_s = np.full(watched.shape, -math.inf)
        self._previous: Cells | None = None
        self._previous_s = 0.0
        self._change: _Change[Held] | None = None
        self._confirm_s = math.inf

    @property
    def candidate(self) -> Held | None:
        """The best frame so far of a change that is under way."""
        return self._change.best.frame if self._change else None

    def check_again(self, offset_s: float) -> None:
        """Select a frame by then, changed or not."""
        self._confirm_s = offset_s

    def see(self, frame: Held, offset_s: float, cells: Cells) -> SelectedFrame[Held] | None:
        previous, elapsed_s = self._previous, offset_s - self._previous_s
        self._previous, self._previous_s = cells, offset_s
        if previous is None:
            return self._take(SelectedFrame(frame, offset_s, "first"), cells)
        step = distance(cells, previous, _EXPOSURE_STEP)
        threshold = max(self._levels, _NOISE_MARGIN * self._noise(step))
        moving = self._spots(step > threshold)
        changed = self._spots(
            (distance(cells, self._relit, _EXPOSURE_STEP) > threshold)
            | (distance(cells, self._looked_at, _DAYLIGHT) > _CREEP_MARGIN * threshold)
        )
        if changed.any():
            seen = SelectedFrame(frame, offset_s, "change", unchanged_s=self.unchanged_s)
            self._gather(seen, cells, changed)
            if self._window_s:
                self._after_change = [offset_s + self._window_s / 2, offset_s + self._window_s]
        elif self._change is None:
            self.unchanged_s = offset_s
        self._moved_s[moving] = offset_s
        self._relit += (cells - self._relit) * ~changed * min(elapsed_s / _LIGHT_FOLLOWS_S, 0.5)
        return self._due(frame, offset_s + _ROUNDING_S, cells, still=not moving.any())

    def finish(self) -> SelectedFrame[Held] | None:
        """The change that was under way when the frames ended."""
        return self._take(self._change.best, self._change.best_cells) if self._change else None

    def keep_step(self) -> SelectedFrame[Held] | None:
        """Another picker has just selected. Begin a pause with it, so that both choose alike."""
        self._paused_s: float = self._previous_s
        return self.finish()

    def _due(
        self, frame: Held, now_s: float, cells: Cells, still: bool
    ) -> SelectedFrame[Held] | None:
        if self._change:
            whole = still or now_s - self._change.began_s >= _GATHER_S
            return self.finish() if whole and now_s - self._paused_s >= _GAP_S else None
        while self._after_change and now_s >= self._after_change[0]:
            self._confirm_s = self._after_change.pop(0)
        same_s = -math.inf if self._window_s else self._previous_s - _GAP_S
        if now_s >= self._confirm_s:
            return self._take(SelectedFrame(frame, self._previous_s, "confirm", 0, same_s), cells)
        if now_s - self._selected_s >= self._heartbeat_s:
            return self._take(SelectedFrame(frame, self._previous_s, "heartbeat", 0, same_s), cells)
        return None

    def _noise(self, step: Cells) -> float:
        """A median over cells and then over time, so that no one change passes for noise."""
        self._steps.append(min(float(np.median(step[::3, ::3])), _MOST_NOISE))
        return statistics.median_low(self._steps)

    def _spots(self, mask: Mask) -> Mask:
        return without_specks(mask) & self._watched

    def _gather(self, selected: SelectedFrame[Held], cells: Cells, changed: Mask) -> None:
        if self._change is None:
            calm = np.clip((selected.offset_s - self._moved_s - _RESTLESS_S) / _CALM_S, 0, 1)
            self._change = _Change(selected.offset_s, calm.astype(np.float32), selected, cells)
        change = self._change
        # A small newcomer in a calm corner outweighs a large flag in the wind.
        novelty = float(change.calm[changed].sum())
        score = novelty + int(changed.sum()) / 1000
        # A window that ends later holds all of the change.
        if score >= 0.95 * change.peak or self._window_s:
            change.best, change.best_cells = replace(selected, novelty=novelty), cells
        change.peak = max(change.peak, score)

    def _take(self, selected: SelectedFrame[Held], cells: Cells) -> SelectedFrame[Held]:
        self._looked_at, self._relit = cells, cells.astype(np.float32)
        self._selected_s: float = self._previous_s
        self._paused_s = self._previous_s
        self._change, self._confirm_s, self.unchanged_s = None, math.inf, selected.offset_s
        return selected
