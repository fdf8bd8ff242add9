"""What a question is about: pictures or a stretch of a clip, fitted anew or encoded once."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jetson_kit.client.adapting import RequestAttempt
from jetson_kit.client.clip_fitting import FittedWindow, Stretch, checked_span
from jetson_kit.client.inputs import Input, Media, as_input, clip_info
from jetson_kit.client.pictures import PictureFitter
from jetson_kit.client.question import Part, Question
from jetson_kit.errors import InputError, UsageError
from jetson_kit.events import Emit, ignore
from jetson_kit.units import MIB

# The media's size must not depend on the question, so it leaves room for this one.
_ROOM_FOR = Question("x" * 360, max_tokens=256)
_KEPT_BYTES = 4 * MIB


class Subject:
    """It is fitted to each question, which leaves it the most room."""

    def __init__(
        self,
        media: Sequence[Media],
        start_s: float | None,
        end_s: float | None,
        emit: Emit,
        *,
        thin: bool = False,
    ) -> None:
        sources = [as_input(each) for each in media]
        self.count = len(sources)
        self.clip = _only_clip(sources, start_s, end_s, thin)
        self._pictures = PictureFitter(sources, emit)

    def pictures(self, attempt: RequestAttempt) -> list[Part]:
        return self._pictures(attempt)

    def window(self, attempt: RequestAttempt, start_s: float) -> FittedWindow:
        assert self.clip
        return self.clip.window(attempt, start_s)


class PreparedMedia(Subject):
    """Pictures, or one clip, that reach the server as the same bytes with every question.

    The engine's prefix cache then encodes them once. Threads and clients may share one.
    With `thin`, a clip takes one request however long it is, and may lose a short event.
    """

    def __init__(
        self,
        *media: Media,
        start_s: float | None = None,
        end_s: float | None = None,
        thin: bool = False,
    ) -> None:
        super().__init__(media, start_s, end_s, ignore, thin=thin)
        self._lock = threading.Lock()
        self._attempt: RequestAttempt | None = None
        self._parts: list[Part] | None = None
        self._windows: dict[float, FittedWindow] = {}
        self._kept_bytes = 0

    def pictures(self, attempt: RequestAttempt) -> list[Part]:
        with self._lock:
            attempt = self._for_any_question(attempt)
            if self._parts is None:
                self._parts = super().pictures(attempt)
            return self._parts

    def window(self, attempt: RequestAttempt, start_s: float) -> FittedWindow:
        """A long clip's later windows are encoded again, which gives the same bytes."""
        with self._lock:
            attempt = self._for_any_question(attempt)
            if not (window := self._windows.get(start_s)):
                window = super().window(attempt, start_s)
                if self._kept_bytes < _KEPT_BYTES:
                    self._windows[start_s] = window
                    self._kept_bytes += len(str(window.parts))
            return window

    def _for_any_question(self, attempt: RequestAttempt) -> RequestAttempt:
        asked, served = attempt.question, replace(attempt.served, gives_logprobs=True)
        question = replace(_ROOM_FOR, fps=asked.fps)
        if asked.history is not None:
            question = replace(question, history=(), think=asked.think, max_tokens=None)
        attempt = replace(attempt, question=question, served=served)
        if attempt != self._attempt:
            self._attempt, self._parts, self._windows, self._kept_bytes = attempt, None, {}, 0
        return attempt


def subject_of(
    media: Sequence[Media | PreparedMedia],
    start_s: float | None,
    end_s: float | None,
    emit: Emit,
    *,
    prepare: bool = False,
) -> Subject:
    plain = [each for each in media if not isinstance(each, PreparedMedia)]
    prepared = next((each for each in media if isinstance(each, PreparedMedia)), None)
    if prepared is None and prepare:
        return PreparedMedia(*plain, start_s=start_s, end_s=end_s)
    if prepared is None:
        return Subject(plain, start_s, end_s, emit)
    if len(media) > 1:
        raise UsageError(
            "PreparedMedia must be the only media of its question.",
            next_step="give all the pictures to one PreparedMedia",
        )
    if (start_s, end_s) != (None, None):
        raise UsageError(
            "PreparedMedia has its own start and end.",
            next_step="give start_s and end_s to PreparedMedia",
        )
    return prepared


def _only_clip(
    sources: list[Input], start_s: float | None, end_s: float | None, thin: bool
) -> Stretch | None:
    """None if they are all pictures."""
    for source in sources:
        if isinstance(source, bytes | Path) and (info := clip_info(source)):
            if len(sources) > 1:
                raise InputError(
                    "A clip must be the only file of its question.",
                    next_step="ask about each file by itself with --each",
                )
            return Stretch(source, info, *checked_span(source, info, start_s, end_s), thin)
    if (start_s, end_s) != (None, None):
        raise UsageError("Only a clip has a start and an end.", next_step="leave them out")
    return None
