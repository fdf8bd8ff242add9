"""Where two pictures of a fixed camera differ, apart from noise and light."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from jetson_kit.media.frames import is_mirrored, quarter_turns, rescaled
from jetson_kit.watch.settings.regions import Region, region_mask

Cells = NDArray[Any]
"""Mean brightness and colour (Y, U, V) of each cell of a grid. Those that are kept are bytes."""
Mask = NDArray[np.bool_]

# A cell is 10 by 10 pixels at 720p. Its mean holds a tenth of a pixel's noise.
COLUMNS, ROWS = 128, 72
FINE = 2
"""For `zoom`, cells are this many times smaller each way."""
_BLACK = 16


class Shrinker:
    """Turns frames into upright cells."""

    def __init__(self, fineness: int = 1) -> None:
        self._grid = COLUMNS * fineness, ROWS * fineness
        self._turns: int | None = None
        self._mirrored = False

    def cells(self, frame: VideoFrame) -> Cells:
        if self._turns is None:
            self._turns, self._mirrored = quarter_turns(frame), is_mirrored(frame)
        width, height = self._grid[::-1] if self._turns % 2 else self._grid
        small = rescaled(frame, (width, height), "yuv444p")
        planes = [
            np.frombuffer(memoryview(plane), np.uint8).reshape(height, -1)[:, :width]
            for plane in small.planes
        ]
        cells = np.array(planes)[:, :: -1 if self._mirrored else 1]
        return np.rot90(cells, self._turns, axes=(1, 2))


def watched_cells(region: Region, ignored: Iterable[Region] = (), fineness: int = 1) -> Mask:
    grid = COLUMNS * fineness, ROWS * fineness
    mask = np.array(region_mask(region, *grid), np.bool_)
    for each in ignored:
        mask &= ~np.array(region_mask(each, *grid), np.bool_)
    return mask


def distance(now: Cells, before: Cells, most_gain: float) -> Cells:
    """Each cell's largest difference, after allowing the whole picture a change of exposure."""
    now, before = np.asarray(now, np.float32), np.asarray(before, np.float32)
    light, earlier = now[0] - _BLACK, before[0] - _BLACK
    ratios = (np.abs(light[::3, ::3]) + 1) / (np.abs(earlier[::3, ::3]) + 1)
    gain = min(max(float(np.median(ratios)), 1 / most_gain), most_gain)
    neutral = np.array([_BLACK, 128, 128], np.float32).reshape(3, 1, 1)
    apart: Cells = np.abs(now - neutral - (before - neutral) * gain).max(axis=0)
    return apart


def without_specks(mask: Mask) -> Mask:
    """The cells that are part of a block of two by two."""
    blocks = mask[:-1, :-1] & mask[1:, :-1] & mask[:-1, 1:] & mask[1:, 1:]
    kept = np.zeros_like(mask)
    for rows in (slice(None, -1), slice(1, None)):
        for columns in (slice(None, -1), slice(1, None)):
            kept[rows, columns] |= blocks
    return kept
