"""The engine's parts on a fake clock, with no thread, and a model that sees red."""

from datetime import datetime, timedelta, timezone
from pathlib import Path

import av
import numpy as np

from jetson_kit.events import WarningEvent
from jetson_kit.watch.checking.checks import scored
from jetson_kit.watch.events import CheckResult
from jetson_kit.watch.journal.backlog import Backlog
from jetson_kit.watch.monitor.coordinator import Coordinator
from jetson_kit.watch.monitor.intake import Intake
from jetson_kit.watch.monitor.reports import Reporter
from jetson_kit.watch.monitor.results import ResultRecorder
from jetson_kit.watch.monitor.roster import Roster
from jetson_kit.watch.monitor.sampler import Arrival
from jetson_kit.watch.monitor.snapshots import take_snapshot
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.sources import find_sources
from tests.watch.helpers import BLUE, RED, scene

MONDAY_NOON = datetime(2026, 1, 5, 12).astimezone().astimezone(timezone.utc)


def settings_for(rules=({},), cameras=("a",), **top):
    tables = [{"name": each} if isinstance(each, str) else each for each in cameras]
    return WatchSettings.model_validate(
        {
            "camera": [{"source": f"test://{each['name']}", **each} for each in tables],
            "rule": [
                {"name": f"r{number}", "alert": "Red?", "cooldown": 0, **rule}
                for number, rule in enumerate(rules)
            ],
            **top,
        }
    )


def red_during(*spans):
    return lambda now: scene(RED if any(start <= now < end for start, end in spans) else None)


def once_a_second(view):
    return lambda now: view(now) if now % 1 == 0 else None


def restless(now):
    return scene(BLUE, left=int(now * 5) * 23 % 230)


def red_share(frame):
    pixels = np.asarray(frame.picture(), int)
    return 0.9 if (pixels[..., 0] - pixels[..., 1] > 100).sum() > 100 else 0.1


class Rig:
    def __init__(self, folder, settings, *, check_s=0.0, start=MONDAY_NOON):
        self.now, self.start, self.check_s = 0.0, start, check_s
        self.server_is_up, self.server_fails = True, False
        self.events, self.said = [], []
        reporter = Reporter([self.events.append], None, self.said.append)
        self.shared = Coordinator(reporter, Backlog(folder), lambda: self.now)
        self.kept_for_clips = []
        self.intake = Intake(self.shared, [lambda _, frame: self.kept_for_clips.append(frame)])
        self.results = ResultRecorder(self.shared)
        self.roster = Roster(self.shared, self.intake, self.results)
        self._running = []
        self.apply(settings)

    def apply(self, settings):
        with self.shared.lock:
            self.roster.apply(settings, find_sources(settings.camera, Path(), ("test://",)))

    def play(self, until, view):
        """`view` gives the picture at a time, or None for no frame."""
        while self.now < until - 0.01:
            self.now = round(self.now + 0.2, 1)
            pixels = view(self.now)
            for camera in self.shared.cameras.values():
                if pixels is not None:
                    frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                    offset_s = round(camera.clock.advance(self.now, self.now), 3)
                    time = self.start + timedelta(seconds=self.now)
                    self.intake.see(camera, Arrival(frame, time, offset_s, self.now, self.now))
                self.intake.check_silence(camera)
            with self.shared.lock:
                self._serve()
                self.shared.tick()
            self.shared.store_backlog()
            self.shared.reporter.flush()
        return self

    def close(self):
        with self.shared.lock:
            self.roster.close()
        self.shared.reporter.flush()
        self.shared.backlog.close()

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def lines(self):
        return self.of(CheckResult)

    @property
    def warnings(self):
        return [each.text for each in self.said if isinstance(each, WarningEvent)]

    def alerts(self, event="raised"):
        return [line for line in self.lines if line.event == event]

    def state(self):
        return take_snapshot(self.shared).cameras[0].rules[0]

    def _serve(self):
        while True:
            if self._running and self.now > self._running[0][0] + self.check_s - 0.01:
                self._answer(*self._running.pop(0))
            elif len(self._running) < self.shared.sequences and (check := self._take()):
                self._running.append((self.now, check))
            else:
                return

    def _take(self):
        check = self.shared.scheduler.take()
        if check and not self.server_is_up:
            return self.results.put_back(check, "Cannot reach the server.")
        return check

    def _answer(self, started, check):
        if self.server_fails:
            lines = self.results.record_failure(check, "HTTP 500.")
            self.results.publish(check, [(each, None) for each in lines])
            return
        self.results.end_outage()
        self.shared.load.count_answer(self.now, self.now - started)
        score = red_share(check.entry.frames.load()[-1])
        lines = self.results.record(check, scored(score, check.stream.rule.threshold))
        self.results.publish(
            check, [(each, each.frames and each.frames.load()[-1]) for each in lines]
        )
