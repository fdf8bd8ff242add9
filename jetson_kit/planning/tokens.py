"""What pictures and clips cost in tokens, and the sizes that make them fit.

The counts are those of the Qwen3-VL processor. For other families they are estimates.
"""

import math
from dataclasses import dataclass

from jetson_kit.errors import InputError
from jetson_kit.planning.limits import Limits, Vision

Size = tuple[int, int]
"""Width and height."""

MARKER_TOKENS = 2
"""The tokens that open and close a picture, or a group of frames."""
DEFAULT_FPS = 2.0
MAX_VIDEO_FRAMES = 768
MAX_ASPECT = 200

_MIN_VIDEO_FRAMES = 4
# Below about 320x192 a frame shows little, so a long clip gives up frames instead.
_LEGIBLE_FRAME_TOKENS = 60
_STAMP_TOKENS_BESIDE_DIGITS = 5


@dataclass(frozen=True)
class ClipShape:
    """Evenly spaced frames of one size. The engine dates frame `i` at `i * period_ms`."""

    frames: int
    size: Size
    period_ms: int

    @property
    def fps(self) -> float:
        return 1000 / self.period_ms


def engine_image_size(size: Size, limits: Limits) -> Size:
    """The size to which the processor brings a picture."""
    edge, least = limits.vision.token_edge, limits.vision.min_image_pixels
    width, height = size
    wide, high = round(width / edge) * edge, round(height / edge) * edge
    if wide * high > limits.max_image_pixels:
        shrink = math.sqrt(width * height / limits.max_image_pixels)
        return _floor_to(width / shrink, edge), _floor_to(height / shrink, edge)
    if wide * high < least:
        grow = math.sqrt(least / (width * height))
        return math.ceil(width * grow / edge) * edge, math.ceil(height * grow / edge) * edge
    return wide, high


def image_tokens(size: Size, limits: Limits) -> int:
    """What a picture adds to a prompt, markers included."""
    if limits.vision.family == "tiled":
        return limits.vision.tokens_per_image
    return _squares(engine_image_size(size, limits), limits.vision) + MARKER_TOKENS


def fitted_size(size: Size, max_pixels: int, vision: Vision | None = None) -> Size:
    """The size to send: `size` itself if it fits, else one that the engine won't scale again."""
    width, height = size
    # The processor refuses a thinner strip. Stretching keeps relative coordinates true.
    width, height = max(width, -(-height // MAX_ASPECT)), max(height, -(-width // MAX_ASPECT))
    if width * height <= max_pixels:
        return width, height
    edge = vision.token_edge if vision and vision.family == "qwen3_vl" else 1
    return _on_grid((width, height), max_pixels, edge if max_pixels >= edge * edge else 1)


def video_tokens(shape: ClipShape, vision: Vision) -> int:
    """What a clip from `clip_shape` adds to a prompt, with its markers and time stamps."""
    step = vision.temporal_patch
    middles = (
        (first / shape.fps + (first + step - 1) / shape.fps) / 2
        for first in range(0, shape.frames, step)
    )
    return sum(_squares(shape.size, vision) + _group_overhead(seconds) for seconds in middles)


def clip_shape(
    size: Size,
    duration_s: float,
    limits: Limits,
    *,
    max_tokens: int | None = None,
    fps: float = DEFAULT_FPS,
    max_frames: int = MAX_VIDEO_FRAMES,
) -> ClipShape:
    """The most of a clip that fits the plan and `max_tokens` (default: 3/4 of the context)."""
    vision, step = limits.vision, limits.vision.temporal_patch
    square = vision.token_edge**2
    budget = limits.max_model_len * 3 // 4 if max_tokens is None else max_tokens
    squares = limits.max_video_pixels // (square * step)
    overhead = _group_overhead(duration_s)
    least = max(1, math.ceil(vision.min_video_pixels / (square * step)))
    if limits.max_video_pixels <= 0:
        raise InputError("This server's plan has no room for video.", next_step="send pictures")
    if min(squares, budget - overhead) < least:
        raise InputError(
            f"A clip needs at least {least + overhead} tokens, "
            f"and {max(0, min(budget, squares + overhead))} are left for it.",
            next_step="shorten the text, or serve with a larger --max-model-len",
        )

    smallest = (max(size[0], 2 * vision.token_edge), max(size[1], 2 * vision.token_edge))
    native = _on_grid(smallest, max(limits.max_image_pixels, least * square), vision.token_edge)
    legible = min(_LEGIBLE_FRAME_TOKENS, _squares(native, vision))
    wanted = max(int(min(duration_s * fps + 0.01, MAX_VIDEO_FRAMES)), _MIN_VIDEO_FRAMES)
    affordable = min(squares // legible, budget // (legible + overhead))
    groups = max(1, min(min(wanted, max_frames) // step, affordable))
    each = min(squares // groups, budget // groups - overhead, _squares(native, vision))
    frame = native
    if each < _squares(native, vision):
        frame = _on_grid(smallest, each * square, vision.token_edge)
    if groups * _squares(frame, vision) < least:
        frame = (least * vision.token_edge, vision.token_edge)
    frames = groups * step
    return ClipShape(frames, frame, max(1, round(duration_s * 1000 / frames)))


def _on_grid(size: Size, max_pixels: int, edge: int) -> Size:
    """The nearest multiples of `edge`, scaled down as far as the cap demands."""
    width, height = size
    wide, high = max(1, round(width / edge)) * edge, max(1, round(height / edge)) * edge
    if wide * high > max_pixels:
        shrink = max(1, math.sqrt(width * height / max_pixels))
        wide, high = _floor_to(width / shrink, edge), _floor_to(height / shrink, edge)
    # A short side that was raised to one square, or rounded down, binds the long one.
    short = min(wide, high)
    longest = min(_floor_to(max_pixels / short, edge), short * MAX_ASPECT)
    return min(wide, longest), min(high, longest)


def _floor_to(length: float, edge: int) -> int:
    return max(1, math.floor(length / edge)) * edge


def _squares(size: Size, vision: Vision) -> int:
    return size[0] * size[1] // vision.token_edge**2


def _group_overhead(seconds: float) -> int:
    """The markers, and `<12.5 seconds>`, in which each digit is a token."""
    return MARKER_TOKENS + _STAMP_TOKENS_BESIDE_DIGITS + len(f"{seconds:.1f}") - 2


def picture_words(pixels: int) -> str:
    """A cap as people know it, such as 640x480."""
    for wide, high in ((4, 3), (16, 9), (1, 1)):
        unit = math.isqrt(pixels // (wide * high))
        if unit * unit * wide * high == pixels:
            return f"{unit * wide}x{unit * high}"
    unit = math.isqrt(pixels // (16 * 9))
    return f"about {unit * 16}x{unit * 9}"
