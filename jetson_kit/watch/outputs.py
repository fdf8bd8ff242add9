"""Everything that a watch writes or sends: its history, its live status and its sinks."""

import hashlib
import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from jetson_kit.backoff import Backoff
from jetson_kit.errors import BusyError
from jetson_kit.events import Emit, ignore
from jetson_kit.host.home import Home
from jetson_kit.host.locks import hold
from jetson_kit.watch.events import (
    AlertCleared,
    AlertRaised,
    CheckResult,
    Gap,
    OpenAlert,
    Outage,
    RulesApplied,
    WatchEvent,
)
from jetson_kit.watch.history.folders import watcher_folder
from jetson_kit.watch.history.recorder import HistoryRecorder
from jetson_kit.watch.history.running import UPDATE_EVERY_S, Figures, status_file
from jetson_kit.watch.messages import gap_document, health_of, outage_document
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.sinks.base import QueuedEvent, Sink, Undelivered
from jetson_kit.watch.sinks.delivery import DeliveryWorker
from jetson_kit.watch.sinks.discovery import Entity, Overview
from jetson_kit.watch.sinks.outbox import Outbox
from jetson_kit.watch.sinks.registry import sinks_for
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
    for sink in list(sinks_for(settings, name, folder, Overview, ignore)):
        with closing(sink):
            try:
                yield sink.name, True, sink.probe()
            except Undelivered as error:
                yield sink.name, False, str(error)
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
        self._entities: tuple[Entity, ...] = ()
        self._snapshot: Callable[[], WatchSnapshot] = lambda: WatchSnapshot((), None, 0, 0)
        self._health = health_of(self._snapshot())
        self._counts = Counter[tuple[str, str, str]]()
        sinks = list(sinks_for(settings, name, folder, self._overview, emit))
        # The same URL may have been given twice.
        distinct = {sink.destination: sink for sink in reversed(sinks)}
        self._workers = [self._worker(sink, stack) for sink in reversed(distinct.values())]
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
                for worker in self._workers:
                    worker.post_check(event.document())
            case AlertRaised(check=check):
                self._counts[check.source, check.rule.name, "alerts"] += 1
                picture = self._history.evidence.save_picture(event)
                path = str(picture) if picture else None
                self._post(QueuedEvent(check.document(), check.rule.question, path))
            case AlertCleared(check=check):
                self._post(QueuedEvent(check.document(), check.rule.question))
            case Outage():
                self._post(QueuedEvent(outage_document(event)))
            case Gap():
                self._post(QueuedEvent(gap_document(event)))
            case RulesApplied(pairs=pairs):
                self._entities = tuple(Entity(s, rule.name, bool(rule.alert)) for s, rule in pairs)
                for worker in self._workers:
                    worker.start()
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
        outputs = [worker.figures() for worker in self._workers]
        return {"name": self._name, **figures, "outputs": outputs}

    def close(self, timeout_s: float | None) -> None:
        deadline = time.monotonic() + (timeout_s or 0)

        def left_s() -> float | None:
            return None if timeout_s is None else max(0, deadline - time.monotonic())

        self._closing.set()
        self._updater.join(timeout_s)
        for worker in self._workers:
            worker.finish()
        self._history.note_cameras(self._snapshot().cameras)
        self._history.close(left_s())
        for worker in self._workers:
            worker.close(left_s())

    def _post(self, event: QueuedEvent) -> None:
        for worker in self._workers:
            worker.post_event(event)

    def _worker(self, sink: Sink, stack: ExitStack) -> DeliveryWorker:
        digest = hashlib.sha256(sink.destination.encode(errors="replace")).hexdigest()
        outbox = self._folder / "outbox" / digest[:16]
        busy = BusyError(
            f"Another watch named {self._name} already sends to {sink.name}.",
            next_step="stop it, or give this one another --name",
        )
        stack.enter_context(hold(outbox / "lock", busy))
        return DeliveryWorker(sink, Outbox(outbox, self._emit, sink.most_waiting), self._emit)

    def _overview(self) -> Overview:
        entities, health = self._entities, self._health
        sources = dict.fromkeys([*(entity.source for entity in entities), None])
        return Overview(entities, {source: health.get(source, {"ok": None}) for source in sources})

    def _keep_updating(self) -> None:
        # They start close together, so that `alerts` shows the checks of a new watch.
        heartbeats = Backoff(UPDATE_EVERY_S, _HEARTBEAT_S)
        heartbeat_at = 0.0
        while not self._closing.wait(UPDATE_EVERY_S):
            snapshot = self._snapshot()
            self._health = health_of(snapshot)
            self._history.note_cameras(snapshot.cameras)
            self._store_status(self.figures())
            if time.monotonic() > heartbeat_at:
                heartbeat_at = time.monotonic() + heartbeats.next_pause()
                self._history.heartbeat()
