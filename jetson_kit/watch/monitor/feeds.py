"""Reading a file or a camera. Each feed has a thread of its own."""

import threading
import time
from contextlib import closing
from pathlib import Path

from jetson_kit.backoff import Backoff
from jetson_kit.errors import InputError
from jetson_kit.media.cameras import Camera
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.watch.monitor.coordinator import utc_now
from jetson_kit.watch.monitor.intake import Intake
from jetson_kit.watch.monitor.sampler import Arrival, CameraSampler


class Feed:
    def __init__(self, camera: CameraSampler, intake: Intake) -> None:
        self.stop = threading.Event()
        self.thread: threading.Thread | None = None
        self.damage: InputError | None = None
        """Why a file could not be read to its end."""
        self._camera, self._intake = camera, intake

    def run(self) -> None:
        origin = self._camera.source.origin
        if isinstance(origin, Path):
            self._read(origin)
        elif origin:
            self._follow(origin)

    def _read(self, path: Path) -> None:
        try:
            with closing(recorded_frames(path)) as frames:
                for frame, offset_s in frames:
                    if self.stop.is_set():
                        return
                    arrival = Arrival(frame, utc_now(), offset_s, time.monotonic())
                    self._intake.see(self._camera, arrival)
                    self._intake.wait_for_answers(self._camera)
        except InputError as error:
            self.damage = error
        self._intake.end_file(self._camera, self.damage)

    def _follow(self, camera: Camera) -> None:
        backoff = Backoff(0.5, 10.0)
        while not self.stop.is_set():
            connected_at = time.monotonic()
            try:
                self._follow_connection(camera)
            except InputError as error:
                # Ctrl-C also ends a camera's child process, and that is no loss to report.
                if not self.stop.wait(0.1):
                    self._intake.lose(self._camera, error)
            if self._camera.clock.arrived_at > connected_at + 1:
                backoff.reset()
            self.stop.wait(backoff.next_pause())

    def _follow_connection(self, camera: Camera) -> None:
        with closing(camera.frames()) as frames:
            for frame in frames:
                if self.stop.is_set():
                    return
                now = time.monotonic()
                offset_s = self._camera.clock.advance(
                    None if frame.pts is None else frame.time, now
                )
                self._intake.see(self._camera, Arrival(frame, utc_now(), offset_s, now))
