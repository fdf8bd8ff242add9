"""Any picture, as a model should see it: upright, 8-bit RGB, and no larger than a cap."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from PIL import ExifTags, Image, UnidentifiedImageError

from jetson_kit.errors import InputError
from jetson_kit.media.source import Source, name_of, opened
from jetson_kit.planning.limits import Vision
from jetson_kit.planning.tokens import Size, fitted_size

MAX_JPEG_PIXELS = 120_000_000
MAX_OTHER_PIXELS = 64_000_000
"""Only JPEG can be decoded at a reduced size. The rest take 4 bytes a pixel."""

_COMMON_FORMATS = ("JPEG", "PNG")
# A list, because some of Pillow's other formats start outside programs.
_OTHER_FORMATS = ("WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypheim", b"ftypheis", b"ftyphevc", b"ftyphevx")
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


def is_picture(source: Source) -> bool:
    """Whether it starts like a picture. It may still be damaged."""
    with opened(source) as file:
        head = file.read(16)
    # PyAV would open a HEIC photo as a clip, and show one tile of it.
    if head[4:12] in _HEIC_BRANDS:
        return True
    Image.init()
    accepts = (
        Image.OPEN[name][1] for name in _COMMON_FORMATS + _OTHER_FORMATS if name in Image.OPEN
    )
    return any(accept is not None and accept(head) for accept in accepts)


def open_picture(source: Source, max_pixels: int, vision: Vision | None = None) -> Picture:
    """Decode a picture. With `vision`, one that is scaled lands on the model's own grid."""
    with _reading(source) as image:
        return _decoded(image, max_pixels, vision)


def fit_picture(source: Source, max_pixels: int, vision: Vision | None = None) -> EncodedPicture:
    """The bytes to send: the source's own if it is sound and needs no change, else a JPEG."""
    with _reading(source) as image:
        size, kind = image.size, image.format
        if not _is_ready(image, max_pixels, vision):
            return encode_picture(_decoded(image, max_pixels, vision))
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


@contextmanager
def _reading(source: Source) -> Iterator[Image.Image]:
    name = name_of(source, "The picture")
    # The size is checked here, and odd metadata is no concern of the user's.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    too_large = InputError(
        f"{name} has too many pixels: the limit is {MAX_JPEG_PIXELS // 10**6} million for a JPEG, "
        f"and {MAX_OTHER_PIXELS // 10**6} million for other formats.",
        next_step="scale it down first",
    )
    with opened(source) as file:
        if file.read(12)[4:] in _HEIC_BRANDS:
            raise InputError(
                f"{name} is a HEIC photo, which cannot be read.",
                next_step="export it as JPEG, or convert it: heif-convert FILE photo.jpg",
            )
        try:
            try:
                image = Image.open(file, formats=_COMMON_FORMATS)
            except UnidentifiedImageError:
                Image.init()
                image = Image.open(file, formats=[f for f in _OTHER_FORMATS if f in Image.OPEN])
            is_jpeg = image.format in ("JPEG", "MPO")
            if image.width * image.height > (MAX_JPEG_PIXELS if is_jpeg else MAX_OTHER_PIXELS):
                raise Image.DecompressionBombError
            yield image
        except Image.DecompressionBombError:
            raise too_large from None
        except UnidentifiedImageError:
            raise InputError(
                f"{name} is damaged, or is not a JPEG, PNG, WebP, GIF, BMP, TIFF, PNM or AVIF.",
                next_step="save it again as JPEG or PNG",
            ) from None
        # Pillow's decoders raise nearly every built-in error on bad data.
        except Exception as error:
            raise InputError(
                f"{name} is damaged: {error}.", next_step="copy or save it again"
            ) from error


def _is_ready(image: Image.Image, max_pixels: int, vision: Vision | None) -> bool:
    return (
        image.format in _COMMON_FORMATS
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


def _decoded(image: Image.Image, max_pixels: int, vision: Vision | None) -> Picture:
    orientation, mode = _orientation(image), image.mode
    stored = image.size
    target = fitted_size(stored, max_pixels, vision)
    drafted = image.draft(None, target)
    image.load()
    image = _eight_bit(image)
    if image.size != target:
        box = drafted[1] if drafted else None
        # For shrinking, Hamming is about as sharp as bicubic, in two thirds of the time.
        image = image.resize(target, Image.Resampling.HAMMING, box, reducing_gap=2)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if image.mode != "RGB":
        image = image.convert("RGB")

    changes = []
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


def _eight_bit(image: Image.Image) -> Image.Image:
    """In a mode that can be resized smoothly. Pillow's own conversion clips deep pictures."""
    if image.mode.startswith(("I", "F")):
        deep = image if image.mode in ("I;16", "I", "F") else image.convert("I")
        low, high = cast(tuple[float, float], deep.getextrema())
        full = 1 if image.mode == "F" else 65535
        if low >= 0 and high <= full:
            low, high = 0, full
        scale = 255 / ((high - low) or 1)
        return deep.point(lambda value: value * scale + (0.5 - low * scale)).convert("L")
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")
