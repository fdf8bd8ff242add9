"""Each rule's score over the last minutes, for the page's charts."""

import threading
import time
from collections import deque

from jetson_kit.watch.events import CheckResult, WatchEvent
from jetson_kit.watch.state import WatchSnapshot

SPAN_S = 300
_MOST_POINTS = 1000

Point = tuple[float, float | None]
"""From this time on the score was this. None is a time without a current answer."""


class ScoreLog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._series: dict[tuple[str, str], deque[Point]] = {}

    def on_event(self, event: WatchEvent) -> None:
        """A peak may be over before the next snapshot."""
        if isinstance(event, CheckResult) and not event.late and event.rule.alert:
            self._add((event.source, event.rule.name), _height(event.answer, event.score))

    def on_snapshot(self, snapshot: WatchSnapshot) -> None:
        """An answer also goes out of date when nothing happens."""
        now = {
            (camera.name, state.rule.name): _height(state.answer, state.score)
            for camera in snapshot.cameras
            for state in camera.rules
            if state.rule.alert
        }
        with self._lock:
            self._series = {key: points for key, points in self._series.items() if key in now}
        for key, height in now.items():
            self._add(key, None if snapshot.server_error else height)

    def of_camera(self, camera: str) -> dict[str, list[Point]]:
        with self._lock:
            return {
                key[1]: list(points) for key, points in self._series.items() if key[0] == camera
            }

    def _add(self, key: tuple[str, str], height: float | None) -> None:
        with self._lock:
            points, now = self._series.setdefault(key, deque(maxlen=_MOST_POINTS)), time.time()
            if not points or points[-1][1] != height:
                points.append((now, height))
            while len(points) > 1 and points[1][0] < now - SPAN_S:
                points.popleft()


def _height(answer: str | None, score: float | None) -> float | None:
    """An engine without scores is drawn as 0 or 1."""
    return {"yes": 1.0, "no": 0.0}.get(answer or "") if score is None else round(score, 3)
