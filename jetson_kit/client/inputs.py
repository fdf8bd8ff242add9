"""Pictures and clips as callers hold them: paths, bytes, PIL images and arrays."""

import io
import os
import re
from pathlib import Path
from typing import Any, Protocol

from PIL import Image, ImageOps

from jetson_kit.errors import InputError, UsageError
from jetson_kit.media.clip_info import ClipInfo
from jetson_kit.media.clips import probe_clip
from jetson_kit.media.kinds import kind_of
from jetson_kit.media.levels import STRETCHED
from jetson_kit.media.picture_files import MAX_JPEG_PIXELS
from jetson_kit.media.pictures import Picture, open_picture
from jetson_kit.media.source import NotVideoError, Source, name_of
from jetson_kit.planning.limits import Vision
from jetson_kit.planning.tokens import fitted_size


class Array(Protocol):
    @property
    def __array_interface__(self) -> dict[str, Any]: ...


Media = str | os.PathLike[str] | bytes | Image.Image | Array
Input = Source | Image.Image
"""An image here is upright and RGB."""

_TRIAL_PIXELS = 64 * 64
_MISTYPED_CAMERA = re.compile(r"rtsps?(:|//)|[^/]*:.*@\d+(\.\d+){3}", re.IGNORECASE)


def as_input(media: Media) -> Input:
    if isinstance(media, bytes | bytearray | memoryview):
        return bytes(media)
    if isinstance(media, str | os.PathLike):
        return _file(os.fspath(media))
    held: Any = media
    try:
        return _in_memory(held if isinstance(held, Image.Image) else Image.fromarray(held))
    except (AttributeError, OSError, TypeError, ValueError) as error:
        raise InputError(
            f"This {type(media).__name__} cannot be used as a picture: {error}.",
            next_step="give a path, bytes, a PIL image, or a height x width x 3 uint8 array",
        ) from error


def clip_info(source: Input) -> ClipInfo | None:
    """None for a picture. The content decides."""
    if isinstance(source, Image.Image) or kind_of(source) == "picture":
        return None
    try:
        return probe_clip(source)
    except NotVideoError as error:
        raise InputError(
            f"{name_of(source, 'The data')} is not a picture or a video that can be read.",
            evidence=error.evidence,
            next_step="give a JPEG, PNG, WebP or HEIC picture, or an MP4, MOV or MKV clip",
        ) from error


def still(media: Media, at_s: float | None) -> Input:
    """A picture, or the frame that a clip shows at that time."""
    source = as_input(media)
    if isinstance(source, Image.Image) or not (info := clip_info(source)):
        if at_s is not None:
            raise UsageError("Only a clip has moments to choose from.", next_step="give no time")
        return source
    if at_s is None:
        raise InputError(
            "Boxes, points and trajectories are found in one frame, and this is a clip.",
            next_step="choose its moment with --start 12.5, or in Python with at_s=12.5",
        )
    if not 0 <= at_s <= info.duration_s:
        raise InputError(
            f"{name_of(source, 'The clip')} lasts {info.duration_s:.1f} s, "
            f"and has nothing at {at_s:g} s.",
            next_step="choose a moment within it",
        )
    from jetson_kit.media.decoding import frames_at

    (frame,) = frames_at(source, info, [at_s], info.size, threads=1)
    return frame


def load(source: Input, max_pixels: int = MAX_JPEG_PIXELS, vision: Vision | None = None) -> Picture:
    if not isinstance(source, Image.Image):
        return open_picture(source, max_pixels, vision)
    size = fitted_size(source.size, max_pixels, vision)
    changes = (STRETCHED,) if source.info.get(STRETCHED) else ()
    scaled = source.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
    return Picture(scaled, source.size, changes)


def check_readable(media: Media) -> None:
    source = as_input(media)
    if clip_info(source) is None:
        load(source, _TRIAL_PIXELS)


def refuse_address(name: str) -> None:
    if "://" in name or name.startswith("data:"):
        # The address is not repeated: it may hold a password.
        raise InputError("A URL cannot be read here.", next_step="download it, and give its path")
    if _MISTYPED_CAMERA.match(name):
        raise InputError(
            "That is not a camera's address.", next_step="write rtsp://USER:PASSWORD@HOST:554/PATH"
        )
    if "\0" in name:
        raise InputError(f"{name!r} is not a file's name.")


def _file(name: str) -> Path:
    refuse_address(name)
    path = Path(name)
    if os.path.exists(path) and not path.is_file():
        raise InputError(f"{path} is not a file.", next_step="name a picture or a clip")
    return path


def _in_memory(image: Image.Image) -> Input:
    if not (image.width and image.height):
        raise ValueError("it is empty")
    upright = ImageOps.exif_transpose(image) or image
    if upright.mode == "RGB":
        return upright
    # Depth, CMYK and transparency are then treated as they are in a file.
    if upright.has_transparency_data:
        upright = upright.convert("RGBA")
    elif not upright.mode.startswith(("I", "F")):
        return upright.convert("RGB")
    stored = io.BytesIO()
    upright.save(stored, "TIFF", compression="raw")
    return stored.getvalue()
