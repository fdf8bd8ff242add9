"""A question from the page, about a camera's newest frame or an uploaded file."""

import base64
import secrets
from collections import deque
from collections.abc import Generator
from pathlib import Path
from typing import Any, Literal

from PIL import Image

from jetson_kit.client.api import Answer, Client
from jetson_kit.errors import InputError
from jetson_kit.media.clips import probe_clip
from jetson_kit.media.kinds import kind_of
from jetson_kit.media.picture_files import reading
from jetson_kit.media.pictures import open_picture
from jetson_kit.units import MIB
from jetson_kit.watch.clock import utc_now
from jetson_kit.watch.sampling.frames import Frame

Mode = Literal["answer", "think", "locate", "caption"]
Line = dict[str, Any]

MOST_UPLOAD_BYTES = 200 * MIB
_MOST_PIXELS = 1920 * 1088
_KEPT_UPLOADS = 4
_CAPTION_TOKENS = 96


class Uploads:
    """The last few files, on disk. The page knows them by a random name only."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept: deque[Path] = deque()

    def new_path(self) -> Path:
        self._kept.append(self._folder / secrets.token_hex(8))
        while len(self._kept) > _KEPT_UPLOADS:
            self._kept.popleft().unlink(missing_ok=True)
        return self._kept[-1]

    def find(self, name: str) -> Path:
        for path in self._kept:
            if path.name == name and path.exists():
                return path
        raise InputError("That upload is gone.", next_step="choose the file again")


def check_upload(path: Path) -> str:
    """`picture` or `clip`. The page scales large pictures, since decoding one takes much memory."""
    kind = kind_of(path)
    if kind is None:
        raise InputError("That file is neither a picture nor a video that can be read.")
    if kind == "clip":
        width, height = probe_clip(path).size
    else:
        with reading(path) as picture:
            width, height = picture.size
    if width * height > _MOST_PIXELS:
        raise InputError(
            f"This {kind} is {width}x{height}. The dashboard opens at most 1920x1080 pixels.",
            next_step="use jetson-cosmos ask, which takes any size",
        )
    return kind


def answer_lines(
    client: Client, prompt: str, mode: Mode, subject: Frame | Path
) -> Generator[Line, None, None]:
    media: Image.Image | Path
    if isinstance(subject, Path) and kind_of(subject) == "clip":
        media = subject
    else:
        media = (
            open_picture(subject, _MOST_PIXELS).image
            if isinstance(subject, Path)
            else subject.picture()
        )
        if mode != "caption":
            # Boxes belong on this very frame, not on the live picture.
            jpeg = base64.b64encode(Frame(media, utc_now(), 0).jpeg(960, 80)).decode()
            yield {"kind": "picture", "url": f"data:image/jpeg;base64,{jpeg}"}
    if mode == "locate":
        yield _ending(client.locate(prompt, media), media)
        return
    options: dict[str, Any] = {"max_tokens": _CAPTION_TOKENS, "temperature": 0}
    options = options if mode == "caption" else {"think": mode == "think"}
    for piece in client.stream(prompt, media, **options):
        yield _ending(piece, media) if isinstance(piece, Answer) else vars(piece)


def _ending(reply: Answer, media: Image.Image | Path) -> Line:
    width, height = (1, 1) if isinstance(media, Path) else media.size
    boxes = [
        {"label": b.label, "region": [b.x1 / width, b.y1 / height, b.x2 / width, b.y2 / height]}
        for b in reply.boxes
    ]
    return {"kind": "done", "cut_off": reply.cut_off, "boxes": boxes}
