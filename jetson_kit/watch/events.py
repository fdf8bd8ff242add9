"""What the rule engine tells its listeners."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol

from jetson_kit.watch.checking.verdicts import Verdict
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule, WatchSettings
from jetson_kit.watch.settings.regions import Region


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
    alert: Verdict | None = None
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


@dataclass(frozen=True)
class AlertCleared:
    """Comes just before its `check`, whose `alert_id` names the alert."""

    check: CheckResult


@dataclass(frozen=True)
class Outage:
    """Sent when it begins, and again with `ended` set. `source` and `began` identify it."""

    source: str | None
    """A camera's name, or None for the server."""
    cause: Literal["lost", "black", "covered", "frozen", "server"]
    message: str
    began: datetime
    ended: datetime | None = None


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


WatchEvent = CheckResult | AlertRaised | AlertCleared | Outage | Gap | RulesApplied
Listener = Callable[[WatchEvent], None]
"""Called from the engine's threads, one event at a time and in order. It must not block."""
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


class AlertStore(Protocol):
    """What the engine needs from the history."""

    def open_alerts(self) -> Sequence[OpenAlert]:
        """Those that a watch of this name raised and did not clear. Read once, at the start."""

    def save_evidence(self, check: CheckResult, frame: Frame) -> Path | None:
        """Save the frame of an alert that is about to be raised, with nothing drawn on it."""
