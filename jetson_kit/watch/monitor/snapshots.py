"""Reading the engine's state. An answer that is out of date comes back as unknown."""

from jetson_kit.watch.monitor.coordinator import Coordinator
from jetson_kit.watch.monitor.intake import PAUSED
from jetson_kit.watch.monitor.sampler import STALE_S, CameraSampler
from jetson_kit.watch.monitor.streams import RuleStream
from jetson_kit.watch.state import CameraState, CameraStatus, RuleState, WatchSnapshot


def take_snapshot(shared: Coordinator) -> WatchSnapshot:
    with shared.lock:
        now = shared.clock()
        return WatchSnapshot(
            tuple(_camera_state(shared, camera, now) for camera in shared.cameras.values()),
            shared.server_error,
            shared.load.checks_per_s(now),
            shared.load.needed_per_s(now),
            shared.is_overloaded(),
            shared.paused,
        )


def _camera_state(shared: Coordinator, camera: CameraSampler, now: float) -> CameraState:
    status, message = _status(camera, now)
    rules = tuple(_rule_state(shared, stream, status, message, now) for stream in camera.streams)
    age_s = now - camera.newest.read_at if camera.newest else None
    is_file = not camera.source.is_live
    return CameraState(camera.name, status, message, age_s, camera.size, rules, is_file)


def _status(camera: CameraSampler, now: float) -> tuple[CameraStatus, str | None]:
    if camera.ended:
        return "ended", None
    if camera.outage and camera.outage.cause != "server":
        return camera.outage.cause, camera.outage.message
    if camera.newest is None:
        return "starting", None
    if camera.source.is_live and camera.clock.is_silent(now, STALE_S):
        return "stale", f"{camera.name} gave no picture for {now - camera.clock.arrived_at:.0f} s."
    return "ok", None


def _rule_state(
    shared: Coordinator, stream: RuleStream, status: CameraStatus, message: str | None, now: float
) -> RuleState:
    latest, since = stream.latest, stream.unanswered_since()
    unanswered_s = 0.0 if since is None else now - since
    doubt = None
    if shared.paused or stream.idle or status == "stale":
        doubt = PAUSED.text if shared.paused else stream.idle.text if stream.idle else message
    elif latest is None or latest.answer is None:
        doubt = latest.error if latest else "There is no answer yet."
    elif unanswered_s > shared.deadline_s(stream):
        doubt = f"The newest frame has had no answer for {unanswered_s:.0f} s."
    current = None if doubt else latest
    answered = latest if latest and latest.asked else None
    return RuleState(
        stream.rule,
        stream.region,
        answer=(current and current.answer) or "unknown",
        score=current.score if current else None,
        reason=current.reason if current else doubt or "",
        alert=((current and current.alert) or "unknown") if stream.rule.alert else None,
        alert_id=stream.timeline.alert_id,
        time=answered.time if answered else None,
        age_s=None if stream.latest_read_at is None else now - stream.latest_read_at,
        lag_s=answered.lag_s if answered else None,
        unanswered_s=unanswered_s,
        backlog=max(len(stream.timeline.unanswered()) - (since is not None), 0),
        header=answered.header if answered else None,
    )
