"""Where a close-up should look: small things that have come into a fixed view. Pure."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jetson_kit.watch.sampling.change import Cells, Mask, distance, without_specks
from jetson_kit.watch.settings.regions import Corners

MOST_PLACES = 2

_LEVELS = 12.0
_EXPOSURE_STEP = 1.12
_LIGHT_FOLLOWS_S = 2.0
# A thing that has stopped for this long is part of the view. By then a check has seen it, and a
# close-up that raised an alert is repeated whatever is found here.
_SETTLES_S = 120.0
_JOIN_CELLS = 5
_MOST_THINGS = 12
# Shares of the watched part's width and height. An engine compiles anew for each shape of picture.
_SIZES = (1 / 6, 1 / 3)
_MARGIN = 1.5


@dataclass(frozen=True)
class _Thing:
    rows: slice
    columns: slice


class PlaceFinder:
    """It keeps a picture of the empty view, so a thing is found until it leaves, moving or not."""

    def __init__(self, watched: Mask, sensitivity: float = 1.0) -> None:
        self._watched, self._levels = watched, _LEVELS / sensitivity
        self._rows, self._columns = watched.shape
        rows, columns = np.nonzero(watched if watched.any() else ~watched)
        self._bounds = (
            int(columns.min()) / self._columns,
            int(rows.min()) / self._rows,
            int(columns.max() + 1) / self._columns,
            int(rows.max() + 1) / self._rows,
        )
        self._empty: Cells | None = None
        self._since_s = np.full(watched.shape, np.inf)
        """Since when each cell has differed from the empty view."""
        self._seen_s = 0.0

    def see(self, cells: Cells, offset_s: float) -> tuple[Corners, ...]:
        """Give it about five frames a second. The newest arrivals come first."""
        elapsed_s, self._seen_s = offset_s - self._seen_s, offset_s
        if self._empty is None:
            self._empty = cells.astype(np.float32)
            return ()
        apart = distance(cells, self._empty, _EXPOSURE_STEP)
        threshold = max(self._levels, 3 * min(float(np.median(apart[::3, ::3])), 8))
        found = without_specks(apart > threshold)
        settled = found & (offset_s - self._since_s > _SETTLES_S)
        follows = ~found * min(elapsed_s / _LIGHT_FOLLOWS_S, 0.5) + settled
        self._empty += (cells - self._empty) * follows.astype(np.float32)
        found &= ~settled
        self._since_s = np.where(found, np.minimum(self._since_s, offset_s), np.inf)
        return self._places(found & self._watched, apart)

    def _places(self, found: Mask, apart: Cells) -> tuple[Corners, ...]:
        def rank(thing: _Thing) -> tuple[float, float]:
            area = thing.rows, thing.columns
            arrived_s = float(self._since_s[area][found[area]].max())
            return round(arrived_s), float(apart[area][found[area]].max())

        places: list[Corners] = []
        for thing in sorted(_things(found), key=rank, reverse=True)[:_MOST_THINGS]:
            box = (
                thing.columns.start / self._columns,
                thing.rows.start / self._rows,
                thing.columns.stop / self._columns,
                thing.rows.stop / self._rows,
            )
            is_shown = any(holds(place, box) for place in places)
            if not is_shown and (place := self._around(box)):
                places.append(place)
        return tuple(places[:MOST_PLACES])

    def _around(self, box: Corners) -> Corners | None:
        """None for what is large enough to be seen in the whole picture."""
        left, top, right, bottom = self._bounds
        for share in _SIZES:
            width, height = share * (right - left), share * (bottom - top)
            if (box[2] - box[0]) * _MARGIN <= width and (box[3] - box[1]) * _MARGIN <= height:
                x = min(max((box[0] + box[2] - width) / 2, left), right - width)
                y = min(max((box[1] + box[3] - height) / 2, top), bottom - height)
                return x, y, x + width, y + height
        return None


def holds(place: Corners, box: Corners) -> bool:
    return place[0] <= box[0] and place[1] <= box[1] and box[2] <= place[2] and box[3] <= place[3]


def _things(found: Mask, top: int = 0, left: int = 0) -> list[_Thing]:
    """Cut the picture along empty rows and columns, until no cut is left."""
    if not found.any():
        return []
    rows, columns = _runs(found.any(axis=1)), _runs(found.any(axis=0))
    if len(rows) == len(columns) == 1:
        (r0, r1), (c0, c1) = rows[0], columns[0]
        return [_Thing(slice(top + r0, top + r1), slice(left + c0, left + c1))]
    return [
        thing
        for r0, r1 in rows
        for c0, c1 in columns
        for thing in _things(found[r0:r1, c0:c1], top + r0, left + c0)
    ]


def _runs(filled: Any) -> list[tuple[int, int]]:
    at = np.flatnonzero(filled)
    parts = np.split(at, np.flatnonzero(np.diff(at) > _JOIN_CELLS) + 1)
    return [(int(part[0]), int(part[-1]) + 1) for part in parts]
