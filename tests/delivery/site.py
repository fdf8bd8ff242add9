"""The real `Deliveries`, fed with events that a test makes up."""

import random
import uuid
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

from PIL import Image

from jetson_kit.host.home import Home
from jetson_kit.watch.events import (
    AlertCleared,
    AlertExplained,
    AlertRaised,
    CheckResult,
    RulesApplied,
    RuleSwitched,
)
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule, WatchSettings
from jetson_kit.watch.settings.regions import WHOLE
from jetson_kit.watch.sinks.deliveries import Deliveries
from jetson_kit.watch.state import CameraState, WatchSnapshot

DOOR = Rule(name="door", alert="Is the door open?", threshold=0.6)
NOISE = Image.frombytes("L", (320, 240), random.Random(1).randbytes(320 * 240))


def now():
    return datetime.now(timezone.utc)


def check_of(source="gate", rule=DOOR, **fields):
    usual = {"time": now(), "offset_s": 0, "answer": "no", "alert": "no", "score": 0.1}
    return CheckResult(source, rule, **usual | fields)


def sent(check):
    return check.document() | {"watcher": "site"}


class Site:
    def __init__(self, name, pairs, tables):
        self.name, self.pairs, self.said, self.switched = name, tuple(pairs), [], []
        self.settings = WatchSettings.model_validate(tables)
        self.picture = Home.current().state / "picture.jpg"
        self.picture.parent.mkdir(parents=True, exist_ok=True)
        NOISE.save(self.picture)
        self.deliveries = Deliveries(self.settings, name, Path(), self.said.append, self._switch)
        self.post = self.deliveries.post

    def _switch(self, rule, on):
        self.switched.append((rule, on))
        self.post(RuleSwitched(rule, on))

    @property
    def outputs(self):
        return self.deliveries.figures()

    @property
    def text(self):
        return "\n".join(each.text for each in self.said)

    def apply(self, *pairs, **tables):
        self.pairs = pairs or self.pairs
        self.settings = WatchSettings.model_validate(tables) if tables else self.settings
        self.post(RulesApplied(self.settings, self.pairs))

    def update(self, status="ok", server_error=None):
        cameras = tuple(CameraState(name, status, None, 0.1, None, ()) for name in dict(self.pairs))
        figures = WatchSnapshot(cameras, server_error, 2.0, 1.0).document()
        self.deliveries.update(figures | {"name": self.name, "outputs": self.outputs})

    def check(self, **fields):
        self.post(check := check_of(**fields))
        return check

    def raise_alert(self, with_picture=True, **fields):
        usual = {"answer": "yes", "alert": "yes", "score": 0.9, "reason": "It scored 0.90."}
        check = check_of(**usual | fields, event="raised", id=uuid.uuid4().hex)
        raised = AlertRaised(check, Frame(NOISE, check.time, 0), WHOLE)
        self.post(raised, self.picture if with_picture else None)
        self.post(check)
        return check

    def explain(self, raised, sentence="It is ajar."):
        self.post(AlertExplained(raised, sentence))

    def clear(self, raised):
        ids = {"event": "cleared", "id": uuid.uuid4().hex, "alert_id": raised.id}
        check = check_of(raised.source, raised.rule, **ids)
        self.post(AlertCleared(check))
        self.post(check)
        return check


@contextmanager
def running(name="site", pairs=(("gate", DOOR),), **tables):
    """Its end waits for the last try."""
    site = Site(name, pairs, tables)
    try:
        site.apply()
        yield site
    finally:
        site.last_outputs = site.outputs
        site.deliveries.close(None)
