"""The real monitor, feeds and journal in a simulated world: its clock, cameras and model server."""

from collections import deque
from datetime import datetime, timedelta, timezone
from pathlib import Path

import av
import numpy as np

from jetson_kit.client.errors import RefusedError, ServerFullError, ServerUnavailableError
from jetson_kit.events import Note, WarningEvent
from jetson_kit.watch.checking.checks import Judgement, scored
from jetson_kit.watch.checking.views import with_close_ups
from jetson_kit.watch.clock import Now
from jetson_kit.watch.events import (
    AlertCleared,
    AlertRaised,
    AlertRetimed,
    CheckResult,
    OpenAlert,
    WatchEvent,
)
from jetson_kit.watch.journal.writer import Journal
from jetson_kit.watch.monitor import messages as m
from jetson_kit.watch.monitor.monitor import Monitor
from jetson_kit.watch.sampling.feeds import Feed
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.sources import find_sources
from tests.watch.helpers import BLUE, RED, scene

MONDAY_NOON = datetime(2026, 1, 5, 12).astimezone().astimezone(timezone.utc)
SENTENCE = "Something red is there."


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


class World:
    """`server` is up, away, failing, garbage or hanging; `full` refuses captions only."""

    step_s = 0.2

    def __init__(self, folder, settings, *, check_s=0.0, sentence_s=0.0, start=MONDAY_NOON):
        self.folder, self.settings, self.start = folder, settings, start
        self.now, self.trusted, self.check_s, self.sentence_s = 0.0, True, check_s, sentence_s
        self.server, self.sequences, self.requests = "up", 1, 0
        self.events, self.said, self.off = [], [], frozenset()
        self.shown = deque(maxlen=50)
        self.boot()

    def boot(self, alerts=None):
        """Also after `stop`, or in place of it for a kill."""
        self._inbox, self._asked, self.feeds = deque(), [], {}
        self.monitor = Monitor(self.present(), unattended=True)
        self.journal = Journal(self.folder / "journal", self.said.append)
        self.apply(self.settings)
        self.send(m.Switch(dict.fromkeys(self.off, False)))
        left = self.journal.left_behind(
            [each.name for each in self.settings.camera], self.present()
        )
        self.send(m.Restore(self.open_alerts() if alerts is None else alerts, left))
        return self

    def kill(self):
        self.journal.close()
        return self

    def stop(self):
        for feed in self.feeds.values():
            feed.flush()
        self.send(m.Stop())
        self.journal.write(self.present(), ending=True)
        return self.kill()

    def apply(self, settings):
        self.settings = settings
        self.send(m.Edit(settings, find_sources(settings.camera, Path(), ("test://",))))

    def send(self, *messages):
        self._inbox.extend(messages)
        while self._inbox:
            for effect in self.monitor.handle(self._inbox.popleft(), self.present()):
                self._carry_out(effect)

    def play(self, until, view):
        """`view` gives the picture at a time, or None for no frame."""
        while self.now < until - 0.01:
            self.now = round(self.now + self.step_s, 1)
            self.show(view)
            self.send()
            self._serve()
            self.send(m.Tick())
            if state := self.journal.write(self.present()):
                self.send(state)
        return self

    def show(self, view):
        pixels = view(self.now)
        for feed in self.feeds.values():
            if pixels is not None:
                feed.push(av.VideoFrame.from_ndarray(pixels, "rgb24"), self.now, self.now)
            feed.flush_if_silent()

    def new_feed(self, watch):
        return Feed(
            watch, self._inbox.append, lambda _, frame: self.shown.append(frame), lambda: self.now
        )

    def score(self, check, place):
        return red_share(check.view.frame)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def seconds(self, time):
        return round((time - self.start).total_seconds(), 1)

    @property
    def lines(self):
        return self.of(CheckResult)

    @property
    def warnings(self):
        return [each.text for each in self.said if isinstance(each, WarningEvent)]

    def alerts(self, event="raised"):
        return [line for line in self.lines if line.event == event]

    def history(self):
        """Each alert's line, start and end, as a history that follows the events has them."""
        alerts = {}
        for event in self.events:
            if isinstance(event, AlertRaised):
                alerts.setdefault(event.check.id, [event.check, event.check.time, None])
            elif isinstance(event, AlertCleared) and event.check.alert_id in alerts:
                alerts[event.check.alert_id][2] = event.check.time
            elif isinstance(event, AlertRetimed):
                known = alerts[event.alert_id]
                known[1:] = event.began or known[1], event.ended or known[2]
        return sorted(alerts.values(), key=lambda each: each[1])

    def visits(self):
        return [(int(self.seconds(a)), b and int(self.seconds(b))) for _, a, b in self.history()]

    def open_alerts(self):
        return [
            OpenAlert(line.id, line.source, line.rule.name, line.rule.alert, began, line.rule.when)
            for line, began, ended in self.history()
            if ended is None
        ]

    def state(self):
        return self.monitor.snapshot().cameras[0].rules[0]

    def files(self):
        return list(self.folder.glob("journal/frames/*/*.jpg"))

    def present(self):
        return Now(self.now, self.start + timedelta(seconds=self.now), self.trusted)

    def _carry_out(self, effect):
        if isinstance(effect, m.JournalNews):
            self.journal.hear(effect)
        if isinstance(effect, WatchEvent):
            has_check = isinstance(effect, AlertRaised | AlertCleared)
            self.events += [effect, effect.check] if has_check else [effect]
        elif isinstance(effect, Note | WarningEvent):
            self.said.append(effect)
        elif isinstance(effect, m.Check | m.Explain):
            self._asked.append((self.now, effect))
            self.requests += 1
        elif isinstance(effect, m.GiveWay):
            self._asked = [each for each in self._asked if each[1] is not effect.request]
        elif isinstance(effect, m.FeedOrder):
            if effect.camera not in self.feeds:
                self.feeds[effect.camera] = self.new_feed(effect)
            self.feeds[effect.camera].obey(effect)
        elif isinstance(effect, m.Release):
            del self.feeds[effect.camera]
        elif isinstance(effect, m.SwitchedOff):
            self.off = effect.rules

    def _serve(self):
        while self._asked and self.server != "hanging":
            assert len(self._asked) <= max(self.sequences, 1)
            asked_at, order = self._asked[0]
            takes_s = (
                self.check_s if isinstance(order, m.Check) and order.rule.alert else self.sentence_s
            )
            if self.server in ("up", "garbage") and self.now < asked_at + takes_s - 0.01:
                return
            del self._asked[0]
            self.send(self._reply(order))

    def _reply(self, order):
        if isinstance(order, m.Explain):
            return m.Explained(order, SENTENCE if self.server == "up" else None)
        if self.server == "away":
            return m.Failed(order, ServerUnavailableError("Cannot reach the server."), "away")
        if self.server == "failing":
            return m.Failed(order, RefusedError(500, ""))
        if order.rule.prompt and self.server == "full":
            return m.Failed(order, ServerFullError("The server is full."), "full", 2)
        return m.Answered(order, self._judge(order), self.sequences)

    def _judge(self, check):
        if check.rule.prompt:
            return Judgement("A grey room.")

        def look(place):
            score = None if self.server == "garbage" else self.score(check, place)
            if score is None:
                return Judgement("unknown", reason="The reply is not a clear yes or no.")
            return scored(score, check.rule.threshold)

        return with_close_ups(check.rule, check.view.places, look)
