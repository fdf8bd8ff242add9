"""Pixels that are not square, as a stream flags them or as a user says."""

import re
from typing import SupportsFloat

_MOST = 4
# Rounding a width to an even number gives flags such as 1280:1281.
_UNSEEN = 0.015


def flagged_aspect(flag: SupportsFloat | None) -> float:
    """A pixel's width over its height. A flag that no camera could mean is ignored."""
    ratio = float(flag or 1)
    return ratio if 1 / _MOST <= ratio <= _MOST else 1.0


def is_squeezed(pixel_aspect: float) -> bool:
    return abs(pixel_aspect - 1) > _UNSEEN


def parse_aspect(typed: str) -> float:
    """A picture's width over its height, from "16:9". Raises a `ValueError`."""
    found = re.fullmatch(r"\s*(\d{1,5}(?:\.\d+)?)\s*[:/x]\s*(\d{1,5}(?:\.\d+)?)\s*", typed)
    if not (found and float(found[2]) and 1 / 8 <= float(found[1]) / float(found[2]) <= 8):
        raise ValueError('write the width and the height of the true picture, such as "16:9"')
    return float(found[1]) / float(found[2])
