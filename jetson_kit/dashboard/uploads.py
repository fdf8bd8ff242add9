"""The user's own pictures and clips. The browser decodes them, and sends small JPEGs.

Decoding one 1080p video here would take more than the dashboard's whole row of the memory plan.
"""

import io
import secrets
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
from PIL import Image

from jetson_kit.errors import InputError
from jetson_kit.units import MIB

MOST_UPLOAD_BYTES = 64 * MIB
PICTURE_EDGE, CLIP_EDGE = 1024, 640

_MOST_FRAMES = 300
_MOST_JPEG_BYTES = 2 * MIB
_KEPT_UPLOADS = 4


class Uploads:
    """The last few files, on disk. The page knows them by a random name only."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept: deque[Path] = deque()

    def new_path(self) -> Path:
        return self._folder / secrets.token_hex(8)

    def keep(self, sent: Path, fps: float | None) -> str:
        """`sent` is one JPEG, or with `fps` a clip's, each after its length in four bytes."""
        path = sent.with_suffix(".mov" if fps else ".jpg")
        with sent.open("rb") as file:
            if fps is None:
                path.write_bytes(_checked(file.read(_MOST_JPEG_BYTES + 1), PICTURE_EDGE)[0])
            else:
                _write_clip(path, list(_positions(file)), file, fps)
        self._kept.append(path)
        while len(self._kept) > _KEPT_UPLOADS:
            self._kept.popleft().unlink(missing_ok=True)
        return path.name

    def find(self, name: str) -> Path:
        for path in list(self._kept):
            if path.name == name and path.exists():
                return path
        raise InputError("That upload is gone.", next_step="choose the file again")


def _positions(file: BinaryIO) -> Iterator[tuple[int, int, tuple[int, int]]]:
    """Each frame's place, length and size. All are checked before any is written."""
    for _ in range(_MOST_FRAMES + 1):
        if not (header := file.read(4)):
            return
        place, length = file.tell(), min(int.from_bytes(header, "little"), _MOST_JPEG_BYTES + 1)
        yield place, length, _checked(file.read(length), CLIP_EDGE)[1]
    raise InputError(f"A clip may have at most {_MOST_FRAMES} frames.")


def _write_clip(
    path: Path, frames: list[tuple[int, int, tuple[int, int]]], file: BinaryIO, fps: float
) -> None:
    """The JPEGs become its frames as they are, so nothing is decoded."""
    if len(frames) < 2 or len({size for _, _, size in frames}) > 1:
        raise InputError("A clip needs two frames or more, all of one size.")
    rate = Fraction(fps).limit_denominator(1000)
    with av.open(str(path), "w") as clip:
        stream = clip.add_stream("mjpeg", rate, {"threads": "1"})
        assert isinstance(stream, av.VideoStream)
        (stream.width, stream.height), stream.pix_fmt = frames[0][2], "yuvj420p"
        for number, (place, length, _) in enumerate(frames):
            file.seek(place)
            packet = av.Packet(file.read(length))
            packet.stream, packet.time_base, packet.is_keyframe = stream, 1 / rate, True
            packet.pts, packet.dts, packet.duration = number, number, 1
            clip.mux(packet)


def _checked(jpeg: bytes, edge: int) -> tuple[bytes, tuple[int, int]]:
    try:
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as picture:
            if len(jpeg) <= _MOST_JPEG_BYTES and max(picture.size) <= edge:
                return jpeg, picture.size
    except (OSError, Image.DecompressionBombError):
        pass
    raise InputError(f"The page must send JPEGs of at most {edge} pixels a side.")
