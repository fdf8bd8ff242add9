"""The outputs thread: it takes a watch's events to the evidence, the receivers and the history.

The monitor only posts to it, so no disk and no receiver can hold up a check. Listeners, such as
standard output, have a further thread, so that a reader who stalls cannot hold up an alert.
"""

import os
import queue
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from jetson_kit.backoff import Backoff
from jetson_kit.errors import KitError
from jetson_kit.events import Emit, WarningEvent
from jetson_kit.host.home import Home
from jetson_kit.watch.events import (
    AlertCleared,
    AlertRaised,
    CheckResult,
    Listener,
    OpenAlert,
    RulesApplied,
    WatchEvent,
)
from jetson_kit.watch.history.digest import DigestSchedule, write_digest
from jetson_kit.watch.history.folders import watcher_folder
from jetson_kit.watch.history.pace import recent_load
from jetson_kit.watch.history.reader import History
from jetson_kit.watch.history.recorder import HistoryRecorder
from jetson_kit.watch.history.records import Load
from jetson_kit.watch.history.running import UPDATE_EVERY_S, Figures, status_file
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.outputs import MetricsSettings
from jetson_kit.watch.sinks.deliveries import Deliveries, probe_receivers
from jetson_kit.watch.state import WatchSnapshot
from jetson_kit.watch.threads import start_thread

MOST_UNSHOWN = 10_000
"""Events that wait for a listener. Past this, a camera's plain checks are left out."""

_MOST_FRAMES = 100
_HEARTBEAT_S = 30.0
_CLOSE_ON_INTERRUPT_S, _CLOSE_ON_ERROR_S = 2.0, 10.0
# A board that is never told the time sends its digest by the clock that it has.
_WAIT_FOR_THE_CLOCK_S = 3600.0


@contextmanager
def open_outputs(
    settings: WatchSettings,
    name: str,
    folder: Path,
    emit: Emit,
    listeners: Sequence[Listener] = (),
    *,
    unattended: bool = True,
    switch_rule: Callable[[str, bool], None] | None = None,
) -> Iterator["Outputs"]:
    """Relative paths start from `folder`. A normal exit waits for the last lines and deliveries."""
    deliveries = Deliveries(settings, name, folder, emit, switch_rule)
    try:
        outputs = Outputs(settings, name, folder, emit, listeners, deliveries, unattended)
    except BaseException:
        deliveries.close(0)
        raise
    timeout_s: float | None = _CLOSE_ON_ERROR_S
    try:
        yield outputs
        timeout_s = None
    except KeyboardInterrupt:
        timeout_s = _CLOSE_ON_INTERRUPT_S
        raise
    finally:
        outputs.close(timeout_s)
    if outputs.failure:
        raise outputs.failure


def probe_outputs(
    settings: WatchSettings, name: str, folder: Path
) -> Iterator[tuple[str, bool, str]]:
    """For `watch --check`: each output's name, whether it works, and what was seen."""
    yield from probe_receivers(settings, name, folder)
    if settings.evidence.folder and settings.evidence.max_size:
        evidence = folder / os.path.expanduser(settings.evidence.folder)
        try:
            evidence.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=evidence).close()
        except OSError as error:
            yield str(evidence), False, f"evidence cannot be saved there: {error.strerror}"
        else:
            yield str(evidence), True, "evidence can be saved there"


class Outputs:
    """Its public methods are for any thread. All others run on the outputs thread."""

    def __init__(
        self,
        settings: WatchSettings,
        name: str,
        folder: Path,
        emit: Emit,
        listeners: Sequence[Listener],
        deliveries: Deliveries,
        unattended: bool,
    ) -> None:
        self.name = name
        self.failure: Exception | None = None
        """What ended one of its two threads."""
        self._settings, self._emit = settings, emit
        self._listeners, self._deliveries = listeners, deliveries
        self._folder = watcher_folder(Home.current(), name)
        self._past = History(Home.current(), name)
        self._work: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._unshown: queue.SimpleQueue[WatchEvent | threading.Event | None] = queue.SimpleQueue()
        self._snapshot: Callable[[], WatchSnapshot] = lambda: WatchSnapshot((), None, 0, 0)
        self._stored: Listener = lambda event: None
        self._counts = Counter[tuple[str, str, str]]()
        self._files_with_news: set[str] = set()
        self._load: Load | None = None
        self._metrics, self._status = ExitStack(), ExitStack()
        self._store_status: Callable[[Figures], None] | None = None
        self._serve_metrics(settings.metrics)
        try:
            self._history = HistoryRecorder(
                settings, name, folder, emit, self._work.put, unattended=unattended
            )
        except BaseException:
            self._metrics.close()
            raise
        self._digests = DigestSchedule(self._folder / "digest.json")
        # They start close together, so that `alerts` shows the checks of a new watch.
        self._heartbeats = Backoff(UPDATE_EVERY_S, _HEARTBEAT_S)
        self._began = self._heartbeat_at = time.monotonic()
        self._deadline: float | None = None
        self._publish_status()
        self._threads = [
            start_thread(partial(self._guarded, work), title)
            for work, title in ((self._run, "outputs"), (self._show_each, "listeners"))
        ]

    def post(self, event: WatchEvent) -> None:
        """It never blocks. An alert or a clear brings its own check with it."""
        if isinstance(event, AlertRaised) and event.check.is_file:
            self._files_with_news.add(event.check.source)
        self._work.put(partial(self._handle, event))

    def on_frame(self, source: str, frame: Frame) -> None:
        """A file waits here for its last alert, so that it cannot outrun the disk or its clip."""
        if source in self._files_with_news:
            self._files_with_news.discard(source)
            self.wait()
        self._history.add_frame(source, frame)

    def wait(self) -> None:
        """Until all that was posted has been stored and shown."""
        shown = threading.Event()
        self._work.put(self._history.flush)
        self._work.put(partial(self._unshown.put, shown))
        while not shown.wait(0.1) and all(thread.is_alive() for thread in self._threads):
            pass

    def open_alerts(self) -> Sequence[OpenAlert]:
        """Those that earlier runs of this name raised and did not clear."""
        return self._history.open_alerts

    def follow(
        self, snapshot: Callable[[], WatchSnapshot], stored: Listener = lambda event: None
    ) -> None:
        """`snapshot` is called about once a second. `stored` hears of each event that is safe."""
        self._snapshot, self._stored = snapshot, stored
        self._work.put(self._observe)

    def figures(self) -> Figures:
        """What `status` and Prometheus show."""
        snapshot, load = self._snapshot(), self._load
        figures = snapshot.document()
        for camera in figures["cameras"]:
            for rule in camera["rules"]:
                for counted in ("checks", "alerts"):
                    rule[counted] = self._counts[camera["name"], rule["rule"], counted]
        return {
            "name": self.name,
            **figures,
            "outputs": self._deliveries.figures(),
            "storage_error": self._history.error or snapshot.journal_error,
            "busiest_needed_per_s": load and load.needed_per_s,
            "managed_per_s": load and load.managed_per_s,
        }

    def close(self, timeout_s: float | None) -> None:
        self._deadline = None if timeout_s is None else time.monotonic() + timeout_s
        self._work.put(None)
        storing, showing = self._threads
        # Past its deadline it waits for nothing but the disk.
        storing.join(None if timeout_s is None else timeout_s + _CLOSE_ON_INTERRUPT_S)
        self._deliveries.close(self._left_s())
        self._unshown.put(None)
        showing.join(self._left_s())
        self._metrics.close()
        with suppress(OSError):
            self._status.close()

    def _left_s(self) -> float | None:
        return None if self._deadline is None else max(0, self._deadline - time.monotonic())

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self.failure = error
            raise

    def _run(self) -> None:
        tick_at = time.monotonic() + UPDATE_EVERY_S
        while True:
            with suppress(queue.Empty):
                if not (work := self._work.get(timeout=max(0, tick_at - time.monotonic()))):
                    break
                work()
            if time.monotonic() >= tick_at:
                tick_at = time.monotonic() + UPDATE_EVERY_S
                self._tick()
            self._store()
        self._observe()
        self._history.flush()
        self._history.finish_clips(self._left_s())
        while not self._work.empty():
            if work := self._work.get():
                work()
        self._history.close()

    def _store(self) -> None:
        """A disk that fails is tried again at each heartbeat, and not at each check."""
        if self._history.is_whole:
            self._history.flush()

    def _handle(self, event: WatchEvent) -> None:
        picture = None
        match event:
            case CheckResult():
                self._counts[event.source, event.rule.name, "checks"] += event.asked
            case AlertRaised(check=check):
                self._counts[check.source, check.rule.name, "alerts"] += 1
                event, picture = self._history.save_evidence(event)
            case RulesApplied():
                self._apply(event.settings)
        # The outboxes come first. A kill between the two then repeats an alert, and loses none.
        self._deliveries.post(event, picture)
        self._history.record(event, picture)
        self._store()
        self._stored(event)
        is_plain = isinstance(event, CheckResult) and not (event.event or event.is_file)
        if not is_plain or self._unshown.qsize() < MOST_UNSHOWN:
            self._unshown.put(_light(event) if self._unshown.qsize() > _MOST_FRAMES else event)
        if isinstance(event, AlertRaised | AlertCleared):
            self._handle(event.check)

    def _show_each(self) -> None:
        while event := self._unshown.get():
            if isinstance(event, threading.Event):
                event.set()
                continue
            for listener in self._listeners:
                listener(event)

    def _apply(self, settings: WatchSettings) -> None:
        before, self._settings = self._settings, settings
        if settings.name != before.name:
            self._emit(WarningEvent(f"The name stays {self.name} until the next start."))
        if settings.metrics != before.metrics:
            try:
                self._serve_metrics(settings.metrics)
            except KitError as error:
                self._emit(WarningEvent(f"{error}\n  The metrics stay as they were."))
                with suppress(KitError):
                    self._serve_metrics(before.metrics)

    def _serve_metrics(self, settings: MetricsSettings | None) -> None:
        self._metrics.close()
        if settings:
            from jetson_kit.watch.history.metrics import serving_metrics

            self._metrics.enter_context(serving_metrics(settings, self.figures))

    def _observe(self) -> WatchSnapshot:
        self._history.observe(snapshot := self._snapshot())
        return snapshot

    def _tick(self) -> None:
        snapshot, now = self._observe(), time.monotonic()
        if now >= self._heartbeat_at:
            self._heartbeat_at = now + self._heartbeats.next_pause()
            self._history.heartbeat()
            self._history.flush()
            with suppress(KitError):
                self._load = recent_load(self._past)
        self._deliveries.update(self._publish_status())
        self._end_cut_outages(snapshot)
        if snapshot.clock_trusted or now > self._began + _WAIT_FOR_THE_CLOCK_S:
            self._send_digest()

    def _publish_status(self) -> Figures:
        if self._store_status is None:
            # The history has warned if its folder cannot be written.
            with suppress(OSError):
                running = status_file(self._folder, self._history.run_id)
                self._store_status = self._status.enter_context(running)
        figures = self.figures()
        if self._store_status:
            self._store_status(figures)
        return figures

    def _end_cut_outages(self, snapshot: WatchSnapshot) -> None:
        """Receivers hear the end of an outage that a power cut interrupted, once all is well."""
        well: set[str | None] = {each.name for each in snapshot.cameras if each.status == "ok"}
        well |= {None} if snapshot.model_status == "ok" else set()
        for outage in [each for each in self._history.cut_outages if each.source in well]:
            self._history.cut_outages.remove(outage)
            self._deliveries.post(replace(outage, ended=datetime.now(timezone.utc)))

    def _send_digest(self) -> None:
        at = self._settings.notify.digest if self._settings.notify else None
        now = datetime.now(timezone.utc)
        if at is None or not (period := self._digests.due(at, now)):
            return
        self._history.heartbeat()
        self._history.flush()
        error = None if self._history.is_whole else self._history.error
        digest = write_digest(self._past, self.name, period, error)
        self._deliveries.post_summary(digest.title, digest.body, digest.picture)
        self._digests.mark_sent(now)


def _light(event: WatchEvent) -> WatchEvent:
    """An alert that waits behind many events does so without its pixels."""
    if isinstance(event, AlertRaised):
        return replace(event, frame=replace(event.frame, pixels=b""), kept=())
    return event
