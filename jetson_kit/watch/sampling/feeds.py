"""Reading a file or a camera into its sampler, and telling the monitor what came of it."""

import math
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

from jetson_kit.backoff import Backoff
from jetson_kit.errors import InputError
from jetson_kit.events import WarningEvent
from jetson_kit.media.cameras import Camera
from jetson_kit.media.clock import CameraClock
from jetson_kit.media.frames import stamp_of
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.watch.clock import uptime, utc_now
from jetson_kit.watch.sampling.frames import Frame, LazyPixels, Pixels
from jetson_kit.watch.sampling.sampler import STALE_S, LookAgain, Sampled, Sampler, Selection, Watch

# After a silence, what a pusher had queued comes first.
_QUEUE_EMPTIES_S = 0.3
# Working copies take several times a frame's size, so few cameras have them at once.
_converting = threading.Semaphore(2)


@dataclass(frozen=True)
class Interrupted:
    """A camera's frames have stopped, for now."""

    camera: int
    selections: tuple[Selection, ...] = ()
    error: InputError | None = None
    """Why it is lost. None while it is only late."""
    is_break: bool = False
    """In a replay: nothing was seen between here and the next frame."""


@dataclass(frozen=True)
class Ended:
    camera: int
    selections: tuple[Selection, ...] = ()
    damage: InputError | None = None
    """Why the file could not be read to its end."""


@dataclass(frozen=True)
class ReadOn:
    """A file's frames so far have their answers.

    An answer may ask for another check, so a file that read ahead would differ by run.
    """

    camera: int


FeedMessage = Sampled | Interrupted | Ended | WarningEvent


class Feed:
    """`run` has a thread of its own. Frames that are pushed come on their pusher's."""

    def __init__(
        self,
        watch: Watch,
        post: Callable[[FeedMessage], None],
        show: Callable[[str, Frame], None],
        clock: Callable[[], float] = uptime,
    ) -> None:
        self.source, self._key = watch.source, watch.camera
        self._post, self._show, self._now = post, show, clock
        self._sampler, self._sampling = Sampler(watch), threading.Lock()
        self._orders: deque[Watch | LookAgain] = deque()
        self._clock = CameraClock(clock())
        self._newest: tuple[Pixels | LazyPixels, Frame] | None = None
        self._stopped, self._may_read = threading.Event(), threading.Event()
        self._trusted_from = -math.inf
        self._is_interrupted = self._told_of_the_decoder = False

    def obey(self, order: Watch | LookAgain | ReadOn) -> None:
        """It never blocks."""
        if isinstance(order, ReadOn):
            self._may_read.set()
            return
        self._orders.append(order)
        if isinstance(order, Watch):
            self.source = order.source

    def stop(self) -> None:
        self._stopped.set()
        self._may_read.set()

    def newest_frame(self) -> Frame | None:
        if (newest := self._newest) is None:
            return None
        return self._sampler.shaped(_converted(*newest))

    def run(self) -> None:
        if isinstance(origin := self.source.origin, Path):
            self._read(origin, self.source.began or utc_now())
        elif origin:
            self._follow(origin)

    def push(self, pixels: Pixels | LazyPixels, stamp_s: float | None, header: object) -> bool:
        """False for the first frame after a silence, which may have lain in a buffer all along."""
        with self._sampling:
            now, clock = self._now(), self._clock
            if clock.interval_s and clock.is_silent(now, STALE_S) and not self._is_interrupted:
                silence_s = now - clock.arrived_at
                self._lose(InputError(f"{self.source.name} gave no picture for {silence_s:.0f} s."))
                clock.advance(None, now)
                self._trusted_from = -math.inf if self.source.origin else now + _QUEUE_EMPTIES_S
                return False
            if now >= self._trusted_from:
                self._is_interrupted = False
                self._see(pixels, Frame(b"", utc_now(), clock.advance(stamp_s, now), header), now)
            return True

    def flush_if_silent(self) -> None:
        """From another thread: a driver can block for ever, and a pusher can just go."""
        if self.source.is_live and self._clock.is_silent(self._now(), STALE_S):
            self.flush()
            origin = self.source.origin
            if hold_up := origin.hold_up if isinstance(origin, Camera) else None:
                self._is_interrupted = True
                self._post(
                    Interrupted(self._key, error=InputError(f"{self.source.name}: {hold_up}"))
                )

    def flush(self) -> None:
        """Hand over a change that is under way."""
        if self._sampling.acquire(timeout=0.05):
            try:
                if selections := self._sampler.finish():
                    self._post(Interrupted(self._key, selections))
            finally:
                self._sampling.release()

    def _see(self, pixels: Pixels | LazyPixels, stamp: Frame, read_at: float) -> bool:
        """Whether it was sampled."""
        self._newest = pixels, stamp
        while self._orders:
            self._sampler.obey(self._orders.popleft())
        if not self._sampler.is_due(stamp.offset_s):
            return False
        with _converting:
            sampled = self._sampler.sample(_converted(pixels, stamp), read_at)
            shown, self._sampler.shown = self._sampler.shown, None
            if shown:
                self._show(self.source.name, shown)
        self._post(replace(sampled, interval_s=self._clock.interval_s))
        return True

    def _lose(self, error: InputError) -> None:
        self._is_interrupted = True
        self._post(Interrupted(self._key, self._sampler.finish(), error))
        self._sampler.restart()

    def _read(self, path: Path, began: datetime) -> None:
        damage = None
        try:
            with closing(recorded_frames(path)) as frames:
                for pixels, offset_s in frames:
                    self._may_read.clear()
                    if self._stopped.is_set():
                        return
                    stamp = Frame(b"", began + timedelta(seconds=offset_s), offset_s)
                    if self._see(pixels, stamp, self._now()):
                        self._may_read.wait()
        except InputError as error:
            damage = error
        self._post(Ended(self._key, self._sampler.finish(), damage))

    def _follow(self, camera: Camera) -> None:
        backoff = Backoff(0.5, 10.0)
        while not self._stopped.is_set():
            connected_at = self._now()
            try:
                self._follow_connection(camera)
            except InputError as error:
                # Ctrl-C also ends a camera's child process, and that is no loss to report.
                if not self._stopped.wait(0.1):
                    with self._sampling:
                        self._lose(error)
            if self._clock.arrived_at > connected_at + 1:
                backoff.reset()
            self._stopped.wait(backoff.next_pause())

    def _follow_connection(self, camera: Camera) -> None:
        """After a silence it ends, since only a new connection is sure to hold no old frames."""
        with closing(camera.frames()) as frames:
            for frame in frames:
                if self._stopped.is_set() or not self.push(frame, stamp_of(frame), None):
                    return
                self._tell_of_the_decoder(camera)

    def _tell_of_the_decoder(self, camera: Camera) -> None:
        faults = getattr(camera, "hardware_faults", ())
        if faults and not self._told_of_the_decoder:
            self._told_of_the_decoder, name = True, self.source.name
            text = f"{name} is decoded on the CPU, because NVIDIA's decoder failed: {faults[0]}"
            self._post(WarningEvent(text))


def _converted(pixels: Pixels | LazyPixels, stamp: Frame) -> Frame:
    return replace(stamp, pixels=pixels() if callable(pixels) else pixels)
