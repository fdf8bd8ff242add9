"""When a recording was made: as typed, from its file name, or from its metadata."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal, get_args

from jetson_kit.errors import InputError, UsageError
from jetson_kit.media.kinds import media_in
from jetson_kit.media.video import open_video
from jetson_kit.watch.wording import local, place

Origin = Literal["--recorded-at", "file name", "metadata"]

_DAY = r"(20\d\d)[-_./]?([01]\d)[-_./]?([0-3]\d)"
_CLOCK = r"([0-2]\d)[-_.:h]?([0-5]\d)[-_.:m]?([0-5]\d)"
# A date and a time side by side, as Reolink, Hikvision, OBS and phones write them.
_IN_NAME = re.compile(rf"(?<!\d){_DAY}(?:[-_T ]| at )?{_CLOCK}(?:\d{{3}})?(?!\d)(Z\b|Z_)?")
# The date is a folder, as with Dahua and motionEye.
_UNDER_A_DATE = re.compile(rf"/{_DAY}/(?:\d+/dav/(?:\d\d/)?)?{_CLOCK}(?!\d)[^/]*$")
_FRIGATE_FOLDERS = re.compile(rf"/{_DAY}/([0-2]\d)/[^/]+/([0-5]\d)\.([0-5]\d)\.mp4$")
_TAGS = ("com.apple.quicktime.creationdate", "creation_time")
# A device whose clock was never set writes 1904, 1970 or 2000.
_EARLIEST = datetime(2001, 1, 1, tzinfo=timezone.utc)


@dataclass(frozen=True)
class RecordingTime:
    began: datetime
    """Of the first frame, in UTC."""
    origin: Origin
    series: str | None = None
    """Its path up to the time, which is the same for all the files of one camera."""


def recording_time(path: Path, typed: datetime | None = None) -> RecordingTime | None:
    """The name goes before the metadata, in which an export or a phone writes a later time."""
    if typed:
        return RecordingTime(typed.astimezone(timezone.utc), "--recorded-at")
    if named := _from_name(path):
        return named
    if began := _from_metadata(path):
        return RecordingTime(began, "metadata")
    return None


def origins_in_words(times: Mapping[str, RecordingTime]) -> Iterator[str]:
    """A sentence for each origin of these files' times."""
    for origin in get_args(Origin):
        names = [name for name, time in times.items() if time.origin == origin]
        the_origin = origin if origin.startswith("--") else f"the {origin}"
        if names[1:]:
            yield f"The times of {len(names):,} files are from {the_origin}."
        elif names:
            yield f"{place(names[0])} began at {local(times[names[0]].began)} (from {the_origin})."


def recordings_in(folder: Path) -> list[Path]:
    """Its clips and pictures, those of the folders in it too."""
    if found := media_in(folder)[0]:
        return found
    raise InputError(f"{folder} holds no video and no picture.", next_step="choose another folder")


def check_one_recording(recorded_at: datetime | None, count: int) -> None:
    if recorded_at and count > 1:
        raise UsageError(
            f"--recorded-at is the start of one recording, and there are {count}.",
            next_step="give one file, or put the time in each name, as in gate_20260301_180000.mp4",
        )


def _from_name(path: Path) -> RecordingTime | None:
    """Local time, but for Frigate, a Pixel phone, and a time that ends in Z."""
    whole = path.absolute().as_posix()
    in_name = _IN_NAME.finditer(whole, len(whole) - len(path.name))
    found = [
        *((each, bool(each[7]) or path.name.startswith("PXL_"), "") for each in in_name),
        (_FRIGATE_FOLDERS.search(whole), True, path.parent.name),
        (_UNDER_A_DATE.search(whole), False, ""),
    ]
    for match, is_utc, camera in found:
        with suppress(ValueError):
            if match:
                time = datetime.strptime("".join(match.groups()[:6]), "%Y%m%d%H%M%S")
                time = (time.replace(tzinfo=timezone.utc) if is_utc else time).astimezone(
                    timezone.utc
                )
                series = re.sub(_DAY, "", whole[: match.start()]) + camera + path.suffix
                if time >= _EARLIEST:
                    return RecordingTime(time, "file name", series)
    return None


def _from_metadata(path: Path) -> datetime | None:
    try:
        with open_video(path) as (container, stream):
            tags = {k.lower(): v for k, v in (stream.metadata | container.metadata).items()}
    except InputError:
        # A picture has none, and reading a damaged file names the damage.
        return None
    for tag in _TAGS:
        # Python 3.10 reads neither Z nor an offset without a colon.
        text = re.sub(r"([+-]\d\d)(\d\d)$", r"\1:\2", tags.get(tag, "").replace("Z", "+00:00"))
        with suppress(ValueError, OverflowError):
            if (time := datetime.fromisoformat(text).astimezone(timezone.utc)) >= _EARLIEST:
                return time
    return None
