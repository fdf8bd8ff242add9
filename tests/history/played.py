"""The real recorder on a clock that the test sets, so that a day takes no time."""

import uuid
from pathlib import Path

from jetson_kit.watch.events import AlertCleared, AlertRaised, RulesApplied
from jetson_kit.watch.history.recorder import HistoryRecorder
from jetson_kit.watch.history.records import utc
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.regions import WHOLE
from tests.history.staged import DOOR, GREY, Stage, check_of

HOUR = 3600


class Run(Stage):
    """One run of a watch. It was killed unless `stop` is called."""

    def __init__(self, now, cameras=("gate",), name="site", unattended=True):
        super().__init__(WatchSettings.model_validate({"history": {"clips": False}}))
        self.now = now
        self.recorder = HistoryRecorder(
            self.settings,
            name,
            Path(),
            self.said.append,
            lambda work: work(),
            unattended=unattended,
            clock=lambda: self.now,
        )
        self.apply(*((camera, DOOR) for camera in cameras))

    def post(self, event):
        self.recorder.record(event)
        self.recorder.flush()

    def apply(self, *pairs, **renames):
        self.pairs = pairs
        self.post(RulesApplied(self.settings, pairs, **renames))
        self.until(self.now)

    def until(self, now):
        self.now = now
        self.recorder.observe(self._snapshot())
        self.recorder.heartbeat()
        self.recorder.flush()
        return self

    def arrive(self, **fields):
        usual = {"time": utc(self.now), "id": uuid.uuid4().hex, "answer": "yes", "score": 0.9}
        check = check_of(**usual | fields, event="raised")
        self.post(AlertRaised(check, Frame(GREY, check.time, 0), WHOLE))
        self.post(check)
        return check

    def leave(self, raised):
        check = check_of(raised.source, time=utc(self.now), event="cleared", alert_id=raised.id)
        self.post(AlertCleared(check))

    def visit(self, seconds=5, **fields):
        raised = self.arrive(**fields)
        self.now += seconds
        self.leave(raised)
        return raised

    def stop(self):
        self.recorder.finish_clips(None)
        self.recorder.close()
