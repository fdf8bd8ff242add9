"""A clip of any length: each window is asked about, and their answers become one."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from jetson_kit.client.adapting import RequestAttempt
from jetson_kit.client.answers import Answer, Piece, Score, Window, total_usage
from jetson_kit.client.clip_fitting import FittedWindow, Stretch
from jetson_kit.client.errors import InvalidAnswerError
from jetson_kit.client.merging import Merger
from jetson_kit.client.question import Part, Question, text_part
from jetson_kit.client.session import AnswerStream, ChatSession
from jetson_kit.client.timeline import Shift, span_text
from jetson_kit.events import Emit, Note, Progress

WindowFitter = Callable[[RequestAttempt, float], FittedWindow]
"""The window that starts at a time, fitted to an attempt."""


class _Turn:
    """One window's request. Only the attempt that the server accepts settles where it ends."""

    fitted: FittedWindow

    def __init__(self, fit: WindowFitter, start_s: float, prompt: str, length_s: float) -> None:
        self._fit, self._start_s, self._prompt, self._length_s = fit, start_s, prompt, length_s

    def __call__(self, attempt: RequestAttempt) -> list[Part]:
        window = self.fitted = self._fit(attempt, self._start_s)
        is_a_part = window.start_s > 0 or window.end_s < self._length_s
        hint = self.shift.hint() if is_a_part and not window.sent_as else ""
        return [*window.parts, text_part(hint)] if hint else window.parts

    @property
    def shift(self) -> Shift:
        """Frames that go as pictures carry their time in the whole clip."""
        window = self.fitted
        start_s = 0 if window.sent_as else window.start_s
        return Shift(start_s, window.end_s - window.start_s, self._prompt)


class ClipQuestion:
    def __init__(
        self, session: ChatSession, question: Question, clip: Stretch, fit: WindowFitter, emit: Emit
    ) -> None:
        self._session, self._question = session, question
        self._clip, self._fit, self._emit = clip, fit, emit

    def ask(self, *, live: bool, per_window: bool) -> AnswerStream:
        windows = []
        for turn in self._turns():
            reply = yield from self._ask_window(turn, live, per_window)
            windows.append(
                Window(round(turn.fitted.start_s, 3), round(turn.fitted.end_s, 3), reply)
            )
        if len(windows) == 1:
            return replace(windows[0].reply, windows=tuple(windows))
        listed = _listed(windows, as_json=self._question.schema is not None)
        if per_window:
            return listed
        merger = Merger(self._session, self._question, self._emit)
        merged = yield from merger.merged(windows, live=live)
        return replace(
            listed,
            answer=merged.answer,
            data=merged.data,
            finish_reason="length" if merged.cut_off else listed.finish_reason,
            usage=total_usage(listed, merged),
        )

    def score(self) -> Score:
        """The highest of the windows' scores. A no needs every window's."""
        scores: list[Score] = []
        for turn in self._turns():
            score = self._session.score(self._question, turn)
            if not score.supported:
                return score
            seen = turn.fitted
            score = replace(score, start_s=round(seen.start_s, 3), end_s=round(seen.end_s, 3))
            scores.append(replace(score, frames=seen.frames, interval_s=round(seen.interval_s, 3)))
        best = max(scores, key=lambda score: score.value or 0)
        if (best.value or 0) < 0.5:
            best = next((score for score in scores if score.value is None), best)
        return replace(
            best,
            usage=total_usage(*scores),
            frames=sum(score.frames for score in scores),
            interval_s=max(score.interval_s or 0 for score in scores),
        )

    def _turns(self) -> Iterator[_Turn]:
        """Each must have been asked before the next is taken."""
        clip, start_s = self._clip, self._clip.start_s
        if clip.info.is_stretched:
            self._emit(Note("The clip has over 8 bits a value, so its contrast is stretched."))
        while start_s < clip.end_s:
            yield (turn := _Turn(self._fit, start_s, self._question.prompt, clip.info.duration_s))
            if start_s == clip.start_s and (how := turn.fitted.sent_as):
                self._emit(Note(f"This server gets the clip as {how}, not as video."))
            start_s = turn.fitted.end_s
            if not self._is_whole(turn.fitted):
                done, whole = (math.ceil(end_s - clip.start_s) for end_s in (start_s, clip.end_s))
                self._emit(Progress("Seconds of the clip", done, whole, in_bytes=False))

    def _is_whole(self, window: FittedWindow) -> bool:
        return (window.start_s, window.end_s) == (self._clip.start_s, self._clip.end_s)

    def _ask_window(self, turn: _Turn, live: bool, per_window: bool) -> AnswerStream:
        stream, is_titled = self._session.ask(self._question, turn, live=live), False
        try:
            while True:
                piece, window = next(stream), turn.fitted
                if not (is_titled or self._is_whole(window)):
                    yield Piece("window", span_text(window.start_s, window.end_s))
                is_titled, is_shown = True, per_window or self._is_whole(window)
                if piece.kind != "answer" or (is_shown and not turn.shift.start_s):
                    yield piece
        except StopIteration as end:
            window, reply = turn.fitted, self._in_clip_time(end.value, turn.shift)
        finally:
            stream.close()
        # An answer whose times had to be worked out could not be shown as it came.
        if live and turn.shift.start_s and (per_window or self._is_whole(window)):
            yield Piece("answer", reply.answer)
        return replace(reply, frames=window.frames, interval_s=round(window.interval_s, 3))

    def _in_clip_time(self, reply: Answer, shift: Shift) -> Answer:
        document = self._question.schema
        if document is None:
            return replace(reply, answer=shift.text(reply.answer))
        from jetson_kit.client.schema import Schema, as_text

        data = shift.data(reply.data)
        if data != reply.data and not Schema(document).accepts(data):
            raise InvalidAnswerError(
                "The schema does not allow the answer's times, counted from the clip's start.",
                reply=reply,
                evidence=[as_text(data)[:200]],
                next_step="raise the schema's maximum for its times, or remove it",
            )
        return replace(reply, answer=as_text(data), data=data)


def _listed(windows: Sequence[Window], *, as_json: bool) -> Answer:
    """Each window's answer under its title."""
    replies = [window.reply for window in windows]
    titles = [f"[{span_text(window.start_s, window.end_s)}]\n" for window in windows]
    titled = list(zip(titles, replies, strict=True))
    return Answer(
        "\n".join(("" if as_json else title) + reply.answer for title, reply in titled),
        "\n".join(title + reply.reasoning for title, reply in titled if reply.reasoning) or None,
        "length" if any(reply.cut_off for reply in replies) else replies[-1].finish_reason,
        total_usage(*replies),
        windows=tuple(windows),
        frames=sum(reply.frames for reply in replies),
        interval_s=max(reply.interval_s or 0 for reply in replies),
    )
