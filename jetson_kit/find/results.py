"""What a search gives. Places in a file are in seconds, and true times are given where known."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from jetson_kit.watch.history.records import Record
from jetson_kit.watch.recording_times import Origin
from jetson_kit.watch.wording import length, local, position


@dataclass(frozen=True)
class Stretch(Record):
    start_s: float | None
    """From the start of the file in which it begins. None in the journal."""
    end_s: float | None
    began: datetime | None
    ended: datetime | None

    @property
    def seconds(self) -> float:
        if self.began and self.ended:
            return (self.ended - self.began).total_seconds()
        return (self.end_s or 0) - (self.start_s or 0)

    def when(self) -> str:
        """Such as "2026-03-01 18:00:05 (0:00:05 in the file), for 7 s"."""
        in_file = None if self.start_s is None else position(self.start_s)
        start = local(self.began) if self.began else in_file
        also = f" ({in_file} in the file)" if self.began and in_file else ""
        return f"{start}{also}" + (f", for {length(self.seconds)}" if self.seconds >= 0.5 else "")


@dataclass(frozen=True)
class FoundEvent(Stretch):
    """An event, or the one frame of a near miss."""

    source: str
    score: float | None
    """The best of its frames. None if the server gives no scores."""
    picture: Path | None
    """That frame. None if it could not be saved."""


@dataclass(frozen=True)
class Unsearched(Stretch):
    why: str


@dataclass(frozen=True)
class SourceCoverage(Record):
    """Of one file, or of one camera's journal."""

    source: str
    searched_s: float
    period_s: float
    unsearched: tuple[Unsearched, ...]
    recorded_at: datetime | None = None
    time_from: Origin | None = None
    """What gave a file's true time."""


@dataclass(frozen=True)
class SearchProgress(Record):
    done_s: float
    total_s: float
    left_s: float | None
    calls: int


@dataclass(frozen=True)
class SearchResult(Record):
    question: str
    when: str
    threshold: float
    events: tuple[FoundEvent, ...]
    misses: tuple[FoundEvent, ...]
    """The frames outside every event that came nearest to one, the nearest first."""
    coverage: tuple[SourceCoverage, ...]
    calls: int
    """Pictures that were sent to the model."""
    reused: int
    """Pictures whose answer had been kept."""
    unanswered: int
    """Of the calls, those that gave no usable answer."""
    stopped: bool
    errors: tuple[str, ...]
    """Each file that could not be read to its end."""
