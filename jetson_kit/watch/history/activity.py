"""The history's running totals: when each camera was being checked, the checks, and the load."""

from collections.abc import Callable, Collection
from typing import Any

from jetson_kit.watch.events import CheckResult
from jetson_kit.watch.history.writer import HistoryWriter, Row, new_id
from jetson_kit.watch.state import CameraState, WatchSnapshot

_HOUR_S = 3600
# The first frames of all cameras come at once, after a start and after an outage.
_SETTLING_S = 30.0


class ActivityLog:
    def __init__(self, writer: HistoryWriter, clock: Callable[[], float]) -> None:
        self._writer, self._clock = writer, clock
        self._spans: dict[str, tuple[str, str | None]] = {}
        """For each camera: the id of its open span, and why it is idle."""
        self._hours: dict[tuple[Any, ...], Row] = {}
        self._changed: dict[tuple[Any, ...], str] = {}
        """The table of each total that has changed since it was written."""
        self._settled_at = clock() + _SETTLING_S

    def count(self, check: CheckResult) -> None:
        hour = check.time.timestamp() // _HOUR_S * _HOUR_S
        about = {"hour": hour, "source": check.source, "rule": check.rule.name}
        row = self._total("checks", about, checks=0, unknown=0, lowest=None, highest=None)
        scores = [each for each in (check.score, row["lowest"], row["highest"]) if each is not None]
        row["checks"] += 1
        row["unknown"] += check.answer in (None, "unknown")
        row["lowest"], row["highest"] = min(scores, default=None), max(scores, default=None)
        row["threshold"] = check.rule.threshold

    def observe(self, snapshot: WatchSnapshot, former_names: Collection[str]) -> None:
        """A snapshot can be older than the last edit, so `former_names` are passed over."""
        cameras = {each.name: each for each in snapshot.cameras if not each.is_file}
        if cameras.keys() & former_names:
            return
        for name in [*self._spans]:
            if name not in cameras or self._spans[name][1] != _idle(cameras[name], snapshot):
                self._end_span(name)
        for name in cameras.keys() - self._spans.keys():
            span_id, idle = self._spans[name] = new_id(), _idle(cameras[name], snapshot)
            span = {"id": span_id, "source": name, "idle": idle, "began": self._clock()}
            self._writer.add("watching", span, is_open=True)
        self._note_load(snapshot)

    def write(self) -> None:
        """A late check of an earlier hour starts a new row, so that few stay in memory."""
        for key, table in self._changed.items():
            self._writer.add(table, self._hours[key])
        hour = self._clock() // _HOUR_S * _HOUR_S
        self._hours = {key: row for key, row in self._hours.items() if row["hour"] == hour}
        self._changed.clear()

    def start_afresh(self, renamed_cameras: dict[str, str] | None = None) -> None:
        """Before the written rows get other names or times."""
        self.write()
        self._hours.clear()
        self._settled_at = self._clock() + _SETTLING_S
        names = renamed_cameras or {}
        self._spans = {names.get(name, name): span for name, span in self._spans.items()}

    def close(self) -> None:
        for name in [*self._spans]:
            self._end_span(name)
        self.write()

    def _end_span(self, name: str) -> None:
        self._writer.change("watching", self._spans.pop(name)[0], ends=True, ended=self._clock())

    def _note_load(self, snapshot: WatchSnapshot) -> None:
        now = self._clock()
        if snapshot.server_error or any(each.is_file for each in snapshot.cameras):
            self._settled_at = now + _SETTLING_S
        if now < self._settled_at or not snapshot.capacity_per_s:
            return
        about = {"hour": now // _HOUR_S * _HOUR_S}
        known = self._hours.get(("load", *about.values()))
        # Written only when it rises, which spares an SD card.
        if not known or snapshot.needed_per_s > known["needed"]:
            row = self._total("load", about)
            row |= {"needed": snapshot.needed_per_s, "managed": snapshot.capacity_per_s}

    def _total(self, table: str, about: Row, **first: Any) -> Row:
        key = table, *about.values()
        self._changed[key] = table
        return self._hours.setdefault(key, {"id": new_id(), **about, **first})


def _idle(camera: CameraState, snapshot: WatchSnapshot) -> str | None:
    """Captions raise no alert, so they count only on a camera that has nothing else."""
    rules = [each for each in camera.rules if each.rule.alert] or camera.rules
    if snapshot.paused or not rules:
        return "paused" if snapshot.paused else "no_rule"
    if camera.status == "starting":
        return "starting"
    return rules[0].idle if all(each.idle for each in rules) else None
