"""Pictures and clips whose content says what became of them."""

import base64
import io
from fractions import Fraction

import av
from PIL import Image

RED, BLUE = (220, 20, 20), (20, 20, 220)
_BITS = 10


def encoded(image, kind="JPEG", **options):
    output = io.BytesIO()
    image.save(output, kind, **options)
    return output.getvalue()


def red_over_blue(size):
    image = Image.new("RGB", size, BLUE)
    image.paste(RED, (0, 0, size[0], size[1] // 2))
    return image


def jpeg(size=(1280, 720)):
    return encoded(red_over_blue(size))


def sideways_jpeg(size=(400, 600)):
    """Stored on its side, as a phone does. Upright, it is `red_over_blue(size)`."""
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(red_over_blue(size).transpose(Image.Transpose.ROTATE_90), exif=exif)


def grey_16_bit(size=(320, 240), level=0x8080):
    return encoded(Image.new("I;16", size, level), "PNG")


def is_near(colour, expected):
    return all(abs(got - want) < 25 for got, want in zip(colour, expected, strict=True))


def is_red_over_blue(image):
    width, height = image.size
    return all(
        is_near(image.getpixel((x, height // 4)), RED)
        and is_near(image.getpixel((x, height * 3 // 4)), BLUE)
        for x in (width // 4, width * 3 // 4)
    )


def data_url(data, media_type="image/jpeg"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def from_data_url(url):
    return base64.b64decode(url.partition(",")[2])


def numbered(number, size):
    """The number in binary, as black and white bars."""
    bars = Image.new("L", (_BITS, 1))
    bars.putdata([255 * (number >> bit & 1) for bit in range(_BITS)])
    return bars.resize(size, Image.Resampling.NEAREST).convert("RGB")


def number_of(image):
    places = [(int((bit + 0.5) * image.width / _BITS), image.height // 2) for bit in range(_BITS)]
    return sum((image.getpixel(place)[1] > 127) << bit for bit, place in enumerate(places))


def clip(
    frames=100,
    size=(320, 192),
    fps=10,
    *,
    times_ms=None,
    kind="mp4",
    codec="libx264",
    rotation=0,
    draw=numbered,
    gop=24,
    **muxer,
):
    """Frame `i` is `draw(i, size)`. With `times_ms`, the frame rate varies."""
    output = io.BytesIO()
    with av.open(output, "w", format=kind, options=muxer) as container:
        options = {"preset": "veryfast", "sc_threshold": "0"} if codec == "libx264" else {}
        stream = container.add_stream(codec, rate=fps, options={"g": str(gop), **options})
        stream.width, stream.height = size
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if times_ms:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, stamp in enumerate(times_ms or range(frames)):
            frame = av.VideoFrame.from_image(draw(index, size))
            frame.pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return output.getvalue()


def frames_of(data):
    """The pictures of a clip, and its frame rate."""
    with av.open(io.BytesIO(data)) as container:
        rate = container.streams.video[0].average_rate
        return [frame.to_image() for frame in container.decode(video=0)], rate
