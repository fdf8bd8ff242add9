"""A question from the page, about a camera's newest frame or an uploaded file."""

import base64
from collections.abc import Generator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal

from PIL import Image

from jetson_kit.client.api import Answer, Client
from jetson_kit.dashboard.uploads import PICTURE_EDGE
from jetson_kit.media.pictures import open_picture
from jetson_kit.watch.sampling.frames import Frame

Mode = Literal["answer", "think", "locate", "caption"]
Line = dict[str, Any]

_CAPTION_TOKENS = 96


def answer_lines(
    client: Client, prompt: str, mode: Mode, subject: Frame | Path
) -> Generator[Line, None, None]:
    media: Image.Image | Path
    if isinstance(subject, Path) and subject.suffix != ".jpg":
        media = subject
    else:
        media = (
            open_picture(subject, PICTURE_EDGE**2).image
            if isinstance(subject, Path)
            else subject.picture()
        )
        if mode != "caption":
            # Boxes belong on this very frame, not on the live picture.
            jpeg = base64.b64encode(
                Frame(media, datetime.now(timezone.utc), 0).jpeg(960, 80)
            ).decode()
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
