"""Thousands of visits and every fault, overlapping, through the real monitor and journal.

Each visit is exactly one alert with its true times, or lies in a recorded camera outage, gap or
cooldown. An outage of the server excuses nothing.
"""

import bisect
import errno
import math
import random
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest

from jetson_kit.errors import InputError
from jetson_kit.watch.events import (
    AlertCleared,
    AlertRaised,
    AlertRetimed,
    ClockStepped,
    Gap,
    HeldBack,
    Outage,
)
from jetson_kit.watch.journal import store
from jetson_kit.watch.sampling.feeds import Interrupted
from jetson_kit.watch.sampling.frames import Frame, HeldFrames
from jetson_kit.watch.sampling.sampler import LookAgain, Sampled, Selection, Watch
from tests.watch.world import MONDAY_NOON, World, settings_for

SECONDS = 4000
COOLDOWN_S = 15
RULES = [{"name": "each"}, {"name": "calm", "cooldown": COOLDOWN_S}]
SLOW_RULES = [{"name": "lasting", "for": 4}, {"name": "twice", "debounce": 2}]
SERVER_FAULTS = ("away", "failing", "garbage", "hanging")
FAULTS = (*SERVER_FAULTS, "slow", "lost", "pause", "stop", "kill", "power", "disk")
JPEG_END = bytes(1000) + b"\xff\xd9"


class Visits:
    """A camera's truth. Some visitors keep moving, so that their frames overtake each other."""

    def __init__(self, chance):
        self.spans, at = [], 5
        while at < SECONDS:
            length = chance.choice([2, 3, 5, 8, 20])
            self.spans.append((at, at + length, chance.random() < 0.3))
            at += length + chance.choice([2, 3, 6, 10, 30])

    def scene(self, now):
        """Whether somebody is there, and where."""
        began, ended, moves = self.spans[max(bisect.bisect(self.spans, (now, math.inf)) - 1, 0)]
        return (True, moves and int(now)) if began <= now < ended else (False, 0)


class SharpCamera:
    """In place of pixels and their comparison, which would take minutes: it selects each change."""

    def __init__(self, world, watch):
        self.world, self.watch, self.began = world, watch, world.now
        self.seen, self.again_s = {}, {}
        self.shown_at = world.now

    def obey(self, order):
        if isinstance(order, Watch):
            self.watch = order
        elif isinstance(order, LookAgain) and order.offset_s is None:
            self.seen.pop(order.rule, None)
        elif isinstance(order, LookAgain):
            self.again_s[order.rule] = order.offset_s

    def flush(self):
        pass

    def show(self, scene):
        now, key = self.world.now, self.watch.camera
        if scene is None or now - self.shown_at > 5:
            self.seen, self.shown_at = {}, now
            return Interrupted(key, error=InputError("The camera is away."))
        self.shown_at, offset_s = now, now - self.began
        frame = Frame(bytes([scene[0]]) + JPEG_END, MONDAY_NOON, offset_s)
        frames, selections = HeldFrames([frame], now), []
        for rule in self.watch.rules:
            before, at_s = self.seen.get(rule, (None, 0))
            if before is None:
                selections.append(Selection(rule, frames, "first"))
            elif before != scene:
                is_arrival = scene[0] and not before[0]
                selections.append(Selection(rule, frames, "change", is_arrival, offset_s - 0.5))
            elif offset_s >= self.again_s.get(rule, math.inf):
                selections.append(Selection(rule, frames, "confirm", 0, offset_s - 1))
            elif offset_s >= at_s + 60:
                selections.append(Selection(rule, frames, "heartbeat", 0, offset_s - 1))
            else:
                continue
            self.seen[rule], self.again_s[rule] = (scene, offset_s), math.inf
        unchanged_s = dict.fromkeys(self.watch.rules, offset_s)
        return Sampled(key, MONDAY_NOON, offset_s, now, tuple(selections), unchanged_s)


class Site(World):
    step_s = 0.5

    def __init__(self, folder, seed, backlog, rules):
        self.chance = random.Random(seed)
        self.truth = {name: Visits(self.chance) for name in "abc"}
        self.until, self.unwatched, self.happened = {}, [], Counter()
        self._run_events = 0
        super().__init__(folder, settings_for(rules, "abc", backlog=backlog), sentence_s=13.8)

    def new_feed(self, watch):
        return SharpCamera(self, watch)

    def score(self, check, place):
        return 0.9 if check.view.frame.jpeg()[0] else 0.1

    def show(self, view):
        for camera in self.feeds.values():
            name = camera.watch.source.name
            is_lost = name == "a" and self.has("lost")
            self.send(camera.show(None if is_lost else self.truth[name].scene(self.now)))

    def has(self, fault):
        return self.now < self.until.get(fault, 0)

    def live(self):
        while self.now < SECONDS + 300:
            if self.now < SECONDS and self.chance.random() < 0.025:
                seconds = self.chance.choice([1, 3, 8, 25, 100])
                self._begin(self.chance.choice(FAULTS), seconds)
            self.server = next(filter(self.has, SERVER_FAULTS), "up")
            self.check_s = 2 if self.has("slow") else 0
            if self.start != MONDAY_NOON and not self.has("power"):
                self._set_the_clock()
            self.play(self.now + 1, None)
            self._check_the_present()
        return self.stop()

    def _begin(self, fault, seconds):
        if fault in ("stop", "kill", "power") and (self.has("power") or self.has("disk")):
            return
        self.happened[fault] += 1
        if fault == "pause":
            self.now += 5 + seconds
        elif fault in ("stop", "kill", "power"):
            # A history knows of a kill only from its last sign of life.
            self.unwatched.append((self.now - 2.5 * (fault != "stop"), self.now + seconds))
            self.stop() if fault == "stop" else self.kill()
            last = {each.id: each for each in self.of(Outage)}.values()
            assert fault != "stop" or all(each.ended for each in last)
            self.events += [replace(o, ended=self.present().utc) for o in last if not o.ended]
            self.now, self._run_events = self.now + seconds, len(self.events)
            if fault == "power":
                self.start = MONDAY_NOON - timedelta(days=self.chance.choice([0.2, 20000]))
            self.boot()
        self.until[fault] = self.now + seconds

    def _set_the_clock(self):
        """The run's earlier times are corrected as the history does it."""
        wrong, self.start, count = self.start, MONDAY_NOON, len(self.events)
        self.play(self.now + 0.5, None)
        step = timedelta(seconds=self.of(ClockStepped)[-1].step_s)

        def corrected(event):
            if isinstance(event, AlertRaised | AlertCleared):
                return replace(event, check=corrected(event.check))
            times = {name: getattr(event, name, None) for name in ("time", "began", "ended")}
            limit = wrong + timedelta(seconds=self.now)
            return replace(event, **{k: t + step for k, t in times.items() if t and t <= limit})

        self.events[self._run_events : count] = map(
            corrected, self.events[self._run_events : count]
        )

    def _check_the_present(self):
        """Never a "no" beside a visitor who has been there for longer than the deadline."""
        for camera in self.monitor.snapshot().cameras if self.now % 5 < 1 else ():
            deadline_s = max(5, 3 * 6 * 2 * ("slow" in self.until)) + 2
            stays = all(self.truth[camera.name].scene(self.now - s)[0] for s in range(deadline_s))
            assert not (stays and camera.rules[0].alert == "no"), self.now

    def spans(self, kind, source, rule=None):
        return [
            (self.seconds(each.began), self.seconds(each.ended))
            for each in self.of(kind)
            if each.ended and each.source == source and getattr(each, "rule", rule) == rule
        ]


def judge(site, source, rule, raised_after_s=0, cleared_after_s=0):
    """What became of each visit."""
    alerts = [
        (site.seconds(began), ended and site.seconds(ended))
        for line, began, ended in site.history()
        if (line.source, line.rule.name) == (source, rule)
    ]
    unseen = site.unwatched + site.spans(Outage, source) + site.spans(Gap, source, rule)
    held, claimed = site.spans(HeldBack, source, rule), 0
    for began, ended, _ in site.truth[source].spans:
        own = [each for each in alerts if began - 0.1 <= each[0] <= ended]
        claimed += len(own)
        visit = f"{source} {rule} {began}-{ended}: {own}"
        margin_s = 1 + cleared_after_s
        if any(a - margin_s <= ended and began <= b + margin_s for a, b in unseen):
            yield "unseen"
        elif ended - began <= raised_after_s:
            assert not own, visit
            yield "too short"
        elif own:
            ((raised, cleared),) = own
            # After a kill, nothing shows that a no which still waited went on to last.
            is_cut = cleared_after_s and any(ended < b <= cleared for _, b in site.unwatched)
            assert is_cut or abs(cleared - ended - cleared_after_s) <= 0.5, visit
            is_cooling = any(0 < began - other <= COOLDOWN_S for other, _ in alerts)
            assert abs(raised - began - raised_after_s) <= 0.5 or (rule == "calm" and is_cooling), (
                visit
            )
            yield "alert"
        else:
            assert any(abs(a - began) <= 0.5 and abs(b - ended) <= 0.5 for a, b in held), visit
            assert rule == "calm", visit
            yield "held back"
    assert claimed == len(alerts), "an alert with no visitor"


@pytest.fixture
def lived(tmp_path, monkeypatch):
    def live(seed, backlog, rules):
        site, opened = Site(tmp_path, seed, backlog, rules), store.Store._open

        def open_or_fail(self):
            if site.has("disk"):
                raise OSError(errno.ENOSPC, "No space left on device")
            database = opened(self)
            database.execute("PRAGMA synchronous = OFF")
            return database

        monkeypatch.setattr(store.Store, "_open", open_or_fail)
        monkeypatch.setattr(store.os, "fsync", lambda _: None)
        return site.live()

    return live


@pytest.mark.parametrize(("seed", "backlog"), [(1, "256M"), (2, "256M"), (3, "12K")])
def test_each_visit_is_one_true_alert_or_is_accounted_for(lived, seed, backlog):
    site = lived(seed, backlog, RULES)
    fates = Counter(f for name in "abc" for rule in RULES for f in judge(site, name, rule["name"]))
    assert set(site.happened) == set(FAULTS)
    assert fates["alert"] > 400 and fates["held back"] > 20, fates
    assert site.of(AlertRetimed) and any(line.late for line in site.alerts())
    assert not site.files()


def test_for_and_debounce_give_their_true_times_through_the_same_faults(lived):
    site, fates = lived(5, "256M", SLOW_RULES), Counter()
    for name in "abc":
        fates.update(judge(site, name, "lasting", raised_after_s=4))
        fates.update(judge(site, name, "twice", raised_after_s=1, cleared_after_s=1))
    assert fates["alert"] > 400 and fates["too short"] > 100, fates
