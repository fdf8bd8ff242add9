"""A watch's outputs, fed with events that a test makes up."""

import uuid
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

from PIL import Image

from jetson_kit.watch.events import AlertCleared, AlertRaised, CheckResult, RulesApplied
from jetson_kit.watch.outputs import open_outputs
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule, WatchSettings
from jetson_kit.watch.settings.regions import WHOLE
from jetson_kit.watch.state import CameraState, RuleState, WatchSnapshot

DOOR = Rule(name="door", alert="Is the door open?", threshold=0.6)
GREY = Image.new("RGB", (320, 240), "grey")


def ago(**span):
    return datetime.now(timezone.utc) - timedelta(**span)


def check_of(source="gate", rule=DOOR, **fields):
    usual = {"time": ago(), "offset_s": 0, "answer": "no", "alert": "no", "score": 0.1}
    return CheckResult(source, rule, **usual | {"asked": True} | fields)


class Stage:
    def __init__(self, outputs, settings, said):
        self.outputs, self.settings, self.said = outputs, settings, said
        self.pairs, self.status, self.server_error, self.is_file = (), "ok", None, False
        outputs.follow(self._snapshot)

    def apply(self, *pairs):
        self.pairs = pairs
        self.outputs(RulesApplied(self.settings, pairs))

    def check(self, **fields):
        self.outputs(check := check_of(**fields))
        return check

    def raise_alert(self, picture=GREY, region=WHOLE, **fields):
        usual = {"answer": "yes", "alert": "yes", "score": 0.9, "reason": "It is ajar."}
        check = check_of(**usual | fields, event="raised", id=uuid.uuid4().hex)
        frame = Frame(picture, check.time, check.offset_s)
        check = replace(check, evidence=self.outputs.save_evidence(check, frame))
        self.outputs(AlertRaised(check, frame, region))
        self.outputs(check)
        return check

    def clear(self, raised, **fields):
        ids = {"event": "cleared", "id": uuid.uuid4().hex, "alert_id": raised.id}
        check = check_of(raised.source, raised.rule, **ids, **fields)
        self.outputs(AlertCleared(check))
        self.outputs(check)
        return check

    def _snapshot(self):
        def camera(name):
            known = self.status == "ok"
            answer = {"answer": "no" if known else "unknown", "alert": "no" if known else "unknown"}
            rest = {"reason": "", "alert_id": None, "time": None, "age_s": 1, "unanswered_s": 0}
            figures = {"score": 0.25 if known else None, "lag_s": 1.5, "backlog": 0}
            rules = tuple(
                RuleState(rule=rule, region=WHOLE, **answer, **rest, **figures)
                for source, rule in self.pairs
                if source == name
            )
            seen = {"message": None, "frame_age_s": 0.1, "size": GREY.size}
            return CameraState(name, self.status, **seen, rules=rules, is_file=self.is_file)

        cameras = tuple(map(camera, dict(self.pairs)))
        return WatchSnapshot(cameras, self.server_error, 2.0, 3.0)


@contextmanager
def staged(name="site", pairs=(("gate", DOOR),), **tables):
    settings, said = WatchSettings.model_validate(tables), []
    with open_outputs(settings, name, Path(), said.append) as outputs:
        stage = Stage(outputs, settings, said)
        stage.apply(*pairs)
        yield stage
