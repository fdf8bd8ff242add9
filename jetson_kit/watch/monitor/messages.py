"""What the monitor is told, and what it asks for. A camera's messages are in `sampling`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from jetson_kit.errors import KitError
from jetson_kit.events import Note, WarningEvent
from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.checking.views import View
from jetson_kit.watch.events import ClockStepped, Gap, OpenAlert, RulesApplied, WatchEvent
from jetson_kit.watch.monitor.timeline import Entry
from jetson_kit.watch.sampling.feeds import FeedMessage, ReadOn
from jetson_kit.watch.sampling.frames import HeldFrames
from jetson_kit.watch.sampling.sampler import LookAgain, Watch
from jetson_kit.watch.settings import Rule, WatchSettings
from jetson_kit.watch.settings.regions import Corners
from jetson_kit.watch.settings.sources import WatchedSource

# For the workers.


@dataclass(frozen=True, eq=False)
class Check:
    """Ask the model. It ends in `Answered` or `Failed`."""

    source: str
    rule: Rule
    view: View
    frames: HeldFrames
    is_urgent: bool


@dataclass(frozen=True)
class Answered:
    check: Check
    judgement: Judgement
    sequences: int = 1
    """How many questions the server takes at once."""


Fault = Literal["away", "mistake", "full", "broken", "failed"]
"""`away` and `full` say nothing about the frame. A `mistake` is a wrong key or model."""


@dataclass(frozen=True)
class Failed:
    check: Check
    error: KitError
    fault: Fault = "failed"
    retry_after_s: float | None = None


@dataclass(frozen=True, eq=False)
class Explain:
    """Ask the model for an alert's sentence. It ends in `Explained`, or with a `GiveWay`."""

    rule: Rule
    view: View
    judgement: Judgement


@dataclass(frozen=True)
class GiveWay:
    """Hang up, because an alert check waits. Its outcome no longer counts."""

    request: Explain | Check


@dataclass(frozen=True)
class Explained:
    request: Explain
    sentence: str | None
    """None if the request failed."""


# For the journal.


@dataclass(frozen=True)
class Backlog:
    """All that a later run needs of a rule on a camera. It replaces the one before."""

    source: str
    rule: str
    meaning: tuple[str | None, str | None, str]
    entries: Sequence[Entry] = ()
    gap: Gap | None = None
    trouble_at: Corners | None = None
    """A new run takes what stands still for part of the view, and would not look closely at it."""


@dataclass(frozen=True)
class Scene:
    """A frame for the journal to keep."""

    source: str
    frames: HeldFrames
    time: datetime
    is_arrival: bool
    unchanged_until: datetime | None
    """Until then, the camera showed the scene before."""


@dataclass(frozen=True)
class Covered:
    """A camera has shown its last scene until then."""

    source: str
    until: datetime
    ends: bool = False


@dataclass(frozen=True)
class Scored:
    frames_id: str
    rule: str
    score: float


@dataclass(frozen=True)
class JournalState:
    dropped: frozenset[str] = frozenset()
    """The ids of frames that there is no room for."""
    why: str = ""
    error: str | None = None
    """Why nothing can be written."""


# From whoever runs it.


@dataclass(frozen=True)
class Edit:
    settings: WatchSettings
    sources: Sequence[WatchedSource]


@dataclass(frozen=True)
class Restore:
    """What the last run left."""

    alerts: Sequence[OpenAlert] = ()
    backlogs: Sequence[Backlog] = ()


@dataclass(frozen=True)
class Switch:
    rules: Mapping[str, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Pause:
    paused: bool


@dataclass(frozen=True)
class Tick:
    """Time has passed. Send about four a second."""


@dataclass(frozen=True)
class Stop:
    """Open alerts and waiting frames are left for the next start."""


# For whoever runs it.


@dataclass(frozen=True)
class Release:
    camera: int


@dataclass(frozen=True)
class SwitchedOff:
    """Remember these rules for the next start."""

    rules: frozenset[str]


@dataclass(frozen=True)
class GiveUp:
    error: KitError


Command = Edit | Restore | Switch | Pause | Tick | Stop
Message = Command | FeedMessage | Answered | Failed | Explained | JournalState

FeedOrder = Watch | LookAgain | ReadOn
WorkerOrder = Check | Explain | GiveWay
JournalOrder = Backlog | Scene | Covered | Scored
JournalNews = JournalOrder | RulesApplied | ClockStepped
Effect = (
    FeedOrder
    | Release
    | WorkerOrder
    | JournalOrder
    | SwitchedOff
    | GiveUp
    | WatchEvent
    | Note
    | WarningEvent
)
