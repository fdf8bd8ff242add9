"""From what was typed to cameras, files and addresses, with `${VARIABLES}` filled in."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from jetson_kit.errors import UsageError
from jetson_kit.events import Emit, Note, WarningEvent, ignore
from jetson_kit.media.addresses import expand
from jetson_kit.media.cameras import Camera, find_camera, is_camera
from jetson_kit.media.recordings import check_recording
from jetson_kit.watch.recording_times import (
    check_one_recording,
    origins_in_words,
    recording_time,
    recordings_in,
)
from jetson_kit.watch.settings import CameraSettings

BROWSER = "browser://"

_MISTYPED_ADDRESS = re.compile(r"://|:.*@|[?&/].*=|^rtsp", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class WatchedSource:
    name: str
    """Safe to show, and unlike every other source's."""
    origin: Camera | Path | None
    """None where the frames are pushed to the engine."""
    settings: CameraSettings
    began: datetime | None = None
    """When a file's recording began, if that is known. `hours` needs it."""

    @property
    def is_live(self) -> bool:
        return not isinstance(self.origin, Path)


def without_browsers(
    cameras: Sequence[CameraSettings], emit: Emit, pushed: tuple[str, ...] = ()
) -> list[CameraSettings]:
    """A file that the dashboard saved may name a browser's webcam."""
    others = [each for each in cameras if not each.source.startswith(BROWSER)]
    if BROWSER in pushed or len(others) == len(cameras):
        return list(cameras)
    names = ", ".join(each.name or each.source for each in cameras if each not in others)
    message = f"Only the dashboard can read a browser's camera: {names}."
    if not others:
        raise UsageError(message, next_step="run jetson-cosmos dashboard with the same --config")
    emit(WarningEvent(f"{message} The other cameras are watched."))
    return others


def find_sources(
    cameras: Sequence[CameraSettings],
    folder: Path,
    pushed: tuple[str, ...] = (),
    emit: Emit = ignore,
) -> list[WatchedSource]:
    """Files are looked for from `folder`. Sources that start as in `pushed` are not opened.

    A folder gives one source for each recording in it.
    """
    sources, taken, times = [], {camera.name for camera in cameras}, {}
    for number, settings in enumerate(cameras, 1):
        try:
            is_pushed = settings.source.startswith(pushed)
            origin = None if is_pushed else _origin(settings.source, folder)
            if settings.recorded_at and not isinstance(origin, Path):
                raise UsageError("only a file has a time of recording.", next_step="leave it out")
        except UsageError as error:
            raise UsageError(
                f"Source {settings.name or number}: {error.message}", next_step=error.next_step
            ) from None
        name = settings.name or (origin.name if isinstance(origin, Camera) else settings.source)
        while not settings.name and name in taken:
            name = f"{name} ({number})"
        taken.add(name)
        if not isinstance(origin, Path):
            named = origin and replace(origin, name=name)
            sources.append(WatchedSource(name, named, settings))
            continue
        for label, path in _recordings(name, origin, settings).items():
            time = times[label] = recording_time(path, settings.recorded_at)
            sources.append(WatchedSource(label, path, settings, time.began if time else None))
    for sentence in origins_in_words({name: time for name, time in times.items() if time}):
        emit(Note(sentence))
    return sources


def _recordings(name: str, origin: Path, settings: CameraSettings) -> dict[str, Path]:
    if not origin.is_dir():
        return {name: origin}
    paths = recordings_in(origin)
    check_one_recording(settings.recorded_at, len(paths))
    return {f"{name.rstrip('/')}/{path.relative_to(origin)}": path for path in paths}


def _origin(typed: str, folder: Path) -> Camera | Path:
    text = typed if os.path.isfile(folder / typed) else expand(typed)
    path = folder / os.path.expanduser(text)
    # "No such file" would repeat a mistyped address, password and all.
    if not is_camera(text) and (os.path.exists(path) or not _MISTYPED_ADDRESS.search(text)):
        if not os.path.isdir(path):
            check_recording(path)
        return path
    return find_camera(typed)
