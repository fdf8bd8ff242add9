"""Pictures as callers hold them, fitted to what the server takes."""

import base64
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from PIL import Image, ImageOps

from jetson_kit.client.adapting import Attempt
from jetson_kit.client.question import Part, media_tokens, text_part
from jetson_kit.errors import InputError
from jetson_kit.events import Emit, Note
from jetson_kit.media.drawing import contact_sheet
from jetson_kit.planning.limits import Vision


class Array(Protocol):
    @property
    def __array_interface__(self) -> dict[str, Any]: ...


Media = str | os.PathLike[str] | bytes | Image.Image | Array

MOST_ON_A_SHEET = 9
_PIXELS_WHEN_UNTOLD = 1920 * 1088
_JPEG_QUALITY = 92


class PictureScene:
    """Several pictures go side by side on one sheet if the server cannot take them all."""

    def __init__(self, pictures: Sequence[Media], emit: Emit) -> None:
        self._pictures = pictures
        self._emit = emit
        self._told = False

    def __call__(self, attempt: Attempt) -> list[Part]:
        count, most = len(self._pictures), capacity(attempt)
        if count <= most:
            pixels = pixel_budget(attempt, count)
            return [picture_part(load(each, pixels), attempt) for each in self._pictures]
        if count > MOST_ON_A_SHEET:
            raise InputError(
                f"{count} pictures are too many for one question.",
                evidence=[f"The server takes {most}, or {MOST_ON_A_SHEET} on one sheet."],
                next_step="give fewer, or ask about each by itself with --each",
            )
        if not self._told:
            self._told = True
            self._emit(
                Note(f"The server takes {most} at a time, so the {count} pictures share one.")
            )
        pixels = pixel_budget(attempt, 1)
        tiles = [load(each, pixels) for each in self._pictures]
        sheet = contact_sheet(tiles, [str(number + 1) for number in range(count)], pixels)
        return [picture_part(sheet, attempt), text_part(f"These are {count} numbered pictures.\n")]


def capacity(attempt: Attempt) -> int:
    """How many pictures fit one request, each at the model's smallest size."""
    served, vision = attempt.served, _vision(attempt)
    if served.max_images < 1:
        return 1
    tokens = media_tokens(attempt.question, served)
    if attempt.scale < 0.5 and not served.is_cosmos:
        # Smaller pictures did not help, so this model has a fixed price for each.
        return 1
    if tokens is None:
        return served.max_images
    each = vision.tokens_per_image or vision.min_image_pixels // vision.token_edge**2 + 16
    return max(1, min(served.max_images, tokens // each))


def pixel_budget(attempt: Attempt, count: int) -> int:
    """The most pixels for each of `count` pictures."""
    limits, vision = attempt.served.limits, _vision(attempt)
    pixels = limits.max_image_pixels if limits else _PIXELS_WHEN_UNTOLD
    tokens = media_tokens(attempt.question, attempt.served)
    if tokens is not None and vision.family != "tiled":
        pixels = min(pixels, (tokens // max(count, 1) - 2) * vision.token_edge**2)
    return max(int(pixels * attempt.scale), vision.min_image_pixels)


def picture_part(picture: Image.Image, attempt: Attempt) -> Part:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=_JPEG_QUALITY - attempt.number)
    url = "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
    return {"type": "image_url", "image_url": {"url": url}}


def load(media: Media, max_pixels: int) -> Image.Image:
    picture = _upright(media)
    scale = min(1.0, (max_pixels / (picture.width * picture.height)) ** 0.5)
    return picture.resize((max(1, int(picture.width * scale)), max(1, int(picture.height * scale))))


def original_size(media: Media) -> tuple[int, int]:
    return _upright(media).size


def _upright(media: Any) -> Image.Image:
    try:
        if isinstance(media, bytes):
            media = Image.open(io.BytesIO(media))
        elif isinstance(media, str | os.PathLike):
            media = Image.open(Path(media))
        elif not isinstance(media, Image.Image):
            media = Image.fromarray(media)
        return ImageOps.exif_transpose(media).convert("RGB")
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"Cannot read the picture: {error}") from error


def _vision(attempt: Attempt) -> Vision:
    return attempt.served.limits.vision if attempt.served.limits else Vision()
