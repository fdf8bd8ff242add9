"""A generated picture or clip, decoded in full, and the gates that it must pass."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from jetson_kit.errors import InputError
from jetson_kit.media.picture_files import is_picture
from jetson_kit.media.pictures import open_picture
from jetson_kit.media.source import Source
from jetson_kit.media.video import MAX_FRAME_PIXELS, DamagedError, open_video

_THUMB = 32
_SAMPLES = 5
_LEAST_SPREAD, _LEAST_CHANGE = 1.0, 0.5
_RATE_TOLERANCE, _LENGTH_TOLERANCE_S = 0.001, 0.075


@dataclass(frozen=True)
class Inspected:
    is_clip: bool = True
    width: int = 0
    height: int = 0
    frames: int = 0
    fps: float | None = None
    duration_s: float | None = None
    has_audio: bool = False
    sampled_frames: tuple[int, ...] = ()
    spread: float = 0
    """The largest standard deviation of the sampled frames, as 32x32 grey."""
    change: float = 0
    """Their largest mean difference from the first."""
    damage: str | None = None


def inspect(source: Source) -> Inspected:
    try:
        return _picture(source) if is_picture(source) else _clip(source)
    except InputError as error:
        return Inspected(damage=error.message)


def failed_gates(
    found: Inspected, size: tuple[int, int] | None, frames: int | None, fps: float | None
) -> dict[str, str]:
    """None is a value that was left to the model."""
    if found.damage:
        return {"decode": found.damage}
    failed = {}
    if size and (found.width, found.height) != size:
        failed["geometry"] = f"it is {found.width}x{found.height}, not {size[0]}x{size[1]}"
    if frames and found.frames != frames:
        failed["frames"] = f"it has {found.frames} frames, not {frames}"
    if fps and abs((found.fps or 0) - fps) > _RATE_TOLERANCE:
        failed["rate"] = f"it has {found.fps or 0:g} frames a second, not {fps:g}"
    if frames and fps and abs((found.duration_s or 0) - frames / fps) > _LENGTH_TOLERANCE_S:
        failed["duration"] = f"it lasts {found.duration_s or 0:.3f} s, not {frames / fps:.3f}"
    if found.spread < _LEAST_SPREAD:
        failed["blank"] = "it is blank"
    if found.frames > 1 and found.change < _LEAST_CHANGE:
        failed["frozen"] = "nothing in it moves"
    return failed


def _picture(source: Source) -> Inspected:
    picture = open_picture(source, MAX_FRAME_PIXELS)
    thumb = picture.image.convert("L").resize((_THUMB, _THUMB), Image.Resampling.BOX)
    return _with_samples(Inspected(False, *picture.original_size), [np.asarray(thumb)])


def _clip(source: Source) -> Inspected:
    with open_video(source) as (container, stream):
        # Or the decoder would paint over a damaged frame, and go on.
        stream.codec_context.options |= {"err_detect": "explode+crccheck+bitstream+buffer"}
        thumbs: list[Any] = []
        sizes = set()
        for packet in container.demux(stream, *container.streams.audio):
            if packet.is_corrupt:
                raise DamagedError("it is cut off")
            decoded: list[Any] = packet.decode()
            for frame in decoded if packet.stream is stream else ():
                sizes.add((frame.width, frame.height))
                if frame.is_corrupt or len(sizes) > 1:
                    raise DamagedError(f"frame {len(thumbs)} is broken")
                small = frame.reformat(_THUMB, _THUMB, "gray", interpolation="AREA")
                thumbs.append(small.to_ndarray().copy())
        if len(thumbs) < max(1, stream.frames):
            raise DamagedError(f"only {len(thumbs)} of its frames can be read")
        found = Inspected(
            True,
            *sizes.pop(),
            fps=float(stream.average_rate) if stream.average_rate else None,
            duration_s=float(stream.duration * stream.time_base) if stream.duration else None,
            has_audio=bool(container.streams.audio),
        )
    return _with_samples(found, thumbs)


def _with_samples(found: Inspected, thumbs: list[Any]) -> Inspected:
    places = sorted({n * (len(thumbs) - 1) // (_SAMPLES - 1) for n in range(_SAMPLES)})
    samples = [thumbs[place].astype(float) for place in places]
    return replace(
        found,
        frames=len(thumbs),
        sampled_frames=tuple(places),
        spread=max(float(sample.std()) for sample in samples),
        change=max(float(np.abs(sample - samples[0]).mean()) for sample in samples),
    )
