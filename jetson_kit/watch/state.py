"""The engine's present state, for `status`, a page or a robot."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from jetson_kit.watch.events import AlertLevel, CheckResult
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import Region

CameraStatus = Literal["starting", "ok", "stale", "lost", "black", "covered", "frozen", "ended"]
Idle = Literal["off", "hours", "paused"]
ModelStatus = Literal["starting", "ok", "hanging", "failing", "away"]


@dataclass(frozen=True)
class RuleState:
    rule: Rule
    region: Region
    answer: str
    """`yes`, `no` or a caption, but only while it is current. Otherwise `unknown`."""
    score: float | None
    reason: str
    """The reason for the answer, or why it is unknown."""
    alert: AlertLevel | None
    """Whether the rule is alerting, after `when`, `debounce` and `for`. None for a caption."""
    alert_id: str | None
    """The open alert. It stays open while the answer is unknown."""
    time: datetime | None
    age_s: float | None
    """Of the frame that was last answered. A still scene keeps its answer."""
    lag_s: float | None
    unanswered_s: float
    """How long a newer frame has been waiting for its answer."""
    backlog: int
    header: object = None
    idle: Idle | None = None
    """Why the rule is not checked, where that is no fault."""
    raised: CheckResult | None = None
    """The check that raised the open alert. Its `reason` becomes the model's sentence."""

    def document(self) -> dict[str, Any]:
        keys = ("answer", "score", "reason", "alert", "alert_id", "backlog", "idle")
        times = ("age_s", "lag_s", "unanswered_s")
        return {
            "rule": self.rule.name,
            "question": self.rule.question,
            "threshold": self.rule.threshold if self.rule.alert else None,
            "time": _stamp(self.time),
            **{key: getattr(self, key) for key in keys},
            **{key: _rounded(getattr(self, key)) for key in times},
        }


@dataclass(frozen=True)
class CameraState:
    name: str
    status: CameraStatus
    message: str | None
    frame_age_s: float | None
    size: tuple[int, int] | None
    rules: tuple[RuleState, ...]
    is_file: bool = False
    since: datetime | None = None
    """The last good moment of a camera with a fault."""

    def document(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "is_file": self.is_file,
            "message": self.message,
            "since": _stamp(self.since),
            "frame_age_s": _rounded(self.frame_age_s),
            "size": self.size and list(self.size),
            "rules": [rule.document() for rule in self.rules],
        }


@dataclass(frozen=True)
class WatchSnapshot:
    cameras: tuple[CameraState, ...]
    server_error: str | None
    checks_per_s: float
    needed_per_s: float
    overloaded: bool = False
    paused: bool = False
    model_status: ModelStatus = "starting"
    """As checks find it. `server_error` says what is wrong."""
    server_error_since: datetime | None = None
    capacity_per_s: float | None = None
    """The checks a second that the server would manage, by the time that one takes."""
    clock_trusted: bool = True
    """While it is not, every rule is checked at all hours."""
    journal_error: str | None = None

    def in_doubt(self, why: str) -> "WatchSnapshot":
        """With no current answer."""

        def unknown(state: RuleState) -> RuleState:
            alert = state.alert if state.alert in (None, "off") else "unknown"
            return replace(state, answer="unknown", score=None, reason=why, alert=alert)

        cameras = (replace(c, rules=tuple(map(unknown, c.rules))) for c in self.cameras)
        return replace(self, cameras=tuple(cameras))

    def document(self) -> dict[str, Any]:
        return {
            "cameras": [camera.document() for camera in self.cameras],
            "server_error": self.server_error,
            "checks_per_s": _rounded(self.checks_per_s),
            "needed_per_s": _rounded(self.needed_per_s),
            "overloaded": self.overloaded,
            "paused": self.paused,
            "model_status": self.model_status,
            "server_error_since": _stamp(self.server_error_since),
            "capacity_per_s": _rounded(self.capacity_per_s),
            "clock_trusted": self.clock_trusted,
            "journal_error": self.journal_error,
        }


def _stamp(time: datetime | None) -> str | None:
    return time.isoformat(timespec="milliseconds") if time else None


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(number, 3)
