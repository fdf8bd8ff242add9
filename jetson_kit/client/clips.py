"""A clip, window by window: as video where the server takes it, and as frames elsewhere."""

import math
from dataclasses import replace

from jetson_kit.client.adapting import RequestAttempt
from jetson_kit.client.answers import Answer, Piece, Window, total_usage
from jetson_kit.client.pictures import (
    MOST_ON_A_SHEET,
    PIXELS_BY_DEFAULT,
    capacity,
    picture_part,
    pixel_budget,
)
from jetson_kit.client.question import BEST_FPS, Part, Question, media_tokens, text_part
from jetson_kit.client.session import AnswerStream, ChatSession
from jetson_kit.errors import InputError
from jetson_kit.events import Emit, Note, Progress
from jetson_kit.media.clip_info import ClipInfo
from jetson_kit.media.clips import sample_clip
from jetson_kit.media.sheets import contact_sheet
from jetson_kit.media.source import Source
from jetson_kit.planning.limits import Limits
from jetson_kit.planning.tokens import MAX_VIDEO_FRAMES, clip_shape, fitted_size

LEAST_FPS = 1.0
"""A clip that does not fit at this rate is cut into windows."""

_FEWEST_FRAMES = 4
_CAPTION_TOKENS = 48
# Bare vLLM's own defaults, unless it was started with others.
_FRAMES_BY_DEFAULT = 32
_VIDEO_PIXELS_BY_DEFAULT = 25_165_824


def ask_about_clip(
    session: ChatSession, question: Question, source: Source, info: ClipInfo, emit: Emit, live: bool
) -> AnswerStream:
    if info.is_stretched:
        emit(Note("The clip has over 8 bits a value, so its contrast is stretched."))
    fitter = ClipFitter(source, info, emit)
    windows: list[Window] = []
    while not windows or fitter.end_s < info.duration_s:
        fitter.start_s = fitter.end_s
        stream = session.ask(question, fitter, live=live)
        # Only the request that was accepted settles where the window ends.
        untitled = True
        try:
            while True:
                piece = next(stream)
                if untitled and not fitter.is_whole:
                    yield Piece("window", _span(fitter.start_s, fitter.end_s))
                untitled = False
                yield piece
        except StopIteration as end:
            windows.append(Window(round(fitter.start_s, 3), round(fitter.end_s, 3), end.value))
        finally:
            stream.close()
        if not fitter.is_whole:
            seconds = math.ceil(fitter.end_s), math.ceil(info.duration_s)
            emit(Progress("Seconds of the clip", *seconds, in_bytes=False))
    return _joined(windows, as_json=question.schema is not None)


def window_end(start_s: float, duration_s: float, frames: int, fps: float | None) -> float:
    """The rest of the clip is cut into as few equal windows as hold it at the lowest rate."""
    rest_s = duration_s - start_s
    windows = math.ceil(rest_s * (fps or LEAST_FPS) / frames - 0.01)
    return duration_s if windows <= 1 else start_s + rest_s / windows


class ClipFitter:
    """The window from `start_s`. Each attempt sets `end_s` by what the server then takes."""

    def __init__(
        self, source: Source, info: ClipInfo, emit: Emit, *, one_window: bool = False
    ) -> None:
        self._one_window = one_window
        self._source = source
        self._info = info
        self._emit = emit
        self._noted = False
        self.start_s = self.end_s = 0.0

    @property
    def is_whole(self) -> bool:
        return self.start_s == 0 and self.end_s == self._info.duration_s

    def __call__(self, attempt: RequestAttempt) -> list[Part]:
        return self._as_video(attempt) or self._as_frames(attempt)

    def _window_end(self, frames: int, fps: float | None) -> float:
        duration_s = self._info.duration_s
        return duration_s if self._one_window else window_end(self.start_s, duration_s, frames, fps)

    def _as_video(self, attempt: RequestAttempt) -> list[Part] | None:
        served, fps = attempt.served, attempt.question.fps
        tokens = media_tokens(attempt.question, served)
        if tokens is None or served.context is None or served.refuses_video or not served.is_cosmos:
            return None
        limits = served.limits or Limits(
            served.context, PIXELS_BY_DEFAULT, 1, _VIDEO_PIXELS_BY_DEFAULT, vision=served.vision
        )
        tokens = int(tokens * attempt.scale) - _CAPTION_TOKENS
        most = MAX_VIDEO_FRAMES if served.limits else _FRAMES_BY_DEFAULT
        try:
            fullest = clip_shape(
                self._info.size, most, limits, max_tokens=tokens, fps=1, max_frames=most
            )
        except InputError:
            return None
        self.end_s = self._window_end(fullest.frames, fps)
        clip = sample_clip(
            self._source,
            limits,
            start_s=self.start_s,
            end_s=self.end_s,
            max_tokens=tokens,
            fps=fps or BEST_FPS,
            max_frames=most,
            info=self._info,
        )
        video = {"type": "video_url", "video_url": {"url": clip.data_url}}
        if self.start_s == 0:
            return [video]
        offset = f"{self.start_s:.1f} seconds"
        caption = f"This video starts {offset} into a recording. Add {offset} to every time.\n"
        return [video, text_part(caption)]

    def _as_frames(self, attempt: RequestAttempt) -> list[Part]:
        from jetson_kit.media.decoding import frames_at

        served, fps = attempt.served, attempt.question.fps
        # What several pictures cost is known only for Cosmos, or from the gateway.
        most = capacity(attempt) if served.limits or served.is_cosmos else 1
        on_a_sheet = most < _FEWEST_FRAMES
        if on_a_sheet:
            roomy = pixel_budget(attempt, 1) >= MOST_ON_A_SHEET * served.vision.min_image_pixels
            most = MOST_ON_A_SHEET if roomy and served.is_cosmos else _FEWEST_FRAMES
        if not self._noted:
            self._noted = True
            how = f"sheets of up to {most} frames" if on_a_sheet else "single frames"
            self._emit(Note(f"This server gets the clip as {how}, not as video."))

        self.end_s = self._window_end(most, fps)
        length_s = self.end_s - self.start_s
        count = max(1, min(most, self._info.frames, round(length_s * (fps or BEST_FPS))))
        times = [self.start_s + length_s * index / count for index in range(count)]
        pixels = pixel_budget(attempt, 1 if on_a_sheet else count)
        frames = frames_at(
            self._source, self._info, times, fitted_size(self._info.size, pixels, served.vision)
        )
        if on_a_sheet:
            stamps = [f"{time:.1f} s" for time in times]
            sheet = contact_sheet(list(frames), stamps, pixels)
            caption = f"These are frames of one video, at {', '.join(stamps)}.\n"
            return [picture_part(sheet, pixels, attempt), text_part(caption)]
        return [
            part
            for time, frame in zip(times, frames, strict=True)
            for part in (text_part(f"<{time:.1f} seconds>"), picture_part(frame, pixels, attempt))
        ]


def _joined(windows: list[Window], *, as_json: bool) -> Answer:
    replies = [window.reply for window in windows]
    if len(windows) == 1:
        return replace(replies[0], windows=tuple(windows))
    titles = [f"[{_span(window.start_s, window.end_s)}]\n" for window in windows]
    titled = list(zip(titles, replies, strict=True))
    return Answer(
        "\n".join(("" if as_json else title) + reply.answer for title, reply in titled),
        "\n".join(title + reply.reasoning for title, reply in titled if reply.reasoning) or None,
        "length" if any(reply.cut_off for reply in replies) else replies[-1].finish_reason,
        total_usage(*replies),
        windows=tuple(windows),
    )


def _span(start_s: float, end_s: float) -> str:
    def clock(seconds: float) -> str:
        minutes, tenths = divmod(round(seconds * 10), 600)
        return f"{minutes:02}:{tenths / 10:04.1f}"

    return f"{clock(start_s)} to {clock(end_s)}"
