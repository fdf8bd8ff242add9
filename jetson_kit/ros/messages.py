"""The engine's state as standard ROS messages."""

from collections.abc import Iterable, Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from PIL import Image
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header

from jetson_kit.client.answers import Box
from jetson_kit.media.drawing import draw_outline, label_picture
from jetson_kit.watch.settings.regions import WHOLE, outline
from jetson_kit.watch.state import CameraState, RuleState, WatchSnapshot

_LEVELS = {"no": DiagnosticStatus.OK, "yes": DiagnosticStatus.WARN}
_COLOURS = {"no": "#14713a", "yes": "#b81f2c"}
_ANNOTATED_EDGE = 640


def verdicts(camera: CameraState, now: Any) -> Any:
    """Under the header of the newest frame that was answered, or `now` if there is none."""
    rules = [state for state in camera.rules if state.rule.alert]
    answered = sorted((s for s in rules if s.header and s.time), key=lambda s: s.age_s or 0)
    header = answered[0].header if answered else Header(stamp=now)
    return DiagnosticArray(header=header, status=[_verdict(camera, state) for state in rules])


def _verdict(camera: CameraState, state: RuleState) -> Any:
    shown = state.document()
    values = {key: shown[key] for key in ("question", "answer", "score", "threshold", "reason")}
    values |= {key: shown[key] for key in ("lag_s", "age_s", "alert_id")}
    if header := state.header:
        stamp = header.stamp  # type: ignore[attr-defined]
        values["stamp"] = f"{stamp.sec}.{stamp.nanosec:09}"
    verdict = state.alert or "unknown"
    level = _LEVELS.get(verdict, DiagnosticStatus.STALE)
    return _status(state.rule.name, camera.name, level, verdict, values)


def diagnostics(snapshot: WatchSnapshot, node_name: str, now: Any) -> Any:
    ok, warn, error = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
    level, said = ok, "No check has failed."
    if snapshot.server_error:
        level, said = error, snapshot.server_error
    elif snapshot.paused:
        level, said = warn, "Paused."
    elif snapshot.overloaded:
        level, said = warn, "The rules need more checks than the model manages."
    load = {key: snapshot.document()[key] for key in ("checks_per_s", "needed_per_s")}
    statuses = [_status(f"{node_name}: model", "model", level, said, load)]
    for camera in snapshot.cameras:
        level = {"ok": ok, "starting": warn}.get(camera.status, error)
        values = {key: camera.document()[key] for key in ("frame_age_s", "size")}
        said = camera.message or camera.status
        statuses.append(_status(f"{node_name}: {camera.name}", camera.name, level, said, values))
    return DiagnosticArray(header=Header(stamp=now), status=statuses)


def _status(name: str, hardware: str, level: bytes, said: str, values: Mapping[str, Any]) -> Any:
    pairs = [KeyValue(key=k, value="" if v is None else str(v)) for k, v in values.items()]
    return DiagnosticStatus(
        level=level, name=name, message=said, hardware_id=hardware, values=pairs
    )


def annotated(picture: Image.Image, camera: CameraState, header: Any) -> Any:
    drawn = picture.copy()
    drawn.thumbnail((_ANNOTATED_EDGE, _ANNOTATED_EDGE), Image.Resampling.BILINEAR)
    top = 0
    for state in camera.rules:
        if state.region != WHOLE:
            drawn = draw_outline(drawn, outline(state.region), state.rule.name)
        score = "" if state.score is None else f" {state.score:.2f}"
        text = f"{state.rule.name}: {state.alert or state.answer}{score}"
        tag = label_picture(text, 16, "white", _COLOURS.get(state.alert or "", "#555555"))
        drawn.paste(tag, (0, top))
        top += tag.height
    message = ImageMessage(header=header, encoding="rgb8", step=3 * drawn.width)
    message.width, message.height = drawn.size
    message.data.frombytes(drawn.tobytes())
    return message


def detections(boxes: Iterable[Box], header: Any) -> Any:
    from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

    array = Detection2DArray(header=header)
    for box in boxes:
        found, guess = Detection2D(header=header), ObjectHypothesisWithPose()
        centre = found.bbox.center.position
        centre.x, centre.y = (box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2
        found.bbox.size_x, found.bbox.size_y = float(box.x2 - box.x1), float(box.y2 - box.y1)
        guess.hypothesis.class_id = box.label
        found.results.append(guess)
        array.detections.append(found)
    return array
