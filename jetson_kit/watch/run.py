"""The engine with its outputs, its history and its settings file."""

import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from jetson_kit.errors import KitError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host.home import Home
from jetson_kit.planning.camera_memory import Command
from jetson_kit.prepare.camera_room import warning_about_cameras
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.events import (
    AlertCleared,
    AlertRaised,
    CheckResult,
    Listener,
    OpenAlert,
    RulesApplied,
    WatchEvent,
)
from jetson_kit.watch.memory import limit_heap_growth
from jetson_kit.watch.outputs import Outputs, open_outputs
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.reload import SettingsFile
from jetson_kit.watch.sinks.deliveries import check_outputs
from jetson_kit.watch.state import WatchSnapshot
from jetson_kit.watch.threads import start_thread

_POLL_S = 0.5
_RELEASE_CAMERAS_S = 3.0
_OUTPUT_KEYS = ("metrics", "evidence", "history")


def watch(
    settings: WatchSettings,
    show: Callable[[dict[str, Any]], None],
    emit: Emit,
    *,
    file: SettingsFile | None = None,
    listeners: Sequence[Listener] = (),
) -> None:
    """Run until every file has ended, or for ever with a camera."""

    def show_checks(event: WatchEvent) -> None:
        if isinstance(event, CheckResult):
            show({"watcher": watcher_name(settings), **event.document()})

    with watching(settings, [show_checks, *listeners], emit, file=file) as engine:
        emit(Note(f"Watching {', '.join(camera.name for camera in engine.snapshot().cameras)}."))
        engine.run(release_s=_RELEASE_CAMERAS_S)


def watcher_name(settings: WatchSettings) -> str:
    return settings.name or socket.gethostname()


@contextmanager
def watching(
    settings: WatchSettings,
    listeners: Sequence[Listener],
    emit: Emit,
    *,
    file: SettingsFile | None = None,
    pushed: tuple[str, ...] = (),
    unattended: bool = False,
    command: Command = "watch",
) -> Iterator[RuleEngine]:
    """An engine that is ready to `run`, and that follows the edits to `file`.

    With `file`, paths start from its folder, and no wait for the server is given up. It
    warns if the cameras do not fit the memory that the plan leaves for `command`.
    """
    limit_heap_growth(reuse_frames=command == "ros")
    folder = file.path.parent if file else Path()
    outputs = _CurrentOutputs(watcher_name(settings), folder, emit)

    def post(event: WatchEvent) -> None:
        if isinstance(event, AlertRaised):
            evidence = outputs.save_evidence(event.check, event.frame)
            event = replace(event, check=replace(event.check, evidence=evidence))
        outputs(event)
        for listener in (engine.stored, *listeners):
            listener(event)
        if isinstance(event, AlertRaised | AlertCleared):
            post(event.check)

    engine: RuleEngine = RuleEngine(
        settings,
        post,
        name=watcher_name(settings),
        emit=emit,
        show=outputs.on_frame,
        open_alerts=outputs.open_alerts,
        folder=folder,
        pushed=pushed,
        unattended=unattended or file is not None,
    )
    ended = threading.Event()

    def apply(edited: WatchSettings) -> None:
        # Before the rules change, so that a wrong address leaves the whole edit out.
        check_outputs(edited, folder)
        engine.apply(edited)

    def follow() -> None:
        weighed: dict[str, tuple[int, int]] = {}
        while not ended.wait(_POLL_S):
            if file:
                file.poll(apply, emit)
            cameras = engine.snapshot().cameras
            sizes = {camera.name: camera.size for camera in cameras if camera.size}
            if sizes != weighed and all(camera.status != "starting" for camera in cameras):
                weighed = sizes
                if sizes and (warning := _memory_warning(engine.settings, command, sizes)):
                    emit(WarningEvent(warning))

    with outputs.opened(settings, engine.snapshot):
        start_thread(follow, "edits")
        try:
            yield engine
        finally:
            ended.set()
            engine.stop()


def _memory_warning(
    settings: WatchSettings, command: Command, sizes: dict[str, tuple[int, int]]
) -> str | None:
    sources, notifies = [camera.source for camera in settings.camera], bool(settings.notify)
    return warning_about_cameras(Home.current(), command, sizes, sources, notifies=notifies)


class _CurrentOutputs:
    """Opens the outputs again when an edit changes them."""

    _outputs: Outputs
    _settings: WatchSettings
    _snapshot: Callable[[], WatchSnapshot]

    def __init__(self, name: str, folder: Path, emit: Emit) -> None:
        self._name, self._folder, self._emit = name, folder, emit
        self._stack = ExitStack()
        self._is_open = False

    @contextmanager
    def opened(
        self, settings: WatchSettings, snapshot: Callable[[], WatchSnapshot]
    ) -> Iterator[None]:
        self._snapshot = snapshot
        with self._stack:
            self._open(settings)
            yield

    def __call__(self, event: WatchEvent) -> None:
        if isinstance(event, RulesApplied):
            self._follow(event.settings)
        self._outputs(event)

    def on_frame(self, source: str, frame: Frame) -> None:
        if self._is_open:
            self._outputs.on_frame(source, frame)

    def open_alerts(self) -> Sequence[OpenAlert]:
        return self._outputs.open_alerts()

    def save_evidence(self, check: CheckResult, frame: Frame) -> Path | None:
        return self._outputs.save_evidence(check, frame)

    def _open(self, settings: WatchSettings) -> None:
        outputs = open_outputs(settings, self._name, self._folder, self._emit)
        self._outputs, self._settings = self._stack.enter_context(outputs), settings
        self._outputs.follow(self._snapshot)
        self._is_open = True

    def _follow(self, settings: WatchSettings) -> None:
        if watcher_name(settings) != self._name:
            self._emit(WarningEvent(f"The name stays {self._name} until the next start."))
        if all(getattr(settings, key) == getattr(self._settings, key) for key in _OUTPUT_KEYS):
            return
        self._is_open = False
        self._stack.close()
        try:
            self._open(settings)
        except KitError as error:
            self._emit(WarningEvent(f"{error}\n  The outputs stay as they were."))
            self._open(self._settings)
