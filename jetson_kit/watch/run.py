"""The engine with its outputs, its history and its settings file."""

import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host.home import Home
from jetson_kit.prepare.camera_room import warning_about_cameras
from jetson_kit.prepare.reservations import Command
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.events import CheckResult, Listener, WatchEvent
from jetson_kit.watch.history.claims import claim_name, has_only_files
from jetson_kit.watch.memory import limit_heap_growth
from jetson_kit.watch.outputs import open_outputs
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.reload import SettingsFile
from jetson_kit.watch.sinks.deliveries import check_outputs
from jetson_kit.watch.threads import start_thread

_POLL_S = 0.5
_RELEASE_CAMERAS_S = 3.0
_MOST_NAMED = 16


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
            show({"watcher": engine.name, **event.document()})

    with watching(settings, [show_checks, *listeners], emit, file=file) as engine:
        names = [camera.name for camera in engine.snapshot().cameras]
        more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
        emit(Note(f"Watching {', '.join(names[:_MOST_NAMED])}{more}."))
        engine.run(release_s=_RELEASE_CAMERAS_S)


def watcher_name(settings: WatchSettings) -> str:
    settings.require_variables()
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
    unattended = unattended or file is not None
    is_named = unattended or settings.name is not None
    may_be_trial = command == "watch" and (not is_named or has_only_files(settings, folder))
    ended = threading.Event()

    def apply(edited: WatchSettings) -> None:
        # Before the rules change, so that a wrong address leaves the whole edit out.
        edited.require_variables()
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

    def switch_rule(rule: str, on: bool) -> None:
        engine.switch_rule(rule, on)

    with ExitStack() as stack:
        claim = claim_name(
            settings, watcher_name(settings), folder, emit, may_be_trial=may_be_trial
        )
        name = stack.enter_context(claim)
        outputs = stack.enter_context(
            open_outputs(
                settings,
                name,
                folder,
                emit,
                listeners,
                unattended=unattended,
                switch_rule=switch_rule,
            )
        )
        engine: RuleEngine = RuleEngine(
            settings,
            outputs.post,
            name=name,
            emit=emit,
            show=outputs.on_frame,
            open_alerts=outputs.open_alerts,
            folder=folder,
            pushed=pushed,
            unattended=unattended,
        )
        outputs.follow(engine.snapshot, engine.stored)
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
