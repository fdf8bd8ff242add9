import io
import random

import pytest
from PIL import Image, ImageOps, JpegImagePlugin

from jetson_kit.errors import InputError
from jetson_kit.media.picture_files import is_picture
from jetson_kit.media.pictures import fit_picture, open_picture
from jetson_kit.planning.limits import Vision
from tests.media import samples
from tests.media.samples import encoded, is_near

CAP = 307_200


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_picture_that_fits_is_untouched(kind):
    data = encoded(samples.red_over_blue((640, 480)), kind)
    fitted = fit_picture(data, CAP)
    assert (fitted.data, fitted.changes) == (data, ())
    assert fitted.media_type == f"image/{kind.lower()}"


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_every_orientation_ends_upright(kind, orientation):
    stored = samples.red_over_blue((120, 80))
    stored.paste("white", (0, 0, 60, 40))
    exif = Image.Exif()
    exif[0x0112] = orientation
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(stored, "PNG", exif=exif))))
    fitted = fit_picture(encoded(stored, kind, exif=exif), 2400)
    image = Image.open(io.BytesIO(fitted.data))
    assert fitted.original_size == expected.size == (image.width * 2, image.height * 2)
    assert 0x0112 not in image.getexif()
    for x, y in ((5, 5), (image.width - 5, 5), (5, image.height - 5)):
        assert is_near(image.getpixel((x, y)), expected.getpixel((2 * x, 2 * y)))


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "seen"),
    [
        ("I;16", 0x8080, "PNG", (128, 128, 128)),
        ("I;16B", 0x4040, "TIFF", (64, 64, 64)),
        ("I;16", 0x4040, "PPM", (64, 64, 64)),
        ("F", 0.25, "TIFF", (64, 64, 64)),
        ("CMYK", (0, 255, 255, 0), "JPEG", (255, 0, 0)),
        ("RGBA", (0, 0, 0, 0), "PNG", (255, 255, 255)),
        ("LA", (0, 128), "PNG", (127, 127, 127)),
        ("P", (0, 0, 255), "GIF", (0, 0, 255)),
        ("1", 1, "BMP", (255, 255, 255)),
    ],
)
@pytest.mark.parametrize("cap", [CAP, 400])
def test_every_mode_keeps_its_look(mode, colour, kind, seen, cap):
    fitted = fit_picture(encoded(Image.new(mode, (64, 48), colour), kind), cap)
    assert is_near(Image.open(io.BytesIO(fitted.data)).getpixel((5, 5)), seen)


def test_a_large_jpeg_is_decoded_at_a_reduced_size(monkeypatch):
    data, decoded = samples.jpeg((4000, 3000)), []
    monkeypatch.setattr(
        JpegImagePlugin.JpegImageFile, "load_end", lambda image: decoded.append(image.size)
    )
    picture = open_picture(data, CAP, Vision("qwen3_vl"))
    assert decoded == [(1000, 750)]
    assert (picture.image.size, picture.original_size) == ((640, 480), (4000, 3000))
    assert samples.is_red_over_blue(picture.image)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("kept", [0, 0.002, 0.5])
@pytest.mark.parametrize("cap", [CAP, 400])
def test_a_cut_picture_is_damaged(kind, kept, cap):
    data = encoded(Image.frombytes("L", (200, 200), random.Random(0).randbytes(40_000)), kind)
    with pytest.raises(InputError, match="damaged"):
        fit_picture(data[: int(len(data) * kept)], cap)


def test_too_many_pixels_are_refused_from_the_header():
    with pytest.raises(InputError, match="too many pixels"):
        fit_picture(b"P5 9000 9000 255 ", CAP)


def test_files_are_read_and_named(tmp_path):
    path = tmp_path / "a.jpg"
    with pytest.raises(InputError, match=r"Cannot read .*a\.jpg"):
        fit_picture(path, CAP)
    path.write_bytes(samples.jpeg((64, 64)))
    assert is_picture(path) and not is_picture(samples.clip(2))
    assert fit_picture(path, CAP).data == path.read_bytes()
    assert samples.is_red_over_blue(open_picture(path, CAP).image)
