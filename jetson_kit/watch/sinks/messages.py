"""The documents that sinks send, besides checks. Each gets its `watcher` on the way out."""

import uuid
from datetime import datetime, timezone

from jetson_kit.host.home import Home
from jetson_kit.watch.events import CheckResult, Gap, Outage
from jetson_kit.watch.history.problems import disk_problems, watch_problems
from jetson_kit.watch.history.running import Figures
from jetson_kit.watch.sinks.base import Document

# Any other status is a fault.
_CAMERA_IS_OK = {"ok": True, "starting": None, "stale": None, "ended": None}


def outage(event: Outage) -> Document:
    return _news("recovered" if event.ended else "outage", event.ended or event.began) | {
        "outage_id": event.id,
        "source": event.source,
        "cause": event.cause,
        "message": event.message,
        "began": _stamp(event.began),
    }


def gap(event: Gap) -> Document:
    return _news("gap", event.ended) | {
        "source": event.source,
        "rule": event.rule,
        "message": event.message,
        "began": _stamp(event.began),
    }


def explanation(raised: CheckResult, sentence: str) -> Document:
    return _news("explained", raised.time) | {
        "alert_id": raised.id,
        "source": raised.source,
        "rule": raised.rule.name,
        "reason": sentence,
    }


def digest(title: str, body: str) -> Document:
    return _news("digest") | {"title": title, "message": body}


def status(figures: Figures, home: Home) -> Document:
    problems = [*watch_problems(figures), *disk_problems(home.state)]
    return _news("status") | figures | {"problems": [each.document() for each in problems]}


def health(figures: Figures) -> dict[str | None, Document]:
    """Of each camera, and under None of the server, which is well only once it has answered."""
    cameras = figures["cameras"]
    found: dict[str | None, Document] = {
        camera["name"]: {
            "ok": _CAMERA_IS_OK.get(camera["status"], False),
            "status": camera["status"],
            "message": camera["message"],
        }
        for camera in cameras
    }
    answered = any(rule["lag_s"] is not None for each in cameras for rule in each["rules"])
    error = figures["server_error"]
    return found | {None: {"ok": False if error else answered or None, "message": error}}


def _news(event: str, time: datetime | None = None) -> Document:
    time = time or datetime.now(timezone.utc)
    return {"event": event, "id": uuid.uuid4().hex, "time": _stamp(time)}


def _stamp(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds")
