"""A watch's outputs, fed with events that a test makes up."""

import uuid
from contextlib import contextmanager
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
    """Each method returns when its event has been stored and shown."""

    def __init__(self, settings):
        self.settings, self.said, self.shown = settings, [], []
        self.pairs, self.status, self.server_error, self.is_file = (), "ok", None, False
        self.idle, self.figures = None, {}

    def post(self, event):
        self.outputs.post(event)
        self.outputs.wait()

    def apply(self, *pairs, **renames):
        self.pairs = pairs
        self.post(RulesApplied(self.settings, pairs, **renames))
        self.observe()

    def observe(self):
        self.outputs.follow(self._snapshot)
        self.outputs.wait()

    def check(self, **fields):
        self.post(check := check_of(**fields))
        return check

    def raise_alert(self, picture=GREY, region=WHOLE, kept=(), **fields):
        usual = {"answer": "yes", "alert": "yes", "score": 0.9, "reason": "It is ajar."}
        usual |= {"id": uuid.uuid4().hex, "is_file": self.is_file}
        check = check_of(**usual | fields, event="raised")
        self.post(AlertRaised(check, Frame(picture, check.time, check.offset_s), region, kept))
        return next(each for each in reversed(self.shown) if getattr(each, "id", 0) == check.id)

    def clear(self, raised, **fields):
        ids = {"event": "cleared", "id": uuid.uuid4().hex, "alert_id": raised.id}
        self.post(AlertCleared(check := check_of(raised.source, raised.rule, **ids, **fields)))
        return check

    def _snapshot(self):
        def camera(name):
            known = self.status == "ok"
            answer = {"answer": "no" if known else "unknown", "alert": "no" if known else "unknown"}
            rest = {"reason": "", "alert_id": None, "time": None, "age_s": 1, "unanswered_s": 0}
            figures = {"score": 0.25 if known else None, "lag_s": 1.5, "backlog": 0}
            rules = tuple(
                RuleState(rule=rule, region=WHOLE, **answer, **rest, **figures, idle=self.idle)
                for source, rule in self.pairs
                if source == name
            )
            seen = {"message": None, "frame_age_s": 0.1, "size": GREY.size}
            return CameraState(name, self.status, **seen, rules=rules, is_file=self.is_file)

        cameras = tuple(map(camera, dict(self.pairs)))
        figures = {"model_status": "away" if self.server_error else "ok"} | self.figures
        return WatchSnapshot(cameras, self.server_error, 2.0, 3.0, **figures)


@contextmanager
def staged(name="site", pairs=(("gate", DOOR),), *, is_file=False, options=None, **tables):
    stage = Stage(WatchSettings.model_validate(tables))
    stage.is_file = is_file
    heard = stage.said.append, [stage.shown.append]
    with open_outputs(stage.settings, name, Path(), *heard, **options or {}) as stage.outputs:
        stage.apply(*pairs)
        yield stage
