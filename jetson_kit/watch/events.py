"""What the rule engine tells its listeners."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from jetson_kit.watch.checking.verdicts import Verdict
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule, WatchSettings
from jetson_kit.watch.settings.regions import Corners, Region

AlertLevel = Verdict | Literal["off"]


@dataclass(frozen=True)
class CheckResult:
    """One rule's answer about one frame, or why there is none. It is one line of output."""

    source: str
    rule: Rule
    time: datetime
    offset_s: float
    trigger: str | None = None
    answer: str | None = None
    error: str | None = None
    score: float | None = None
    reason: str = ""
    alert: AlertLevel | None = None
    """Whether the rule is alerting. None for a caption."""
    lag_s: float = 0.0
    """From reading the frame to having its answer."""
    late: bool = False
    """About a frame older than one already answered. It never changes the current state."""
    event: Literal["raised", "cleared"] | None = None
    id: str | None = None
    alert_id: str | None = None
    """On `cleared`: the `id` of the alert that it ends."""
    evidence: Path | None = None
    finish_reason: str = "stop"
    reasoning: str | None = None
    header: object = None
    asked: bool = False
    """Whether the model was asked for this line. Count these as checks."""
    check_s: float = 0.0
    """How long the model took, if it was asked."""
    unchanged_s: float | None = None
    """Until this offset, the scene was as in the frame that the rule selected before."""
    is_file: bool = False
    """Then `time` is the recording's start plus `offset_s`."""
    close_up: Corners | None = None
    """The part of the picture whose close-up gave this answer."""
    decided_by: str | None = None
    """For a rule with `clues`: the question that pushed hardest towards this answer."""

    def document(self) -> dict[str, Any]:
        """The same for standard output, MQTT and the webhook."""
        is_alert, answered = self.rule.alert is not None, self.answer is not None
        optional = {
            "trigger": self.trigger,
            "answer": self.answer,
            "error": self.error,
            "reason": self.reason if is_alert and answered else None,
            "alert": self.alert,
            "event": self.event,
            "question": self.rule.question if self.event else None,
            "close_up": self.close_up and [round(each, 4) for each in self.close_up],
            "decided_by": self.decided_by,
            "id": self.id,
            "alert_id": self.alert_id,
            "evidence": self.evidence and str(self.evidence),
            "finish_reason": self.finish_reason if answered and not is_alert else None,
            "reasoning": self.reasoning or None,
        }
        return {
            "source": self.source,
            "rule": self.rule.name,
            "time": self.time.isoformat(timespec="milliseconds"),
            "offset_s": round(self.offset_s, 3),
            **{key: value for key, value in optional.items() if value is not None},
            "score": self.score,
            "lag_s": round(self.lag_s, 3),
            "late": self.late,
        }


@dataclass(frozen=True)
class AlertRaised:
    """Comes just before its `check`, which holds the id, score, reason and evidence."""

    check: CheckResult
    frame: Frame
    """The whole frame, with nothing drawn on it."""
    region: Region
    kept: tuple[Frame, ...] = ()
    """For the clip of a late alert: the selected frames around it, in order."""


@dataclass(frozen=True)
class AlertExplained:
    """Follows each raised alert once, unless the watch stops first."""

    check: CheckResult
    """The one that raised it."""
    sentence: str | None
    """The model's reason. None if there is nothing to add to the check's own."""


@dataclass(frozen=True)
class AlertRetimed:
    """Frames that were checked late show that an alert began or ended earlier."""

    alert_id: str
    began: datetime | None = None
    ended: datetime | None = None


@dataclass(frozen=True)
class HeldBack:
    """A visit that raised no alert, because of the rule's `cooldown`."""

    source: str
    rule: str
    began: datetime
    ended: datetime
    score: float | None


@dataclass(frozen=True)
class AlertCleared:
    """Comes just before its `check`, whose `alert_id` names the alert."""

    check: CheckResult


@dataclass(frozen=True)
class Outage:
    """Sent when it begins, and again with `ended` set. It begins at the last good moment."""

    source: str | None
    """A camera's name, or None for the server."""
    cause: Literal["lost", "black", "covered", "frozen", "server"]
    message: str
    began: datetime
    ended: datetime | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The same at its beginning and its end, also if the clock was stepped in between."""


@dataclass(frozen=True)
class Gap:
    """Frames that were selected and then dropped unchecked. An alert may be missing here."""

    source: str
    rule: str
    began: datetime
    ended: datetime
    frames: int
    message: str


@dataclass(frozen=True)
class RulesApplied:
    """The first event, and one after each change of the settings."""

    settings: WatchSettings = field(repr=False)
    pairs: tuple[tuple[str, Rule], ...]
    """Each camera's name with each of its rules."""
    renamed_cameras: Mapping[str, str] = field(default_factory=dict)
    renamed_rules: Mapping[str, str] = field(default_factory=dict)
    """From old names to new ones. Their open alerts go on under the new names."""


@dataclass(frozen=True)
class RuleSwitched:
    """For all the rule's cameras. One for each rule that is off follows the first rules."""

    rule: str
    on: bool


@dataclass(frozen=True)
class ClockStepped:
    """The system's clock jumped. Add `step_s` to the times that this run gave for cameras."""

    step_s: float


WatchEvent = (
    CheckResult
    | AlertRaised
    | AlertCleared
    | AlertExplained
    | AlertRetimed
    | HeldBack
    | Outage
    | Gap
    | RulesApplied
    | RuleSwitched
    | ClockStepped
)
Listener = Callable[[WatchEvent], None]
"""Gets one event at a time, in order, and passes over the kinds that it does not know."""
FrameListener = Callable[[str, Frame], None]
"""Gets a camera's name and up to five frames a second, one if it is still, from its thread."""


@dataclass(frozen=True)
class OpenAlert:
    id: str
    source: str
    rule: str
    question: str
    time: datetime
    when: str = "yes"

    def belongs_to(self, rule: Rule) -> bool:
        """With another question or `when`, a rule of the same name means something else."""
        return (rule.alert, rule.when) == (self.question, self.when)
