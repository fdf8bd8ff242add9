"""A question from the page, about a camera's newest frame or an upload."""

import base64
import io
from collections.abc import Generator
from pathlib import Path
from typing import Any, Literal

from PIL import Image

from jetson_kit.client.api import Answer, Client
from jetson_kit.watch.sampling.frames import Frame

Mode = Literal["answer", "think", "locate", "caption"]
Line = dict[str, Any]

_CAMERA_EDGE = 1280
_CAPTION_TOKENS = 96


def answer_lines(
    client: Client, prompt: str, mode: Mode, subject: Frame | Path
) -> Generator[Line, None, None]:
    # As a JPEG, which takes a twentieth of the memory while the model works.
    media = subject if isinstance(subject, Path) else subject.jpeg(_CAMERA_EDGE, 88)
    if isinstance(media, bytes) and mode != "caption":
        # Boxes belong on this very frame, not on the live picture.
        yield {"kind": "picture", "url": data_url(media)}
    if mode == "locate":
        yield _ending(client.locate(prompt, media), media)
        return
    options: dict[str, Any] = {"max_tokens": _CAPTION_TOKENS, "temperature": 0}
    options = options if mode == "caption" else {"think": mode == "think"}
    for piece in client.stream(prompt, media, **options):
        yield _ending(piece, media) if isinstance(piece, Answer) else vars(piece)


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _ending(reply: Answer, media: bytes | Path) -> Line:
    boxes = []
    if reply.boxes:
        with Image.open(io.BytesIO(media) if isinstance(media, bytes) else media) as picture:
            wide, high = picture.size
        boxes = [
            {"label": b.label, "region": [b.x1 / wide, b.y1 / high, b.x2 / wide, b.y2 / high]}
            for b in reply.boxes
        ]
    return {"kind": "done", "cut_off": reply.cut_off, "boxes": boxes}
