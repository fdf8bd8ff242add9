"""What a search reads: recordings, or a camera's journal, as frames on one clock."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from jetson_kit.errors import InputError, UsageError
from jetson_kit.events import Emit, Note, Progress
from jetson_kit.host.home import Home
from jetson_kit.media.clips import probe_clip
from jetson_kit.media.kinds import kind_of
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.watch.history.folders import watcher_folders
from jetson_kit.watch.history.records import utc
from jetson_kit.watch.journal.reader import JournalReader
from jetson_kit.watch.recording_times import RecordingTime, recording_time
from jetson_kit.watch.sampling.frames import Frame, Still
from jetson_kit.watch.settings import CameraSettings
from jetson_kit.watch.settings.sources import WatchedSource

Frames = Iterator[Frame | Still | None]
"""None is a break, after which the scene is a new one."""

# File names give whole seconds, and a recorder cuts at a key frame.
_SEAM_S = 2.5
# Frames of a static camera's quiet hour tell nothing new, and the picker notices slow change.
_HEARTBEAT_S = 600.0
_NO_TIME = "Its true time is not known, so it cannot be placed in the period. Give --recorded-at."
_KEEP = 'write [journal] and keep = "7d" in the rules file of the watch, or name a video file'


@dataclass
class Part:
    """A file, or a camera's journal. `first_s` and `last_s` bound what is to be searched."""

    name: str
    first_s: float
    last_s: float
    zero: datetime | None
    """The true time of second 0 on its footage's clock."""
    path: Path | None = None
    file_s: float = 0.0
    """Where the file starts on that clock."""
    time: RecordingTime | None = None
    problem: str | None = None
    """Why it was not read, or not to its end."""
    is_damaged: bool = False

    def stretch(self, from_s: float, to_s: float) -> dict[str, Any]:
        """The fields of a `Stretch`."""
        start_s, end_s = (round(s - self.file_s, 3) if self.path else None for s in (from_s, to_s))
        began, ended = (self.zero and self.zero + timedelta(seconds=s) for s in (from_s, to_s))
        return {"start_s": start_s, "end_s": end_s, "began": began, "ended": ended}


@dataclass(frozen=True)
class Footage:
    """One camera's view. A recorder's files that follow one another are parts of one."""

    source: WatchedSource
    parts: Sequence[Part]
    frames: Callable[[], Frames]
    count: int | None = None
    """How many frames a journal has. They are a better measure of the work than its length."""

    @property
    def seconds(self) -> float:
        return sum(part.last_s - part.first_s for part in self.parts)

    def part_at(self, offset_s: float) -> Part:
        return next((p for p in reversed(self.parts) if p.first_s <= offset_s), self.parts[0])


def recorded_footage(
    paths: Sequence[Path],
    camera: CameraSettings | None,
    period: tuple[datetime | None, datetime | None],
    recorded_at: datetime | None,
    *,
    needs_time: bool,
    emit: Emit,
) -> list[Footage]:
    """`camera` gives the region. A file that lies outside the period is left out."""
    parts = []
    for number, path in enumerate(paths, 1):
        part = _part(path, recording_time(path, recorded_at))
        if needs_time and not part.time and (part.last_s or not part.problem):
            part.problem = _NO_TIME
        if _narrow(part, *period):
            parts.append(part)
        if len(paths) > 20:
            emit(Progress("Listing recordings", number, len(paths), in_bytes=False))
    if left_out := len(paths) - len(parts):
        emit(Note(f"{left_out} of {len(paths)} recordings lie outside the period."))
    return [
        Footage(_source(each[0], camera), each, partial(_recorded_frames, each))
        for each in _joined(parts)
    ]


def journal_footage(
    home: Home,
    name: str | None,
    wanted: Sequence[str] | None,
    cameras: Sequence[CameraSettings],
    period: tuple[datetime | None, datetime | None],
) -> list[Footage]:
    """Of every watcher, unless one is named. Without a start, all that a camera has kept."""
    journals = {each.name: JournalReader(home, each.name) for each in watcher_folders(home, name)}
    kept = [(watcher, camera) for watcher, j in journals.items() for camera in j.cameras()]
    if not kept:
        whose = f"The watch named {name} has kept no" if name else "No watch has kept any"
        raise UsageError(f"{whose} frames here, so there is nothing to search.", next_step=_KEEP)
    known = sorted({camera for _, camera in kept})
    configured = {camera.name for camera in cameras}
    if unknown := [each for each in wanted or () if each not in {*known, *configured}]:
        raise UsageError(
            f"The journal has no camera named {', '.join(unknown)}.",
            next_step=f"name one of these: {', '.join(known)}",
        )
    # A camera that has kept nothing is listed as not searched.
    kept += [(kept[0][0], camera) for camera in wanted or () if camera not in known]
    now = datetime.now().astimezone()
    since, until = period[0], min(period[1] or now, now)
    footage = []
    for watcher, camera in kept:
        if wanted and camera not in wanted:
            continue
        journal, first_s, count = journals[watcher], until.timestamp(), 0
        for frame in journal.frames(camera, since, until):
            first_s, count = min(first_s, frame.time.timestamp()), count + 1
        is_shared = [each for _, each in kept].count(camera) > 1
        label = f"{watcher} / {camera}" if is_shared else camera
        part = Part(label, since.timestamp() if since else first_s, until.timestamp(), utc(0))
        source = _source(part, next((each for each in cameras if each.name == camera), None))
        footage.append(
            Footage(source, [part], partial(journal.stills, camera, since, until), count)
        )
    return footage


def _source(part: Part, camera: CameraSettings | None) -> WatchedSource:
    settings = camera or CameraSettings(source="recording")
    settings = settings.model_copy(update={"heartbeat": max(settings.heartbeat, _HEARTBEAT_S)})
    return WatchedSource(part.name, part.path or Path(), settings, part.zero)


def _part(path: Path, time: RecordingTime | None) -> Part:
    part = Part(str(path), 0, 0, time.began if time else None, path, time=time)
    try:
        part.last_s = 0 if kind_of(path) == "picture" else probe_clip(path).duration_s
    except InputError as error:
        part.problem, part.is_damaged = error.message, True
        # A recording that a power cut broke off is searched as far as it goes.
        with suppress(InputError):
            for _, offset_s in recorded_frames(path):
                part.last_s = offset_s
    return part


def _narrow(part: Part, since: datetime | None, until: datetime | None) -> bool:
    """Cut it to the period. False if nothing is left."""
    if part.zero is None:
        return True
    from_s = (since - part.zero).total_seconds() if since else -math.inf
    to_s = (until - part.zero).total_seconds() if until else math.inf
    part.first_s, part.last_s = max(0, from_s), min(part.last_s, to_s)
    return part.first_s < part.last_s or from_s <= 0 == part.last_s < to_s


def _joined(parts: Sequence[Part]) -> list[list[Part]]:
    """So that a visit across two files is one event. Files that overlap are of several cameras."""
    series: dict[object, list[Part]] = defaultdict(list)
    for number, part in enumerate(parts):
        is_readable = part.last_s and not part.problem
        series[(is_readable and part.time and part.time.series) or number].append(part)
    joined: list[list[Part]] = []
    for files in series.values():
        files.sort(key=lambda part: part.zero or utc(0))
        seams_s = [_start_s(b, a) - a.last_s for a, b in pairwise(files)]
        is_one_camera = all(seam_s > -_SEAM_S for seam_s in seams_s)
        for part, seam_s in zip(files, [math.inf, *seams_s], strict=True):
            if is_one_camera and seam_s < _SEAM_S:
                head, at_s = joined[-1][0], _start_s(part, joined[-1][0])
                moved = replace(part, first_s=part.first_s + at_s, last_s=part.last_s + at_s)
                joined[-1].append(replace(moved, zero=head.zero, file_s=at_s))
            else:
                joined.append([part])
    return joined


def _start_s(part: Part, earlier: Part) -> float:
    assert part.zero and earlier.zero
    return (part.zero - earlier.zero).total_seconds()


def _recorded_frames(parts: Sequence[Part]) -> Frames:
    reached_s = -math.inf
    for part in parts:
        if part.problem == _NO_TIME or not part.path:
            continue
        zero = part.zero or datetime.now().astimezone()
        try:
            with closing(recorded_frames(part.path)) as frames:
                for pixels, in_file_s in frames:
                    if (offset_s := part.file_s + in_file_s) > part.last_s:
                        break
                    if offset_s >= part.first_s:
                        reached_s = max(offset_s, reached_s + 1e-3)
                        yield Frame(pixels, zero + timedelta(seconds=reached_s), reached_s)
        except InputError as error:
            part.problem, part.is_damaged = error.message, True
            yield None
