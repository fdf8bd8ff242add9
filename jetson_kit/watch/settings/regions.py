"""Parts of a picture: boxes and polygons, in fractions of its width and height."""

import math
from itertools import pairwise
from typing import Any, cast

from PIL import Image, ImageDraw

Corners = tuple[float, float, float, float]
"""Left, top, right and bottom."""
Polygon = tuple[tuple[float, float], ...]
Region = Corners | Polygon

WHOLE: Corners = (0.0, 0.0, 1.0, 1.0)
MOST_POINTS = 100

_OUTSIDE = (128, 128, 128)
_HOW = (
    "write left, top, right, bottom as fractions, such as [0.5, 0, 1, 0.5], "
    "or a polygon's points as fractions, such as [[0, 1], [0.5, 0], [1, 1]]"
)


def parse_region(typed: Any) -> Region:
    """Four numbers are a box. Three or more points, nested or flat, are a polygon."""
    try:
        parts: list[Any] = list(typed.split(",") if isinstance(typed, str) else typed)
        if all(isinstance(part, list | tuple) for part in parts):
            parts = [number for x, y in parts for number in (x, y)]
        numbers = [float(part) for part in parts]
    except (TypeError, ValueError):
        raise ValueError(_HOW) from None
    if len(numbers) < 4 or len(numbers) % 2 or not all(0 <= each <= 1 for each in numbers):
        raise ValueError(_HOW)
    if len(numbers) == 4:
        left, top, right, bottom = numbers
        if left >= right or top >= bottom:
            raise ValueError(_HOW)
        return left, top, right, bottom
    points = tuple(zip(numbers[::2], numbers[1::2], strict=True))
    if len(points) > MOST_POINTS:
        raise ValueError(f"a polygon can have at most {MOST_POINTS} points")
    (x0, y0), edges = points[0], pairwise(points[1:])
    if sum(abs((a - x0) * (d - y0) - (c - x0) * (b - y0)) for (a, b), (c, d) in edges) < 1e-9:
        raise ValueError("the polygon has no area, because its points are on one line")
    return points


def is_polygon(region: Region) -> bool:
    return isinstance(region[0], tuple)


def outline(region: Region) -> Polygon:
    """The corner points, of a box too."""
    if is_polygon(region):
        return cast(Polygon, region)
    left, top, right, bottom = cast(Corners, region)
    return (left, top), (right, top), (right, bottom), (left, bottom)


def pixel_bounds(region: Region, width: int, height: int) -> tuple[int, int, int, int]:
    """The box around the region. It is at least one pixel."""
    xs, ys = zip(*outline(region), strict=True)
    left, top = min(int(min(xs) * width), width - 1), min(int(min(ys) * height), height - 1)
    right, bottom = math.ceil(max(xs) * width), math.ceil(max(ys) * height)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def region_mask(region: Region, width: int, height: int) -> Image.Image:
    """A one-bit picture that is set inside the region."""
    mask = Image.new("1", (width, height))
    if is_polygon(region):
        points = [(x * width, y * height) for x, y in outline(region)]
        ImageDraw.Draw(mask).polygon(points, fill=1)
    else:
        mask.paste(1, pixel_bounds(region, width, height))
    return mask


def crop(picture: Image.Image, region: Region) -> Image.Image:
    """What the model sees: the box around the region, painted grey outside a polygon."""
    bounds = pixel_bounds(region, *picture.size)
    cut = picture if region == WHOLE else picture.crop(bounds)
    if not is_polygon(region):
        return cut
    inside = region_mask(region, *picture.size).crop(bounds)
    return Image.composite(cut, Image.new("RGB", cut.size, _OUTSIDE), inside)


def close_up(picture: Image.Image, region: Region, place: Corners, pixels: int) -> Image.Image:
    """A place at a size of about `pixels`, painted grey outside the region."""
    width, height = picture.size
    left, top, right, bottom = pixel_bounds(place, width, height)
    cut = picture.crop((left, top, right, bottom))
    if region != WHOLE:
        inside = region_mask(region, width, height).crop((left, top, right, bottom))
        cut = Image.composite(cut, Image.new("RGB", cut.size, _OUTSIDE), inside)
    # From the place and not the cut, whose rounding would give each close-up another shape.
    aspect = round((place[2] - place[0]) * width / ((place[3] - place[1]) * height), 4)
    size = max(1, round(math.sqrt(pixels * aspect))), max(1, round(math.sqrt(pixels / aspect)))
    return cut.resize(size, Image.Resampling.BICUBIC)
