"""Whether a camera's picture is black, covered or frozen. Pure."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from jetson_kit.watch.sampling.change import Cells, Mask

Blindness = Literal["black", "covered", "frozen"]

FROZEN_S = 60.0
DESCRIPTIONS: dict[Blindness, str] = {
    "black": "shows a black picture",
    "covered": "seems to be covered: its picture has lost its detail",
    "frozen": f"is frozen: its frames have been identical for {FROZEN_S:.0f} s",
}

_VIDEO_BLACK = 16
_DARK = 20.0
# In a black picture, no small spot and no large area differs from the rest by more than this.
_SPOT_LEVELS, _AREA_LEVELS = 8.0, 2.5
# Shares of the picture's 16 by 9 blocks that hold an edge. A printed clock takes a few.
_DETAILED, _FEATURELESS = 0.4, 0.08
_EDGE_CONTRAST, _LEAST_EDGE = 0.08, 2.5
_SAME_VIEW, _SAME_PLAIN_VIEW = 0.75, 0.15
# It takes a clearly better picture to end a blindness, or dusk would make it flicker.
_RECOVERY_MARGIN = 1.5


class BlindnessDetector:
    """A blank wall and a covered lens look alike, so only a view that had detail is covered."""

    def __init__(self, watched: Mask, *, live: bool) -> None:
        self._watched = _blocks(watched, 2).all(axis=(1, 3))
        self._live = live
        self._state: Blindness | None = None
        self._view: Cells | None = None
        self._plain_view: Cells | None = None
        self._previous: Cells | None = None
        self._digest: int | None = None
        self._changed_s = 0.0

    def see(self, cells: Cells, offset_s: float, digest: Callable[[], int]) -> Blindness | None:
        """`digest` sums the frame's pixels. It is called only while the cells stay the same."""
        frozen = self._live and self._is_frozen(cells, offset_s, digest)
        margin = _RECOVERY_MARGIN if self._state in ("black", "covered") else 1
        light = _blocks(cells[0].astype(np.float32), 2).mean(axis=(1, 3)) - _VIDEO_BLACK
        if self._watched.any() and self._is_black(light, cells, margin):
            self._state = "black"
        elif self._watched.any() and self._is_covered(light, margin):
            self._state = "covered"
        else:
            self._state = "frozen" if frozen else None
        return self._state

    def _is_frozen(self, cells: Cells, offset_s: float, digest: Callable[[], int]) -> bool:
        same = self._previous is not None and np.array_equal(cells, self._previous)
        earlier, self._digest = self._digest, digest() if same else None
        if not same or earlier not in (None, self._digest):
            self._changed_s = offset_s
        self._previous = cells
        return offset_s - self._changed_s >= FROZEN_S

    def _is_black(self, light: Cells, cells: Cells, margin: float) -> bool:
        seen = light[self._watched]
        if seen.max() > (_DARK + _SPOT_LEVELS) * margin or np.abs(cells[1:] - 128.0).mean() > _DARK:
            return False
        level = float(np.median(seen))
        apart = np.where(self._watched, light - level, 0)
        return bool(
            np.abs(apart).max() < _SPOT_LEVELS * margin
            and np.abs(_blocks(apart, 4).mean(axis=(1, 3))).max() < _AREA_LEVELS * margin
        )

    def _is_covered(self, light: Cells, margin: float) -> bool:
        # The second difference is zero on a smooth shade, such as light through a hand.
        bend = np.zeros_like(light)
        bend[1:-1] = np.abs(np.diff(light, 2, axis=0))
        bend[:, 1:-1] = np.maximum(bend[:, 1:-1], np.abs(np.diff(light, 2, axis=1)))
        edges = (bend > max(_LEAST_EDGE, _EDGE_CONTRAST * float(light.mean()))) & self._watched
        blocks = _blocks(self._watched, 4).any(axis=(1, 3)).sum()
        detail = _blocks(edges, 4).any(axis=(1, 3)).sum() / blocks
        if detail > _FEATURELESS * margin:
            if detail >= _DETAILED or self._view is not None:
                self._view = light
            return False
        if self._view is None:
            self._plain_view = light
            return False
        # A bare floor had detail only while a truck stood on it.
        if (plain := self._plain_view) is not None:
            apart = np.abs(light - plain)[self._watched].mean()
            if apart < _SAME_PLAIN_VIEW * plain.mean():
                return False
        # With the lights off, the same view is still there, only fainter.
        now, before = (
            each[self._watched] - each[self._watched].mean() for each in (light, self._view)
        )
        return float(now @ before) <= _SAME_VIEW * float(
            np.linalg.norm(now) * np.linalg.norm(before)
        )


def _blocks(grid: Any, side: int) -> Any:
    rows, columns = grid.shape
    return grid.reshape(rows // side, side, columns // side, side)
