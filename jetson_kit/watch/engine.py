"""The rule engine: cameras in, checks and alerts out. Every command with rules runs this one."""

import threading
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from jetson_kit.errors import InputError
from jetson_kit.events import Emit, WarningEvent, ignore
from jetson_kit.host.home import Home
from jetson_kit.media.addresses import expand
from jetson_kit.watch.events import AlertStore, FrameListener, Listener
from jetson_kit.watch.journal.backlog import Backlog
from jetson_kit.watch.monitor.coordinator import Coordinator, utc_now
from jetson_kit.watch.monitor.feeds import Feed
from jetson_kit.watch.monitor.inference import InferenceWorkers
from jetson_kit.watch.monitor.intake import Intake
from jetson_kit.watch.monitor.reports import Reporter
from jetson_kit.watch.monitor.results import ResultRecorder
from jetson_kit.watch.monitor.roster import Roster
from jetson_kit.watch.monitor.sampler import Arrival
from jetson_kit.watch.monitor.snapshots import take_snapshot
from jetson_kit.watch.sampling.frames import Frame, LazyPixels, Pixels
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.sources import find_sources, without_browsers
from jetson_kit.watch.state import WatchSnapshot

_TICK_S = 0.25


class RuleEngine:
    """`run` blocks. Every other method may be called from any thread, but not by a listener.

    Relative paths start from `folder`. A camera whose source starts with one of `pushed`, such
    as "browser://", is not opened: its frames come through `push`. An `unattended` engine waits
    for a server whatever is wrong with it.
    """

    def __init__(
        self,
        settings: WatchSettings,
        listeners: Sequence[Listener] = (),
        *,
        emit: Emit = ignore,
        frame_listeners: Sequence[FrameListener] = (),
        store: AlertStore | None = None,
        folder: Path = Path(),
        backlog_folder: Path | None = None,
        pushed: tuple[str, ...] = (),
        unattended: bool = False,
    ) -> None:
        self._folder, self._pushed, self._store, self._emit = folder, pushed, store, emit
        backlog = Backlog(backlog_folder or Home.current().state / "watch" / "backlog")
        self._shared = shared = Coordinator(Reporter(listeners, store, emit), backlog)
        self._intake, self._results = Intake(shared, frame_listeners), ResultRecorder(shared)
        self._roster = Roster(shared, self._intake, self._results)
        self._workers = InferenceWorkers(shared, self._results, self._spawn, unattended=unattended)
        self._feeds: dict[object, Feed] = {}
        self._failure: Exception | None = None
        self._server: tuple[str | None, str | None] | None = None
        self._unattended, self._running = unattended, False
        self.apply(settings)

    def apply(self, settings: WatchSettings) -> None:
        """Change cameras and rules while it runs. After a `KitError`, nothing has changed."""
        cameras = without_browsers(settings.camera, self._emit, self._pushed)
        sources = find_sources(cameras, self._folder, self._pushed)
        server = settings.url and expand(settings.url), settings.model
        with self._shared.lock:
            if server != self._server:
                self._workers.connect(*server)
            self.settings, self._server = settings, server
            self._roster.apply(settings, sources)
            if self._running:
                self._match_feeds()

    def run(self, *, until_files_end: bool = True, release_s: float = 0.7) -> None:
        """Until `stop`, or until every source is a file that has ended.

        Cameras then get `release_s` to close.
        """
        shared = self._shared
        try:
            open_alerts = self._store.open_alerts() if self._store else ()
            abandoned = shared.backlog.abandoned()
            with shared.lock:
                self._roster.restore(open_alerts, abandoned, clear_others=self._unattended)
                self._running = True
                self._match_feeds()
                self._workers.grow(1)
            while not shared.stopped and not (until_files_end and self._files_have_ended()):
                shared.reporter.posted.wait(_TICK_S)
                shared.reporter.posted.clear()
                self._tick()
        finally:
            self._shut_down(release_s)
        if self._failure:
            raise self._failure
        if until_files_end and self._files_have_ended():
            self._conclude()

    def stop(self) -> None:
        """`run` returns within a second, whatever the server and the cameras are doing."""
        with self._shared.lock:
            self._shared.stopped = True
            self._shared.lock.notify_all()
        self._shared.reporter.posted.set()

    def pause(self, paused: bool = True) -> None:
        """No new frame is checked, and every answer is unknown."""
        self._shared.paused = paused

    def push(
        self,
        camera: str,
        pixels: Pixels | LazyPixels,
        *,
        taken: datetime | None = None,
        stamp_s: float | None = None,
        header: object = None,
    ) -> None:
        """Give a camera its next frame. `stamp_s` is on its own clock, and `taken` is in UTC.

        A function in place of the pixels is called only for the frames that are needed.
        """
        if (sampler := self._shared.cameras.get(camera)) is None or sampler.source.origin:
            raise InputError(f"No camera named {camera} takes pushed frames.")
        if self._running:
            with sampler.lock:
                now = time.monotonic()
                offset_s = sampler.clock.advance(stamp_s, now)
                arrival = Arrival(pixels, taken or utc_now(), offset_s, now, header)
                self._intake.see(sampler, arrival)

    def newest_frame(self, camera: str) -> Frame | None:
        """Nothing is converted or encoded until somebody asks. Its age is in the snapshot."""
        sampler = self._shared.cameras.get(camera)
        return sampler.newest.frame() if sampler and sampler.newest else None

    def snapshot(self) -> WatchSnapshot:
        return take_snapshot(self._shared)

    def _match_feeds(self) -> None:
        cameras = self._shared.cameras.values()
        for gone in self._feeds.keys() - set(cameras):
            self._feeds.pop(gone).stop.set()
        for camera in cameras:
            if camera not in self._feeds and not self._shared.stopped:
                camera.clock.arrived_at = time.monotonic()
                self._feeds[camera] = feed = Feed(camera, self._intake)
                feed.thread = self._spawn(feed.run)

    def _spawn(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                if not self._shared.stopped:
                    self._failure = error
                self.stop()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _tick(self) -> None:
        shared = self._shared
        for camera in list(shared.cameras.values()):
            self._intake.check_silence(camera)
            self._intake.check_decoder(camera)
        with shared.lock:
            shared.tick()
        shared.reporter.flush(wait_s=_TICK_S)

    def _files_have_ended(self) -> bool:
        cameras = list(self._shared.cameras.values())
        return bool(cameras) and all(camera.ended for camera in cameras)

    def _shut_down(self, release_s: float) -> None:
        shared, deadline = self._shared, time.monotonic() + release_s
        self.stop()
        with shared.lock:
            for feed in self._feeds.values():
                feed.stop.set()
            self._roster.close()
        try:
            # A file's last lines must all go out, however slow their reader is.
            shared.reporter.flush(wait_s=-1 if self._files_have_ended() else 0.2)
        finally:
            shared.reporter.close()
            shared.backlog.close()
            self._workers.close()
            for feed in self._feeds.values():
                if feed.thread:
                    feed.thread.join(max(0, deadline - time.monotonic()))

    def _conclude(self) -> None:
        answered, failed = self._workers.answered, self._workers.failed
        if self._workers.last_error and not answered:
            raise self._workers.last_error
        if failed:
            self._emit(WarningEvent(f"{failed} of {failed + answered} checks failed."))
        if damaged := [feed.damage for feed in self._feeds.values() if feed.damage]:
            first, *others = damaged
            evidence = [error.message for error in others]
            raise InputError(first.message, evidence=evidence, next_step=first.next_step)
