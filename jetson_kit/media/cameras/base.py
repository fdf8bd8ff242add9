"""What every kind of camera provides."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, ClassVar

from jetson_kit.media.addresses import expand
from jetson_kit.media.clock import SILENCE_S

if TYPE_CHECKING:
    from av import VideoFrame
    from PIL.Image import Image

__all__ = ["JOIN_GROUPS", "LONGEST_KEY_FRAME_WAIT_S", "SILENCE_S", "Camera", "Frames", "Reception"]

Frames = Generator["VideoFrame", None, None]

LONGEST_KEY_FRAME_WAIT_S = 120.0
JOIN_GROUPS = "sudo usermod -aG video,render $USER, then log in again"
"""A camera needs `video`, and NVIDIA's decoder and Argus need `render` too."""

_KEY_FRAME_AWAITED = (
    "Its video arrives, but no picture can be decoded before the next key frame. To get one "
    "sooner, turn off the camera's smart codec (H.264+, H.265+), or shorten its I-frame interval."
)


@dataclass
class Reception:
    """How the current connection stands. Any thread may read it."""

    awaits_key_frame: bool = False


@dataclass(frozen=True)
class Camera(ABC):
    """Making one connects to nothing. Import PyAV within `frames`, so that `--help` stays quick."""

    name: str
    """Safe to show."""
    address: str = field(repr=False)
    """May hold a password, so it goes into no message."""
    reception: Reception = field(default_factory=Reception, compare=False, repr=False, kw_only=True)

    warm_up_frames: ClassVar[int] = 0
    """Frames that `grab` skips while the exposure settles."""

    @classmethod
    def find(cls, typed: str) -> "Camera":
        """With `${VARIABLES}` filled in, and their values kept out of its name."""
        return cls.parse(expand(typed))

    @classmethod
    def parse(cls, typed: str) -> "Camera":
        """Raises a `UsageError` that does not repeat what was typed."""
        return cls(typed, typed)

    @property
    def hold_up(self) -> str | None:
        """Why a camera that is well has given no picture yet. It is worth waiting for."""
        return _KEY_FRAME_AWAITED if self.reception.awaits_key_frame else None

    @abstractmethod
    def frames(self) -> Frames:
        """The frames of one connection, which ends in an `InputError`. Callers reconnect.

        They have square pixels. Hand each one's `stamp_of` to a `CameraClock` for its time.
        """

    def grab(self) -> "Image":
        """One RGB picture."""
        from jetson_kit.media.frames import still_of

        with closing(self.frames()) as frames:
            return still_of(next(islice(frames, self.warm_up_frames, None)))
