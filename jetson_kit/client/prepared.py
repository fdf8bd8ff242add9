"""Media that is encoded once, for several questions."""

import threading
from dataclasses import replace
from pathlib import Path

from jetson_kit.client.adapting import RequestAttempt
from jetson_kit.client.clips import ClipFitter
from jetson_kit.client.inputs import Input, Media, as_input, clip_info
from jetson_kit.client.pictures import PictureFitter
from jetson_kit.client.question import Part, Question
from jetson_kit.client.session import MediaFitter
from jetson_kit.errors import InputError
from jetson_kit.events import ignore
from jetson_kit.media.clip_info import ClipInfo
from jetson_kit.media.source import Source

# The media's size must not depend on the question, so it leaves room for this one.
_ROOM_FOR = Question("x" * 360, max_tokens=256)


class PreparedMedia:
    """Pictures, or one clip, that reach the server as the same bytes with every question.

    The engine's prefix cache then encodes them once. A clip is thinned to fit one request.
    Threads and clients may share one.
    """

    def __init__(self, *media: Media) -> None:
        sources = [as_input(each) for each in media]
        clip = only_clip(sources)
        self._fit: MediaFitter = (
            ClipFitter(*clip, ignore, one_window=True) if clip else PictureFitter(sources, ignore)
        )
        self._lock = threading.Lock()
        self._last: tuple[RequestAttempt, list[Part]] | None = None

    def __call__(self, attempt: RequestAttempt) -> list[Part]:
        served = replace(attempt.served, gives_logprobs=True)
        attempt = replace(attempt, question=_ROOM_FOR, served=served)
        with self._lock:
            if self._last is None or self._last[0] != attempt:
                self._last = attempt, self._fit(attempt)
            return self._last[1]


def only_clip(sources: list[Input]) -> tuple[Source, ClipInfo] | None:
    """None if they are all pictures."""
    for source in sources:
        if isinstance(source, bytes | Path) and (info := clip_info(source)):
            if len(sources) > 1:
                raise InputError(
                    "A clip must be the only file of its question.",
                    next_step="ask about each file by itself with --each",
                )
            return source, info
    return None
