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

__all__ = ["SILENCE_S", "Camera", "Frames"]

Frames = Generator["VideoFrame", None, None]


@dataclass(frozen=True)
class Camera(ABC):
    """Making one connects to nothing. Import PyAV within `frames`, so that `--help` stays quick."""

    name: str
    """Safe to show."""
    address: str = field(repr=False)
    """May hold a password, so it goes into no message."""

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
