"""Asking for boxes, and reading them.

Cosmos gives `[x1, y1, x2, y2]` from the top left, with each axis running from 0 to 1000.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from jetson_kit.client.answers import Box

SCALE = 1000
BOXES_SCHEMA = {
    "type": "array",
    "maxItems": 100,
    "items": {
        "type": "object",
        "properties": {
            "bbox_2d": {
                "type": "array",
                "items": {"type": "integer", "minimum": 0, "maximum": SCALE},
                "minItems": 4,
                "maxItems": 4,
            },
            "label": {"type": "string", "maxLength": 60},
        },
        "required": ["bbox_2d", "label"],
        "additionalProperties": False,
    },
}
_KEYS = ("bbox_2d", "box_2d", "bbox", "box")
_FLAT_OBJECT = re.compile(r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*")*\}')
_NUMBER = r"\s*-?\d+(?:\.\d+)?\s*"
_FOUR_NUMBERS = re.compile(rf"\[{_NUMBER}(?:,{_NUMBER}){{3}}\]")
_NOTHING = re.compile(r"\[\s*\]|^\W*(there (is|are) )?(no|none)\b", re.IGNORECASE)


def boxes_prompt(what: str) -> str:
    return (
        f"Locate: {what}\n"
        'Give every match its bounding box, as a JSON list of {"bbox_2d": [x1, y1, x2, y2], '
        '"label": "name"}. Give an empty list if there is none.'
    )


def read_boxes(text: str, size: tuple[int, int], default_label: str) -> tuple[Box, ...] | None:
    """The boxes in pixels of a picture of `size`. None if the reply is not about boxes.

    Each box is read by itself, so those that were finished survive a reply that was cut off.
    """
    found = list(_labelled(text)) or [
        (_numbers(four), None) for four in _FOUR_NUMBERS.findall(text)
    ]
    if not found:
        return () if _NOTHING.search(text) else None
    boxes = (_in_pixels(corners, str(label or default_label), size) for corners, label in found)
    return tuple(dict.fromkeys(box for box in boxes if box.x2 > box.x1 and box.y2 > box.y1))


def _numbers(four: str) -> list[float]:
    return [float(number) for number in four.strip("[]").split(",")]


def _labelled(text: str) -> Iterator[tuple[list[float], Any]]:
    for flat in _FLAT_OBJECT.findall(text):
        try:
            entry = json.loads(flat)
        except ValueError:
            continue
        corners = json.dumps(next((entry[key] for key in _KEYS if key in entry), None))
        if _FOUR_NUMBERS.fullmatch(corners):
            yield _numbers(corners), entry.get("label") or entry.get("name")


def _in_pixels(corners: list[float], label: str, size: tuple[int, int]) -> Box:
    def span(ends: list[float], pixels: int) -> list[int]:
        return sorted(round(min(max(end, 0), SCALE) * pixels / SCALE) for end in ends)

    (x1, x2), (y1, y2) = span(corners[0::2], size[0]), span(corners[1::2], size[1])
    return Box(label, x1, y1, x2, y2)
