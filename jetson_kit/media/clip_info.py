"""What one look at a clip tells."""

from dataclasses import dataclass, field
from typing import NamedTuple

from jetson_kit.planning.tokens import Size


class Landmark(NamedTuple):
    """A key frame from which a file can be read without what comes before."""

    time_s: float
    stamp_s: float
    position: int


@dataclass(frozen=True)
class ClipInfo:
    size: Size
    """As a player shows it: upright, with square pixels."""
    duration_s: float
    frames: int
    is_stretched: bool = False
    landmarks: tuple[Landmark, ...] | None = field(default=None, repr=False, compare=False)
    """None where the file's own index finds a time."""
