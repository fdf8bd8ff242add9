"""Verdicts, captions, pictures and diagnostics, from a thread that nothing else can hold up."""

import threading
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String

from jetson_kit.ros import messages
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.events import CheckResult, WatchEvent

_DIAGNOSTICS_EVERY_S = 1.0


def prefix_of(index: int) -> str:
    """Of the topics and services that each camera has for itself."""
    return f"~/camera_{index + 1}/" if index else "~/"


class Publishers:
    """It keeps wall time: a simulated clock that stops must not keep an old "no" alive."""

    def __init__(self, node: Any, rate_hz: float) -> None:
        self.rate_hz = rate_hz
        self._node = node
        self._verdicts = node.create_publisher(DiagnosticArray, "~/verdicts", 10)
        self._captions = node.create_publisher(String, "~/captions", 10)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._pictures: list[Any] = []
        self._news, self._stopped = threading.Event(), False

    def add_camera(self, prefix: str) -> None:
        self._pictures.append(self._node.create_publisher(Image, f"{prefix}annotated", 1))

    def on_event(self, event: WatchEvent) -> None:
        if isinstance(event, CheckResult) and not event.late:
            if event.rule.prompt and event.answer:
                self._captions.publish(String(data=event.answer))
            self._news.set()

    def run(self, engine: RuleEngine) -> None:
        diagnosed_at = 0.0
        while not self._stopped:
            due_at = time.monotonic() + 1 / self.rate_hz
            self._news.clear()
            snapshot, now = engine.snapshot(), self._node.get_clock().now().to_msg()
            for camera in snapshot.cameras:
                self._verdicts.publish(messages.verdicts(camera, now))
            for publisher, camera in zip(self._pictures, snapshot.cameras, strict=False):
                is_wanted = publisher.get_subscription_count() and camera.status == "ok"
                if is_wanted and (frame := engine.newest_frame(camera.name)):
                    header = frame.header or Header(stamp=now)
                    publisher.publish(messages.annotated(frame.picture(), camera, header))
            if time.monotonic() >= diagnosed_at + _DIAGNOSTICS_EVERY_S:
                diagnosed_at, name = time.monotonic(), self._node.get_fully_qualified_name()
                self._diagnostics.publish(messages.diagnostics(snapshot, name, now))
            self._news.wait(due_at - time.monotonic())
        # The last word of a node that is leaving must not be "no".
        for camera in engine.snapshot().in_doubt("The node has stopped.").cameras:
            self._verdicts.publish(messages.verdicts(camera, self._node.get_clock().now().to_msg()))

    def stop(self) -> None:
        self._stopped = True
        self._news.set()
