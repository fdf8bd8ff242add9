"""What the history gives back."""

from dataclasses import dataclass, fields
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal

Label = Literal["right", "wrong"]

UNWATCHED_WORDS = {
    "not_running": "the watch was not running",
    "starting": "the watch was starting",
    "hours": "outside its rules' hours",
    "off": "its rules were switched off",
    "paused": "the watch was paused",
    "no_rule": "it had no rule",
    "lost": "it gave no picture",
    "black": "its picture was black",
    "covered": "it was covered",
    "frozen": "its picture was frozen",
    "server": "the model server did not answer",
    "gap": "frames were dropped unchecked",
    "unsaved": "the history could not be written",
}
"""Why a camera was not watched, by cause."""


@dataclass(frozen=True)
class Record:
    def document(self) -> dict[str, Any]:
        return {field.name: _as_json(getattr(self, field.name)) for field in fields(self)}


@dataclass(frozen=True)
class _HistoryRecord(Record):
    watcher: str


@dataclass(frozen=True)
class AlertRecord(_HistoryRecord):
    """A path is None if its file was never saved, or has been deleted to make room."""

    id: str
    source: str
    rule: str
    question: str
    when: str
    """The answer that the rule alerts on."""
    time: datetime
    offset_s: float
    score: float | None
    threshold: float
    reason: str
    late: bool
    region: list[Any]
    evidence: Path | None
    """The whole frame, with nothing drawn on it."""
    picture: Path | None
    """The frame with the rule's region drawn."""
    clip: Path | None
    cleared: datetime | None
    open: bool
    """False without `cleared`: its file ended or its rule was removed, so no clear will come."""
    label: Label | None
    no_clip: str | None = None
    """Why there is no clip, as a sentence."""


@dataclass(frozen=True)
class OutageRecord(_HistoryRecord):
    """A time in which an alert could have been missed."""

    source: str | None
    """None for the server, and for the watch itself."""
    rule: str | None
    """Only a gap concerns one rule."""
    cause: str
    message: str
    began: datetime
    ended: datetime | None


@dataclass(frozen=True)
class RuleActivity(_HistoryRecord):
    """The checks of one rule on one camera. It shows how near a quiet rule came to alerting."""

    source: str
    rule: str
    checks: int
    unknown: int
    lowest_score: float | None
    highest_score: float | None
    threshold: float


@dataclass(frozen=True)
class HeldBackRecord(_HistoryRecord):
    """A visit that raised no alert, because it began and ended within a cooldown."""

    source: str
    rule: str
    began: datetime
    ended: datetime
    score: float | None


@dataclass(frozen=True)
class AlertCount(_HistoryRecord):
    source: str
    rule: str
    alerts: int


@dataclass(frozen=True)
class Unwatched(Record):
    began: datetime
    ended: datetime
    cause: str


@dataclass(frozen=True)
class Coverage(_HistoryRecord):
    """How much of a period a camera's pictures were being checked."""

    source: str
    watched_s: float
    period_s: float
    unwatched: tuple[Unwatched, ...]


@dataclass(frozen=True)
class Bucket(Record):
    began: datetime
    ended: datetime
    alerts: int
    unwatched_s: float
    """The time in which at least one camera was not watched."""


@dataclass(frozen=True)
class Load(_HistoryRecord):
    """Checks a second: the most that the cameras needed, and what the board managed."""

    needed_per_s: float
    managed_per_s: float


@dataclass(frozen=True)
class Names(Record):
    """All that the history has ever recorded, also what has been removed since."""

    cameras: tuple[str, ...]
    rules: tuple[str, ...]
    oldest: datetime | None


@dataclass(frozen=True)
class HistoryFilter:
    """What is None matches everything."""

    since: datetime | None = None
    until: datetime | None = None
    camera: str | None = None
    rule: str | None = None


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc)


def _as_json(value: Any) -> Any:
    if isinstance(value, Record):
        return value.document()
    if isinstance(value, tuple):
        return [*map(_as_json, value)]
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return str(value) if isinstance(value, Path) else value
