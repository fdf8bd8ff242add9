"""One window of a clip in a request: as video where the server takes it, and else as frames."""

import math
from dataclasses import dataclass

from jetson_kit.client.adapting import RequestAttempt
from jetson_kit.client.pictures import (
    MOST_ON_A_SHEET,
    PIXELS_BY_DEFAULT,
    capacity,
    picture_part,
    pixel_budget,
)
from jetson_kit.client.question import BEST_FPS, Part, media_tokens, text_part
from jetson_kit.errors import InputError, UsageError
from jetson_kit.media.clip_info import ClipInfo
from jetson_kit.media.clips import sample_clip
from jetson_kit.media.sheets import contact_sheet
from jetson_kit.media.source import Source, name_of
from jetson_kit.planning.limits import Limits
from jetson_kit.planning.tokens import MAX_VIDEO_FRAMES, clip_shape, fitted_size

LEAST_FPS = 1.0
"""A clip that does not fit at this rate is cut into windows."""

_FEWEST_FRAMES = 4
# Each further thread of a decoder holds frames, and the model is slower than one thread anyway.
_THREADS = 1
# Bare vLLM's own defaults, unless it was started with others.
_FRAMES_BY_DEFAULT = 32
_VIDEO_PIXELS_BY_DEFAULT = 25_165_824


@dataclass(frozen=True)
class FittedWindow:
    parts: list[Part]
    start_s: float
    end_s: float
    frames: int
    interval_s: float
    sent_as: str | None = None
    """None for video, in which the model counts time from the window's start."""


@dataclass(frozen=True)
class Stretch:
    """The part of a clip that a question is about."""

    source: Source
    info: ClipInfo
    start_s: float
    end_s: float
    thin: bool = False
    """Whether it is one window, however few frames that leaves."""

    def window(self, attempt: RequestAttempt, start_s: float) -> FittedWindow:
        """It ends where the server's limits say."""
        return self._as_video(attempt, start_s) or self._as_frames(attempt, start_s)

    def _window_end(self, start_s: float, frames: int, fps: float | None) -> float:
        return self.end_s if self.thin else window_end(start_s, self.end_s, frames, fps)

    def _as_video(self, attempt: RequestAttempt, start_s: float) -> FittedWindow | None:
        served, fps = attempt.served, attempt.question.fps
        tokens = media_tokens(attempt.question, served)
        if tokens is None or served.context is None or served.refuses_video or not served.is_cosmos:
            return None
        limits = served.limits or Limits(
            served.context, PIXELS_BY_DEFAULT, 1, _VIDEO_PIXELS_BY_DEFAULT, vision=served.vision
        )
        tokens = int(tokens * attempt.scale)
        most = MAX_VIDEO_FRAMES if served.limits else _FRAMES_BY_DEFAULT
        try:
            fullest = clip_shape(
                self.info.size, most, limits, max_tokens=tokens, fps=1, max_frames=most
            )
        except InputError:
            return None
        end_s = self._window_end(start_s, fullest.frames, fps)
        clip = sample_clip(
            self.source,
            limits,
            start_s=start_s,
            end_s=end_s,
            max_tokens=tokens,
            fps=fps or BEST_FPS,
            max_frames=most,
            info=self.info,
            threads=_THREADS,
        )
        video = {"type": "video_url", "video_url": {"url": clip.data_url}}
        return FittedWindow([video], start_s, end_s, clip.shape.frames, 1 / clip.shape.fps)

    def _as_frames(self, attempt: RequestAttempt, start_s: float) -> FittedWindow:
        from jetson_kit.media.decoding import frames_at

        served, fps = attempt.served, attempt.question.fps
        # What several pictures cost is known only for Cosmos, or from the gateway.
        most = capacity(attempt) if served.limits or served.is_cosmos else 1
        on_a_sheet = most < _FEWEST_FRAMES
        if on_a_sheet:
            roomy = pixel_budget(attempt, 1) >= MOST_ON_A_SHEET * served.vision.min_image_pixels
            most = MOST_ON_A_SHEET if roomy and served.is_cosmos else _FEWEST_FRAMES

        end_s = self._window_end(start_s, most, fps)
        count = max(1, min(most, self.info.frames, round((end_s - start_s) * (fps or BEST_FPS))))
        interval_s = (end_s - start_s) / count
        times = [start_s + interval_s * index for index in range(count)]
        pixels = pixel_budget(attempt, 1 if on_a_sheet else count)
        if on_a_sheet:
            size = fitted_size(self.info.size, pixels // count)
            stamps = [f"{time:.1f} s" for time in times]
            tiles = list(frames_at(self.source, self.info, times, size, _THREADS))
            sheet = picture_part(contact_sheet(tiles, stamps, pixels), pixels, attempt)
            parts = [sheet, text_part(f"These are frames of one video, at {', '.join(stamps)}.\n")]
        else:
            size = fitted_size(self.info.size, pixels, served.vision)
            frames, parts = frames_at(self.source, self.info, times, size, _THREADS), []
            for time, frame in zip(times, frames, strict=True):
                parts += [text_part(f"<{time:.1f} seconds>"), picture_part(frame, pixels, attempt)]
        sent_as = f"sheets of up to {most} frames" if on_a_sheet else "single frames"
        return FittedWindow(parts, start_s, end_s, count, interval_s, sent_as)


def checked_span(
    source: Source, info: ClipInfo, start_s: float | None, end_s: float | None
) -> tuple[float, float]:
    """An end past the clip's own is taken as that."""
    first_s, last_s = start_s or 0.0, math.inf if end_s is None else end_s
    if not 0 <= first_s < last_s:
        raise UsageError(
            f"A clip cannot be read from {first_s:g} s to {last_s:g} s.",
            next_step="give a start of 0 or more, and an end after it",
        )
    if first_s >= info.duration_s:
        raise InputError(
            f"{name_of(source, 'The clip')} lasts {info.duration_s:.1f} s, "
            f"and has nothing at {first_s:g} s.",
            next_step="choose a start within it",
        )
    return first_s, min(last_s, info.duration_s)


def window_end(start_s: float, end_s: float, frames: int, fps: float | None) -> float:
    """The rest of the clip is cut into as few equal windows as hold it at the lowest rate."""
    rest_s = end_s - start_s
    windows = math.ceil(rest_s * (fps or LEAST_FPS) / frames - 0.01)
    return end_s if windows <= 1 else start_s + rest_s / windows
