"""Any picture, as a model should see it: upright, 8-bit RGB, and no larger than a cap."""

import base64
import io
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags, Image

from jetson_kit.media import heif, levels
from jetson_kit.media.picture_files import (
    COMMON_FORMATS,
    is_animated,
    is_mjpeg,
    open_image,
    reading,
)
from jetson_kit.media.source import Source, opened
from jetson_kit.planning.limits import Vision
from jetson_kit.planning.tokens import Size, fitted_size

_FIRST_FRAME = "taken as the first frame of a clip"
_JPEG_QUALITY = 92
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)


@dataclass(frozen=True)
class Picture:
    image: Image.Image
    original_size: Size
    """Upright, before scaling: the frame of reference for boxes."""
    changes: tuple[str, ...] = ()


@dataclass(frozen=True)
class EncodedPicture:
    data: bytes
    media_type: str
    size: Size
    original_size: Size
    changes: tuple[str, ...] = ()
    """Empty when `data` is the source itself."""

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"


def notable(changes: tuple[str, ...]) -> list[str]:
    """The changes that alter what a picture shows, which a user should be told."""
    return [each for each in changes if each.startswith((levels.STRETCHED, _FIRST_FRAME))]


def open_picture(source: Source, max_pixels: int, vision: Vision | None = None) -> Picture:
    """Decode a picture. With `vision`, one that is scaled lands on the model's own grid."""
    with reading(source) as image:
        return _decoded(source, image, max_pixels, vision)


def fit_picture(source: Source, max_pixels: int, vision: Vision | None = None) -> EncodedPicture:
    """The bytes to send: the source's own if it is sound and needs no change, else a JPEG."""
    with reading(source) as image:
        size, kind = image.size, image.format
        if not _is_ready(image, max_pixels, vision):
            return encode_picture(_decoded(source, image, max_pixels, vision))
        if kind == "PNG":
            image.verify()
        else:
            image.draft("L", (1, 1))
            image.load()
        data = source.read_bytes() if isinstance(source, Path) else source
        return EncodedPicture(data, f"image/{kind}".lower(), size, size)


def encode_picture(picture: Picture) -> EncodedPicture:
    output = io.BytesIO()
    picture.image.save(output, "JPEG", quality=_JPEG_QUALITY, subsampling=0, comment=b"")
    changes = picture.changes or ("converted to JPEG",)
    return EncodedPicture(
        output.getvalue(), "image/jpeg", picture.image.size, picture.original_size, changes
    )


def _is_ready(image: Image.Image, max_pixels: int, vision: Vision | None) -> bool:
    return (
        image.format in COMMON_FORMATS
        and not (is_animated(image) or is_mjpeg(image) or levels.is_deep_colour(image))
        and image.mode in ("RGB", "L")
        and not image.has_transparency_data
        and _orientation(image) not in _TURNS
        and fitted_size(image.size, max_pixels, vision) == image.size
    )


def _orientation(image: Image.Image) -> int:
    # Pillow turns a TIFF by itself.
    if image.format != "TIFF":
        # A bad EXIF block does not spoil the pixels. PNG's own getexif would decode them all.
        with suppress(Exception):
            return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
    return 1


def _decoded(source: Source, image: Image.Image, max_pixels: int, vision: Vision | None) -> Picture:
    orientation, mode = _orientation(image), image.mode
    stored = image.size
    target = fitted_size(stored, max_pixels, vision)
    changes = [_FIRST_FRAME] if is_animated(image) or is_mjpeg(image) else []
    drafted = image.draft(None, target)
    if image.format == "HEIF":
        image = heif.load_reduced(source, target)
    image, stretched = _eight_bit(source, image)
    if image.size != target:
        box = drafted[1] if drafted else None
        # For shrinking, Hamming is about as sharp as bicubic, in two thirds of the time.
        image = image.resize(target, Image.Resampling.HAMMING, box, reducing_gap=2)
    image = flattened(image)

    changes += [stretched] if stretched else []
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
        changes.append("turned upright")
    if mode != "RGB":
        changes.append(f"converted from {mode.replace(';', '')} to RGB")
    original = (stored[1], stored[0]) if orientation in _SIDEWAYS else stored
    if image.size != original:
        changes.append("scaled from {}x{} to {}x{}".format(*original, *image.size))
    image.info = {}
    return Picture(image, original, tuple(changes))


def flattened(image: Image.Image) -> Image.Image:
    """In RGB, with white behind what is transparent."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bit(source: Source, image: Image.Image) -> tuple[Image.Image, str | None]:
    """Loaded, in a mode that can be resized smoothly. Pillow's own conversion clips values."""
    if levels.is_deep_colour(image):
        with opened(source) as file:
            return levels.stretch_colour(image, lambda: open_image(file))
    image.load()
    if levels.is_deep_grey(image):
        return levels.stretch_grey(image)
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA"), None
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB"), None
