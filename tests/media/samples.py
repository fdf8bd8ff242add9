"""Pictures and clips whose content says what became of them."""

import base64
import io
import struct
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
    flips=(False, False),
    draw=numbered,
    gop=24,
    x264=None,
    sar=None,
    **muxer,
):
    """Frame `i` is `draw(i, size)`. With `times_ms`, the frame rate varies."""
    output = io.BytesIO()
    with av.open(output, "w", format=kind, options=muxer) as container:
        options = {"preset": "veryfast", "sc_threshold": "0"} if codec == "libx264" else {}
        options |= x264 or {}
        stream = container.add_stream(codec, rate=fps, options={"g": str(gop), **options})
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if sar:
            stream.codec_context.sample_aspect_ratio = sar
        if times_ms:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation or any(flips):
            stream.set_display_rotation(rotation, *flips)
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


def animation(kind, durations_ms, size=(160, 96)):
    first, *rest = (numbered(number, size) for number in range(len(durations_ms)))
    return encoded(first, kind, save_all=True, append_images=rest, duration=durations_ms)


def _box(name, *parts):
    body = b"".join(parts)
    return struct.pack(">I4s", 8 + len(body), name) + body


def heic(image, brand=b"heic"):
    """One HEVC frame in HEIF's boxes."""
    movie = io.BytesIO()
    with av.open(movie, "w", format="mp4") as container:
        options = {"x265-params": "log-level=none:pools=none:bframes=0", "preset": "ultrafast"}
        stream = container.add_stream("libx265", 1, options, width=image.width, height=image.height)
        frame = av.VideoFrame.from_image(image)
        frame.pts = 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    with av.open(io.BytesIO(movie.getvalue())) as container:
        config = container.streams.video[0].codec_context.extradata
        coded = bytes(next(container.demux()))
    full, start = bytes(4), _box(b"ftyp", brand, bytes(4), b"mif1heic")
    properties = _box(b"hvcC", config), _box(b"ispe", full, struct.pack(">II", *image.size))

    def meta(offset):
        return _box(
            b"meta",
            full,
            _box(b"hdlr", full, bytes(4), b"pict", bytes(13)),
            _box(b"pitm", full, b"\0\1"),
            _box(b"iloc", full, struct.pack(">BBHHHHII", 0x44, 0, 1, 1, 0, 1, offset, len(coded))),
            _box(b"iinf", full, b"\0\1", _box(b"infe", b"\2\0\0\0\0\1\0\0hvc1\0")),
            _box(
                b"iprp",
                _box(b"ipco", *properties),
                _box(b"ipma", full, struct.pack(">IHBBB", 1, 1, 2, 0x81, 2)),
            ),
        )

    return start + meta(len(start + meta(0)) + 8) + _box(b"mdat", coded)


def dahua(frames, size=(160, 96), fps=10):
    """H.264 in the DHAV frames of Dahua's recorders."""
    output = b""
    with av.open(io.BytesIO(clip(frames, size, fps, kind="h264"))) as container:
        for number, packet in enumerate(each for each in container.demux() if each.size):
            about = bytes([0x80, 0, size[0] // 8, size[1] // 8, 0x81, 0, 2, fps])
            length, ms = 24 + len(about) + packet.size + 8, number * 1000 // fps
            date = 24 << 26 | 1 << 22 | 1 << 17 | ms // 1000
            kind = 0xFD if packet.is_keyframe else 0xFC
            output += struct.pack("<4sB3xIIIHBx", b"DHAV", kind, number, length, date, ms, 8)
            output += about + bytes(packet) + struct.pack("<4sI", b"dhav", length)
    return output


def deep(pixels, form, codec, kind="image2pipe", frames=1):
    """An array of 16-bit values, written by FFmpeg in the pixel format `form`."""
    output = io.BytesIO()
    with av.open(output, "w", format=kind) as container:
        height, width = pixels.shape[:2]
        stream = container.add_stream(codec, 5, width=width, height=height, pix_fmt=form)
        for _ in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format=form)))
        container.mux(stream.encode(None))
    return output.getvalue()
