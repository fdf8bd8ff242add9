"""Reading the monitor's state. An answer that is out of date comes back as unknown."""

from jetson_kit.watch.monitor.cameras import WatchedCamera
from jetson_kit.watch.monitor.checker import Checker
from jetson_kit.watch.monitor.streams import OFF, RuleStream
from jetson_kit.watch.state import CameraState, RuleState


def camera_state(
    camera: WatchedCamera, checker: Checker, round_s: float, now: float
) -> CameraState:
    (status, message), newest = camera.status(), camera.newest
    stale = message if status == "stale" else None
    rules = tuple(
        _rule_state(stream, stale or checker.overdue(stream, round_s), now)
        for stream in camera.streams
    )
    return CameraState(
        *(camera.name, status, message),
        now - newest.read_at if newest else None,
        newest.size if newest else None,
        rules,
        not camera.source.is_live,
        camera.outage.began if camera.outage else camera.last_good() if stale else None,
    )


def _rule_state(stream: RuleStream, doubt: str | None, now: float) -> RuleState:
    latest, since, alert_id = stream.latest, stream.unanswered_since(), stream.timeline.alert_id
    if stream.idle:
        doubt = stream.idle.text
    elif latest is None or latest.answer is None:
        doubt = latest.error if latest else "There is no answer yet."
    current = None if doubt else latest
    answered = latest if latest and latest.asked else None
    return RuleState(
        stream.rule,
        stream.region,
        answer=(current and current.answer) or "unknown",
        score=current.score if current else None,
        reason=current.reason if current else doubt or "",
        alert="unknown" if doubt and stream.level and stream.idle is not OFF else stream.level,
        alert_id=alert_id,
        time=answered.time if answered else None,
        age_s=None if stream.latest_read_at is None else now - stream.latest_read_at,
        lag_s=answered.lag_s if answered else None,
        unanswered_s=0.0 if since is None else now - since,
        backlog=max(len(stream.timeline.unanswered()) - (since is not None), 0),
        header=answered.header if answered else None,
        idle=stream.idle.kind if stream.idle else None,
        raised=stream.raised if alert_id else None,
    )
