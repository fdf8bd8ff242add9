"""From the rule engine's events to the history's rows and files."""

import json
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from jetson_kit.errors import InputError
from jetson_kit.events import Emit
from jetson_kit.host.home import Home
from jetson_kit.watch.events import (
    AlertCleared,
    AlertExplained,
    AlertRaised,
    AlertRetimed,
    CheckResult,
    ClockStepped,
    Gap,
    HeldBack,
    OpenAlert,
    Outage,
    RulesApplied,
    WatchEvent,
)
from jetson_kit.watch.history.activity import ActivityLog
from jetson_kit.watch.history.caps import settle_caps
from jetson_kit.watch.history.clips import ClipRecorder
from jetson_kit.watch.history.evidence import Evidence
from jetson_kit.watch.history.folders import DATABASE_NAME, evidence_folder, watcher_folder
from jetson_kit.watch.history.records import utc
from jetson_kit.watch.history.writer import HistoryWriter, Row, new_id
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.state import WatchSnapshot

Later = Callable[[Callable[[], None]], None]

# After a boot, another service of this name gets this long to take its own alerts back.
_OTHERS_START_S = 600.0


class HistoryRecorder:
    """For one thread, but for `add_frame`. `later` hands that thread a function to call.

    Only an `unattended` run speaks for all the rules of its cameras. A trial does not.
    """

    def __init__(
        self,
        settings: WatchSettings,
        name: str,
        folder: Path,
        emit: Emit,
        later: Later,
        *,
        unattended: bool,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._name, self._folder, self._emit, self._later = name, folder, emit, later
        self._unattended = unattended
        self._own_folder = watcher_folder(Home.current(), name)
        self._caps = settle_caps(self._own_folder, settings, unattended=unattended)
        path = self._own_folder / DATABASE_NAME
        self._writer = HistoryWriter(
            path, name, self._caps.history, emit, clock, unattended=unattended
        )
        self.run_id = self._writer.run_id
        self._activity = ActivityLog(self._writer, clock)
        self._evidence = self._evidence_for(settings)
        self._settings = settings
        self._clips = ClipRecorder(self._clip_done, emit)
        self._filmed: set[str] = set()
        self._former_names: set[str] = set()
        self._open_in_files: set[str] = set()
        alerts, outages = self._writer.take_over()
        self.open_alerts = self._newest_of_each(
            [
                OpenAlert(
                    a["id"], a["source"], a["rule"], a["question"], utc(a["time"]), a["alerts_on"]
                )
                for a in alerts
            ]
        )
        """Those that earlier runs left open."""
        self.cut_outages = [
            Outage(o["source"], o["cause"], o["message"], utc(o["began"]), id=o["id"])
            for o in outages
        ]
        """Those that began in a run that was killed, so that no receiver has heard their end."""
        self._unclaimed = self.open_alerts
        self._clock = clock
        self._others_started_at = clock() + _OTHERS_START_S if unattended else math.inf

    @property
    def error(self) -> str | None:
        """Why the history or the evidence cannot be written now."""
        failing = self._writer.error and f"The history is not being saved: {self._writer.error}."
        return failing or self._evidence.error

    @property
    def is_whole(self) -> bool:
        """Whether the file holds all that was recorded before the last `flush`."""
        return self._writer.error is None

    def save_evidence(self, alert: AlertRaised) -> tuple[AlertRaised, Path | None]:
        """The alert with its evidence, and the picture to send. It goes out without them too."""
        picture = None
        # The journal may have let go of a late alert's frame.
        with suppress(InputError):
            evidence = self._evidence.save_frame(alert.check, alert.frame)
            alert = replace(alert, check=replace(alert.check, evidence=evidence))
            picture = self._evidence.save_picture(alert)
        return alert, picture or alert.check.evidence

    def add_frame(self, source: str, frame: Frame) -> None:
        if source in self._filmed:
            self._clips.add_frame(source, frame)

    def record(self, event: WatchEvent, picture: Path | None = None) -> None:
        writer = self._writer
        match event:
            case CheckResult(asked=True) if event.rule.alert:
                self._activity.count(event)
            case AlertRaised():
                self._add_alert(event, picture)
            case AlertExplained(check=CheckResult(id=str(alert_id)), sentence=str(sentence)):
                writer.change("alerts", alert_id, reason=sentence)
            case AlertRetimed():
                if event.began:
                    writer.change("alerts", event.alert_id, time=event.began)
                if event.ended:
                    self._end_alert(event.alert_id, cleared=event.ended)
            case AlertCleared(check=CheckResult(answer="unknown", alert_id=str(alert_id))):
                # Its rule is gone. Nobody saw the scene change.
                self._end_alert(alert_id)
            case AlertCleared(check=CheckResult(alert_id=str(alert_id))):
                self._end_alert(alert_id, cleared=event.check.time)
            case HeldBack():
                keys: tuple[str, ...] = ("source", "rule", "began", "ended", "score")
                writer.add("held_back", {"id": new_id(), **_fields(event, *keys)})
            case Outage():
                keys = ("id", "source", "cause", "message", "began", "ended")
                writer.add("outages", _fields(event, *keys), is_open=not event.ended)
                if event.source and event.cause == "lost" and not event.ended:
                    self._clips.finish_clips(event.source)
            case Gap():
                keys = ("source", "rule", "message", "began", "ended")
                writer.add("outages", {"id": new_id(), "cause": "gap", **_fields(event, *keys)})
            case ClockStepped():
                self._activity.start_afresh()
                writer.correct_times(event.step_s)
                self._others_started_at += event.step_s
            case RulesApplied():
                self._apply_settings(event.settings)
                self._apply_rules(event)

    def observe(self, snapshot: WatchSnapshot) -> None:
        self._activity.observe(snapshot, self._former_names)
        if not self._writer.has_camera and not all(each.is_file for each in snapshot.cameras):
            self._writer.has_camera = True
            self.heartbeat()

    def heartbeat(self) -> None:
        self._activity.write()
        self._writer.heartbeat()
        if self._clock() >= self._others_started_at and not self._unclaimed:
            self._others_started_at = math.inf
            self._writer.end_unfollowed_alerts()

    def flush(self) -> None:
        self._writer.flush()

    def finish_clips(self, timeout_s: float | None) -> None:
        """They come through `later`, so call those functions before `close`."""
        self._clips.close(timeout_s)

    def close(self) -> None:
        for alert_id in [*self._open_in_files]:
            self._end_alert(alert_id)
        self._activity.close()
        self._writer.close()

    def _add_alert(self, alert: AlertRaised, picture: Path | None) -> None:
        check, rule = alert.check, alert.check.rule
        row = _fields(check, "id", "source", "time", "score", "reason", "late", "evidence") | {
            "rule": rule.name,
            "question": rule.question,
            "alerts_on": rule.when,
            "offset_s": round(check.offset_s, 3),
            "threshold": rule.threshold,
            "region": json.dumps(alert.region),
            "picture": picture,
            "is_open": True,
            "cleared": None,
            "last_run": self.run_id,
            "in_file": check.is_file,
            "no_clip": self._why_no_clip(check),
        }
        self._writer.add("alerts", row, is_open=True)
        if check.is_file:
            self._open_in_files.add(check.id or "")
        if not row["no_clip"]:
            self._clips.start_clip(check, alert.kept)

    def _end_alert(self, alert_id: str, cleared: datetime | None = None) -> None:
        """Without `cleared`, no clear will come. That is not the same as a clear."""
        self._open_in_files.discard(alert_id)
        columns = {"is_open": False, "cleared": cleared, "last_run": self.run_id}
        self._writer.change("alerts", alert_id, ends=True, **columns)

    def _why_no_clip(self, check: CheckResult) -> str | None:
        if not self._settings.evidence.max_size:
            return "Pictures and clips are turned off: [evidence] max_size is 0."
        if not self._settings.history.clips:
            return "Clips are turned off: [history] clips is false."
        return None if check.evidence else "Its picture could not be saved, so neither was a clip."

    def _clip_done(self, check: CheckResult, clip: bytes | str) -> None:
        def save() -> None:
            path = self._evidence.save_clip(check, clip) if isinstance(clip, bytes) else None
            no_room = "There was no room for its clip."
            why = None if path else clip if isinstance(clip, str) else no_room
            self._writer.change("alerts", check.id or "", clip=path, no_clip=why)

        self._later(save)

    def _newest_of_each(self, alerts: list[OpenAlert]) -> list[OpenAlert]:
        """An older alert of the same question can no longer be cleared."""
        newest = {(a.source, a.rule, a.question, a.when): a for a in alerts}
        for alert_id in {each.id for each in alerts} - {each.id for each in newest.values()}:
            self._writer.change("alerts", alert_id, is_open=False)
        return list(newest.values())

    def _evidence_for(self, settings: WatchSettings) -> Evidence:
        chosen = settings.evidence.folder or evidence_folder(Home.current(), self._name)
        folder = (self._folder / os.path.expanduser(chosen)).absolute()
        return Evidence(folder, self._name, self._caps.evidence, self._emit)

    def _apply_settings(self, settings: WatchSettings) -> None:
        self._caps = settle_caps(self._own_folder, settings, unattended=self._unattended)
        if settings.evidence != self._settings.evidence:
            self._evidence = self._evidence_for(settings)
        self._settings, self._writer.most_bytes = settings, self._caps.history

    def _apply_rules(self, event: RulesApplied) -> None:
        cameras = dict(event.renamed_cameras)
        self._former_names = cameras.keys() - cameras.values()
        if cameras or event.renamed_rules:
            self._activity.start_afresh(cameras)
            self._writer.rename("source", cameras)
            self._writer.rename("rule", dict(event.renamed_rules))
        rules = {(source, rule.name): rule for source, rule in event.pairs if rule.alert}
        # The engine follows these from here on, and tells of the end of each.
        for alert in self._unclaimed:
            rule = rules.get((alert.source, alert.rule))
            if rule and alert.belongs_to(rule):
                self._writer.change("alerts", alert.id, last_run=self.run_id)
            elif rule or (self._unattended and alert.source in dict(event.pairs)):
                self._writer.change("alerts", alert.id, is_open=False)
        self._unclaimed = []
        wants_clips = self._settings.history.clips and self._settings.evidence.max_size
        before, self._filmed = self._filmed, {source for source, _ in rules if wants_clips}
        for source in before - self._filmed:
            self._clips.forget(source)


def _fields(event: object, *keys: str) -> Row:
    return {key: getattr(event, key) for key in keys}
