"""From the rule engine's events to the history's rows and files."""

import os
from collections.abc import Sequence
from pathlib import Path

from jetson_kit.events import Emit
from jetson_kit.host.home import Home
from jetson_kit.watch.events import (
    AlertCleared,
    AlertRaised,
    CheckResult,
    Gap,
    OpenAlert,
    Outage,
    RulesApplied,
    WatchEvent,
)
from jetson_kit.watch.history.clips import ClipRecorder
from jetson_kit.watch.history.evidence import Evidence
from jetson_kit.watch.history.folders import DATABASE_NAME, evidence_folder, watcher_folder
from jetson_kit.watch.history.writer import HistoryWriter
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule, WatchSettings
from jetson_kit.watch.state import CameraState


class HistoryRecorder:
    def __init__(self, settings: WatchSettings, name: str, folder: Path, emit: Emit) -> None:
        home = Home.current()
        database = watcher_folder(home, name) / DATABASE_NAME
        self._writer = HistoryWriter(database, name, settings.history.max_size, emit)
        self.run_id = self._writer.run_id
        files = folder / os.path.expanduser(settings.evidence.folder or evidence_folder(home, name))
        self.evidence = Evidence(files.absolute(), name, settings.evidence.max_size, emit)
        wants_clips = settings.history.clips and settings.evidence.max_size
        self._clips = ClipRecorder(self._save_clip, emit) if wants_clips else None
        self._alert_rules: dict[tuple[str, str], Rule] = {}
        """By the names of the camera and the rule."""
        self._alerting_cameras: set[str] = set()
        self._files: set[str] = set()
        self._has_camera = False

    def open_alerts(self) -> list[OpenAlert]:
        """The newest of each question. An older one can no longer be cleared."""
        alerts = self._writer.open_alerts()
        newest = {(a.source, a.rule, a.question, a.when): a for a in alerts}
        self._writer.abandon_alerts({a.id for a in alerts} - {a.id for a in newest.values()})
        return list(newest.values())

    def add_frame(self, source: str, frame: Frame) -> None:
        if self._clips and source in self._alerting_cameras:
            self._clips.add_frame(source, frame)

    def record(self, event: WatchEvent, picture: Path | None = None) -> None:
        match event:
            case CheckResult(asked=True) if event.rule.alert:
                self._writer.count_check(event)
            case AlertRaised():
                self._writer.add_alert(event, picture)
                if self._clips and event.check.evidence:
                    self._clips.start_clip(event.check)
            case AlertCleared(check=CheckResult(answer="unknown", alert_id=str(alert_id))):
                # Its rule is gone. Nobody saw the scene change.
                self._writer.abandon_alerts([alert_id])
            case AlertCleared():
                self._writer.clear_alert(event.check)
            case Outage():
                self._writer.add_outage(event)
                if self._clips and event.source and event.cause == "lost" and not event.ended:
                    self._clips.finish_clips(event.source)
            case Gap():
                self._writer.add_gap(event)
            case RulesApplied():
                self._apply_rules(event)

    def note_cameras(self, cameras: Sequence[CameraState]) -> None:
        self._files = {each.name for each in cameras if each.is_file}
        if not self._has_camera and not all(each.is_file for each in cameras):
            self._has_camera = True
            self.heartbeat()

    def heartbeat(self) -> None:
        self._writer.heartbeat(has_camera=self._has_camera)

    def close(self, timeout_s: float | None) -> None:
        if self._clips:
            self._clips.close(timeout_s)
        alerts = self._writer.open_alerts()
        self._writer.abandon_alerts([a.id for a in alerts if a.source in self._files])
        self._writer.close(has_camera=self._has_camera)

    def _apply_rules(self, event: RulesApplied) -> None:
        before = self._alert_rules
        self._alert_rules = rules = {(name, r.name): r for name, r in event.pairs if r.alert}
        self._alerting_cameras = {source for source, _ in rules}
        # Another command with the same name may watch other cameras. Their alerts stay open.
        ours = {source for source, _ in [*before, *rules]}
        self._writer.abandon_alerts(
            [
                alert.id
                for alert in self._writer.open_alerts()
                if alert.source in ours
                and not ((rule := rules.get((alert.source, alert.rule))) and alert.belongs_to(rule))
            ]
        )
        for source in ours - self._alerting_cameras:
            if self._clips:
                self._clips.forget(source)

    def _save_clip(self, check: CheckResult, mp4: bytes) -> None:
        if check.id and (path := self.evidence.save_clip(check, mp4)):
            self._writer.add_clip(check.id, path)
