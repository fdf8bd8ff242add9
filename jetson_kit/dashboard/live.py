"""The state that the page reads once a second."""

import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from jetson_kit.dashboard.alerts import alert_document, stamp
from jetson_kit.dashboard.board import ServerMonitor, machine_state
from jetson_kit.dashboard.faults import Fault, model_fault, other_faults
from jetson_kit.dashboard.labels import LabelStore
from jetson_kit.dashboard.pictures import LivePictures
from jetson_kit.dashboard.rules_file import Contents, RulesFile
from jetson_kit.errors import KitError
from jetson_kit.host.home import Home
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.history.problems import Problem, disk_problems, watch_problems
from jetson_kit.watch.history.reader import History
from jetson_kit.watch.history.running import running_watches
from jetson_kit.watch.on_demand import server_url
from jetson_kit.watch.settings.sources import BROWSER
from jetson_kit.watch.state import CameraState, RuleState, WatchSnapshot


@dataclass(frozen=True)
class LiveState:
    home: Home
    name: str
    can_sign_out: bool
    engine: RuleEngine
    file: RulesFile
    history: History
    labels: LabelStore
    pictures: LivePictures
    server: ServerMonitor

    def document(self) -> dict[str, Any]:
        snapshot, (contents, problem) = self.engine.snapshot(), self.file.view()
        server = self.server.state(server_url(self.engine))
        model = model_fault(server, snapshot)
        faults = [*filter(None, [model]), *other_faults(snapshot, problem, self._problems())]
        in_browser = {
            each["name"] for each in contents.shown["camera"] if each["address"].startswith(BROWSER)
        }
        return {
            "now": time.time(),
            "clock": f"{datetime.now():%a %H:%M}",
            "name": self.name,
            "can_sign_out": self.can_sign_out,
            "cameras": [
                camera.document()
                | {
                    "in_browser": camera.name in in_browser,
                    "is_shared": self.pictures.is_shared(camera.name),
                    "rules": [_rule_document(rule, model) for rule in camera.rules],
                }
                for camera in snapshot.cameras
            ],
            "alerts": self._open_alerts(snapshot),
            "faults": [asdict(fault) | {"since": stamp(fault.since)} for fault in faults],
            "model": _model_words(model, server),
            "server": server,
            "checks_per_s": snapshot.checks_per_s,
            "needed_per_s": snapshot.needed_per_s,
            "settings": self._settings(contents, snapshot),
            "machine": machine_state() | {"pictures_encoded": self.pictures.encoded},
        }

    def _problems(self) -> list[Problem]:
        own = (each for each in running_watches(self.home, self.name) if each["pid"] == os.getpid())
        found = [problem for figures in own for problem in watch_problems(figures)]
        return [*found, *disk_problems(self.home.state)]

    def _open_alerts(self, snapshot: WatchSnapshot) -> list[dict[str, Any]]:
        """The engine says which are open. The history, if it has them, adds picture and review."""
        alerts = []
        for camera in snapshot.cameras:
            for rule in camera.rules:
                stored = None
                with suppress(KitError):
                    stored = self.history.alert(rule.alert_id) if rule.alert_id else None
                if rule.alert_id:
                    alerts.append(alert_document(stored) if stored else _unstored(camera, rule))
        return sorted(alerts, key=lambda alert: -alert["time"])

    def _settings(self, contents: Contents, snapshot: WatchSnapshot) -> dict[str, Any]:
        off = {e.rule.name for camera in snapshot.cameras for e in camera.rules if e.idle == "off"}
        rules = zip(contents.settings.rule, contents.shown["rule"], strict=True)
        journal = contents.settings.journal
        return {
            "file": str(self.file.path),
            "cameras": contents.shown["camera"],
            "rules": [
                shown | {"enabled": rule.name not in off, "labels": len(self.labels.of_rule(rule))}
                for rule, shown in rules
            ],
            "journal": {"keep_s": journal.keep, "max_bytes": journal.max_size}
            if journal.keep
            else None,
            "undo": self.file.last_change(),
        }


def _model_words(fault: Fault | None, server: dict[str, Any]) -> dict[str, str]:
    if fault:
        return {"label": fault.title, "tone": fault.tone}
    if server["state"] == "checking":
        return {"label": "Checking the model", "tone": ""}
    return {"label": "Model ready", "tone": "good"}


def _rule_document(state: RuleState, model: Fault | None) -> dict[str, Any]:
    document = state.document() | {
        "region": state.region,
        "when": state.rule.when,
        "resting": state.idle is not None,
    }
    if model and not state.idle:
        # In a still scene the engine keeps its answer, but it could not notice a change.
        document |= {"answer": "unknown", "score": None, "reason": f"{model.title}."}
    return document


def _unstored(camera: CameraState, state: RuleState) -> dict[str, Any]:
    rule, raised = state.rule, state.raised
    return {
        "id": state.alert_id,
        "camera": camera.name,
        "rule": rule.name,
        "question": rule.question,
        "when": rule.when,
        "threshold": rule.threshold,
        "time": raised.time.timestamp() if raised else time.time(),
        "score": raised.score if raised else None,
        "reason": raised.reason if raised else "",
        "open": True,
        **dict.fromkeys(("late", "picture", "clip"), False),
        **dict.fromkeys(("no_clip", "cleared", "label")),
    }
