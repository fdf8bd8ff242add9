"""Everything that a watch writes or sends: its history, its live status and its sinks."""

import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from jetson_kit.backoff import Backoff
from jetson_kit.events import Emit
from jetson_kit.host.home import Home
from jetson_kit.watch.events import (
    AlertRaised,
    CheckResult,
    OpenAlert,
    WatchEvent,
)
from jetson_kit.watch.history.folders import watcher_folder
from jetson_kit.watch.history.recorder import HistoryRecorder
from jetson_kit.watch.history.running import UPDATE_EVERY_S, Figures, status_file
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.sinks.deliveries import Deliveries, probe_receivers
from jetson_kit.watch.state import WatchSnapshot

_HEARTBEAT_S = 30.0
_CLOSE_ON_INTERRUPT_S, _CLOSE_ON_ERROR_S = 2.0, 10.0


@contextmanager
def open_outputs(
    settings: WatchSettings, name: str, folder: Path, emit: Emit
) -> Iterator["Outputs"]:
    """Relative paths start from `folder`. A normal exit waits for the last deliveries."""
    with ExitStack() as stack:
        outputs = Outputs(settings, name, folder, emit, stack)
        timeout_s: float | None = _CLOSE_ON_ERROR_S
        try:
            yield outputs
            timeout_s = None
        except KeyboardInterrupt:
            timeout_s = _CLOSE_ON_INTERRUPT_S
            raise
        finally:
            outputs.close(timeout_s)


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
    """The engine's first listener and its `AlertStore`. `stack` takes the locks and the port."""

    def __init__(
        self, settings: WatchSettings, name: str, folder: Path, emit: Emit, stack: ExitStack
    ) -> None:
        self._name, self._emit = name, emit
        self._folder = watcher_folder(Home.current(), name)
        self._snapshot: Callable[[], WatchSnapshot] = lambda: WatchSnapshot((), None, 0, 0)
        self._counts = Counter[tuple[str, str, str]]()
        self._deliveries = Deliveries(settings, name, folder, emit)
        stack.callback(self._deliveries.close, 0)
        if settings.metrics:
            from jetson_kit.watch.history.metrics import serving_metrics

            stack.enter_context(serving_metrics(settings.metrics, self.figures))
        self._history = HistoryRecorder(settings, name, folder, emit)
        self._store_status: Callable[[Figures], None] = lambda figures: None
        # The history has warned if its folder cannot be written.
        with suppress(OSError):
            running = status_file(self._folder, self._history.run_id)
            self._store_status = stack.enter_context(running)
        self._store_status(self.figures())
        self._closing = threading.Event()
        self._updater = threading.Thread(target=self._keep_updating, daemon=True)
        self._updater.start()

    def __call__(self, event: WatchEvent) -> None:
        picture = None
        match event:
            case CheckResult():
                self._counts[event.source, event.rule.name, "checks"] += event.asked
            case AlertRaised(check=check):
                self._counts[check.source, check.rule.name, "alerts"] += 1
                picture = self._history.evidence.save_picture(event)
        self._deliveries.post(event, picture)
        # The outboxes come first. A kill between the two then repeats an alert, and loses none.
        self._history.record(event, picture)

    def on_frame(self, source: str, frame: Frame) -> None:
        self._history.add_frame(source, frame)

    def open_alerts(self) -> Sequence[OpenAlert]:
        return self._history.open_alerts()

    def save_evidence(self, check: CheckResult, frame: Frame) -> Path | None:
        return self._history.evidence.save_frame(check, frame)

    def follow(self, snapshot: Callable[[], WatchSnapshot]) -> None:
        """It is called about once a second, from other threads."""
        self._snapshot = snapshot

    def figures(self) -> Figures:
        """What `status` and Prometheus show."""
        figures = self._snapshot().document()
        for camera in figures["cameras"]:
            for rule in camera["rules"]:
                for counted in ("checks", "alerts"):
                    rule[counted] = self._counts[camera["name"], rule["rule"], counted]
        return {"name": self._name, **figures, "outputs": self._deliveries.figures()}

    def close(self, timeout_s: float | None) -> None:
        deadline = time.monotonic() + (timeout_s or 0)

        def left_s() -> float | None:
            return None if timeout_s is None else max(0, deadline - time.monotonic())

        self._closing.set()
        self._updater.join(timeout_s)
        self._history.note_cameras(self._snapshot().cameras)
        self._history.close(left_s())
        self._deliveries.close(left_s())

    def _keep_updating(self) -> None:
        # They start close together, so that `alerts` shows the checks of a new watch.
        heartbeats = Backoff(UPDATE_EVERY_S, _HEARTBEAT_S)
        heartbeat_at = 0.0
        while not self._closing.wait(UPDATE_EVERY_S):
            snapshot = self._snapshot()
            self._history.note_cameras(snapshot.cameras)
            figures = self.figures()
            self._deliveries.update(figures)
            self._store_status(figures)
            if time.monotonic() > heartbeat_at:
                heartbeat_at = time.monotonic() + heartbeats.next_pause()
                self._history.heartbeat()
