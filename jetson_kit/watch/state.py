"""The engine's present state, for `status`, a page or a robot."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from jetson_kit.watch.checking.verdicts import Verdict
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import Region

CameraStatus = Literal["starting", "ok", "stale", "lost", "black", "covered", "frozen", "ended"]


@dataclass(frozen=True)
class RuleState:
    rule: Rule
    region: Region
    answer: str
    """`yes`, `no` or a caption, but only while it is current. Otherwise `unknown`."""
    score: float | None
    reason: str
    """The reason for the answer, or why it is unknown."""
    alert: Verdict | None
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

    def document(self) -> dict[str, Any]:
        keys = ("answer", "score", "reason", "alert", "alert_id", "backlog")
        times = ("age_s", "lag_s", "unanswered_s")
        return {
            "rule": self.rule.name,
            "question": self.rule.question,
            "threshold": self.rule.threshold if self.rule.alert else None,
            "time": self.time and self.time.isoformat(timespec="milliseconds"),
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

    def document(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "is_file": self.is_file,
            "message": self.message,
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

    def document(self) -> dict[str, Any]:
        return {
            "cameras": [camera.document() for camera in self.cameras],
            "server_error": self.server_error,
            "checks_per_s": _rounded(self.checks_per_s),
            "needed_per_s": _rounded(self.needed_per_s),
            "overloaded": self.overloaded,
            "paused": self.paused,
        }


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(number, 3)
