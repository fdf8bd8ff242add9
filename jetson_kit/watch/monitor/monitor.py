"""The one owner of a watch's state. It takes a message and the time, and gives what follows.

It does no I/O, starts no thread and needs no lock, so a test can play a month through it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import count

from jetson_kit.errors import InputError
from jetson_kit.events import WarningEvent
from jetson_kit.media.cameras import Camera
from jetson_kit.watch.clock import Now
from jetson_kit.watch.events import ClockStepped, RulesApplied, RuleSwitched
from jetson_kit.watch.monitor import backlogs
from jetson_kit.watch.monitor.cameras import WatchedCamera
from jetson_kit.watch.monitor.checker import Checker
from jetson_kit.watch.monitor.load import LoadMeter
from jetson_kit.watch.monitor.messages import (
    Answered,
    Backlog,
    Edit,
    Effect,
    Explained,
    Failed,
    JournalState,
    Message,
    Pause,
    Release,
    Restore,
    Stop,
    Switch,
    SwitchedOff,
    Tick,
)
from jetson_kit.watch.monitor.model import ModelHealth
from jetson_kit.watch.monitor.reports import Reports
from jetson_kit.watch.monitor.sentences import Sentences
from jetson_kit.watch.monitor.snapshots import camera_state
from jetson_kit.watch.monitor.streams import OFF_HOURS, RuleStream, meaning
from jetson_kit.watch.sampling.feeds import Ended, Interrupted, ReadOn
from jetson_kit.watch.sampling.sampler import JOURNAL, STALE_S, LookAgain, Sampled, Watch
from jetson_kit.watch.settings import Rule, WatchSettings
from jetson_kit.watch.settings.sources import WatchedSource
from jetson_kit.watch.state import WatchSnapshot

_MOST_UNCOMPRESSED, _MOST_OPEN_FILES = 2, 4
_LEAST_CLOCK_STEP_S = 2.0
_GAPS_EVERY_S, _OVERLOAD_WARNING_EVERY_S = 60.0, 600.0
_UNSEEN = "Nothing was seen after this."
_CHANGED = "The rule or its camera was changed or removed."


class Monitor:
    """An `unattended` one is a service: it waits for any server, and tidies up after old rules.

    A quick trial on the command line must not do that to a service's alerts.
    """

    def __init__(self, now: Now, *, unattended: bool = False, explains: bool = True) -> None:
        self._settings = WatchSettings()
        self._cameras: dict[int, WatchedCamera] = {}
        self._open: list[WatchedCamera] = []
        """Every camera, and the files whose turn has come."""
        self._sentences, self._load = Sentences(wanted=explains), LoadMeter(now.at)
        self._reports = Reports(now, self._sentences)
        self._checker = Checker(
            self._cameras, self._reports, self._load, self._sentences, unattended=unattended
        )
        self._keys = count(JOURNAL + 1)
        self._unattended, self._paused = unattended, False
        self._off: frozenset[str] = frozenset()
        self._journal_error: str | None = None
        self._gaps_at = self._overload_warned_at = -math.inf
        self._told_of_the_clock = False

    def handle(self, message: Message, now: Now) -> list[Effect]:
        self._advance(now)
        match message:
            case Sampled() | Interrupted() | Ended():
                if camera := self._cameras.get(message.camera):
                    self._hear(camera, message)
            case Answered() | Failed():
                self._checker.finish(message)
            case Explained():
                self._reports.post(*self._sentences.finish(message))
            case JournalState():
                self._follow_journal(message)
            case Edit():
                self._edit(message.settings, message.sources)
            case Restore():
                self._restore(message)
            case Switch():
                self._switch(message.rules)
            case Pause():
                self._pause(message.paused)
            case WarningEvent():
                self._reports.post(message)
            case Tick():
                self._tick()
            case Stop():
                self._stop()
                return self._reports.take()
        self._release_files()
        if not isinstance(message, Sampled) or message.selections:
            self._checker.start()
        return self._reports.take()

    @property
    def files_have_ended(self) -> bool:
        cameras = self._cameras.values()
        return bool(cameras) and all(each.ended for each in cameras) and not len(self._sentences)

    @property
    def damage(self) -> list[InputError]:
        """Why files could not be read to their ends."""
        return [camera.damage for camera in self._cameras.values() if camera.damage]

    @property
    def counts(self) -> tuple[int, int]:
        """The checks that were answered, and those that were given up."""
        return self._checker.model.answers, self._checker.given_up

    def snapshot(self) -> WatchSnapshot:
        now, checker, model = self._reports.now, self._checker, self._checker.model
        round_s = checker.round_s()
        return WatchSnapshot(
            tuple(camera_state(each, checker, round_s, now.at) for each in self._cameras.values()),
            model.outage.message if model.outage else None,
            self._load.checks_per_s(now.at),
            self._load.needed_per_s(now.at),
            self._is_overloaded(),
            self._paused,
            model.status,
            model.outage.began if model.outage else None,
            checker.capacity_per_s(),
            now.trusted,
            self._journal_error,
        )

    def _streams(self) -> Iterator[RuleStream]:
        return (stream for camera in self._cameras.values() for stream in camera.streams)

    # Time.

    def _advance(self, now: Now) -> None:
        before, self._reports.now = self._reports.now, now
        step = now.utc - before.time_of(now.at)
        if abs(step.total_seconds()) >= _LEAST_CLOCK_STEP_S:
            self._step_clock(step)
        if (paused_s := now.at - before.at) > STALE_S:
            self._checker.tick(paused_s)
            for camera in self._cameras.values():
                camera.check_silence(paused_s)

    def _step_clock(self, step: timedelta) -> None:
        self._reports.post(ClockStepped(step.total_seconds()))
        self._reports.note(f"The clock was set by {step.total_seconds():+.0f} s. Times follow it.")
        live = [camera for camera in self._cameras.values() if camera.source.is_live]
        owners: list[WatchedCamera | ModelHealth] = [*live, self._checker.model]
        for owner in owners:
            if outage := owner.outage:
                owner.outage = replace(outage, began=outage.began + step)
        for stream in (stream for camera in live for stream in camera.streams):
            stream.shift_times(step)

    def _tick(self) -> None:
        now = self._reports.now
        self._checker.tick(0)
        for camera in self._cameras.values():
            camera.check_silence(0)
        for stream in self._streams():
            if stream.is_changed and stream.source.is_live:
                backlogs.trim(stream, keeps_none=not self._settings.backlog)
                self._reports.catch_up(stream)
        if now.at >= self._gaps_at + _GAPS_EVERY_S and self._report_gaps(list(self._streams())):
            self._gaps_at = now.at
        self._save(at_once=self._checker.model.outage is not None)
        self._warn_of_overload()
        self._warn_of_the_clock()

    def _save(self, *, at_once: bool) -> None:
        for stream in self._streams():
            if backlog := backlogs.to_save(stream, self._reports.now.at, at_once=at_once):
                self._reports.post(backlog)

    def _report_gaps(self, streams: Sequence[RuleStream]) -> bool:
        gaps = []
        for stream in streams:
            if stream.gap:
                gaps.append(replace(stream.gap, source=stream.source.name, rule=stream.rule.name))
                stream.gap, stream.is_changed = None, True
        self._reports.gaps(gaps)
        return bool(gaps)

    def _is_overloaded(self) -> bool:
        model = self._checker.model
        return not (model.outage or model.failures) and self._load.is_overloaded(
            self._reports.now.at
        )

    def _warn_of_overload(self) -> None:
        now = self._reports.now.at
        if now < self._overload_warned_at + _OVERLOAD_WARNING_EVERY_S or not self._is_overloaded():
            return
        self._overload_warned_at = now
        managed, needed = self._load.checks_per_s(now), self._load.needed_per_s(now)
        self._reports.warn(
            f"The server cannot keep up: it manages {round(managed, 2):g} checks a second, "
            f"and the rules need {round(needed, 2):g}.\n"
            "  The newest frames go first. Older ones are checked later, and marked late.\n"
            '  Next: give urgent rules priority = "high", and use fewer rules or smaller regions'
        )

    def _warn_of_the_clock(self) -> None:
        matters = not self._reports.now.trusted and any(
            stream.rule.hours and stream.source.is_live for stream in self._streams()
        )
        if matters and not self._told_of_the_clock:
            self._reports.warn(
                "This machine's clock may be wrong, so rules with hours run at all hours until it "
                "is set.\n  Next: jetson-cosmos doctor"
            )
        self._told_of_the_clock = matters

    # Cameras.

    def _hear(self, camera: WatchedCamera, message: Sampled | Interrupted | Ended) -> None:
        if isinstance(message, Sampled):
            camera.see(message)
            camera.is_waiting = not camera.source.is_live
            return
        camera.take_leftovers(message.selections)
        if isinstance(message, Ended):
            camera.is_read, camera.damage = True, message.damage
        elif message.error:
            camera.lose(message.error)
        elif message.is_break:
            for stream in camera.streams:
                self._reports.end_alert(stream, camera.mark_break(stream), _UNSEEN)
                self._reports.catch_up(stream)

    def _release_files(self) -> None:
        for camera in self._open:
            if camera.is_waiting and not camera.has_work:
                camera.is_waiting = False
                self._reports.post(ReadOn(camera.key))
            elif camera.is_read and not camera.ended and not camera.has_work:
                self._end_file(camera)

    def _end_file(self, camera: WatchedCamera) -> None:
        for stream in camera.streams:
            # So that a visit which a cooldown is holding back gets its end.
            level, stream.unchanged_s = stream.timeline.current, -math.inf
            camera.mark_break(stream)
            self._reports.catch_up(stream)
            stream.timeline.current = level
            if camera.damage:
                self._reports.unknown(stream, camera.damage.message, camera.present)
            elif stream.idle is OFF_HOURS and stream.latest_read_at is None:
                self._reports.warn(
                    f"{stream.rule.name} made no check of {camera.name}, which was recorded "
                    "outside its hours."
                )
        self._report_gaps(camera.streams)
        camera.end_outage()
        camera.ended = True
        if len(self._cameras) > _MOST_OPEN_FILES:
            self._reports.post(Release(camera.key))
        self._open_cameras()

    def _open_cameras(self) -> None:
        """Files are read a few at a time, so that a folder of them takes no more memory."""
        live = [each for each in self._cameras.values() if each.source.is_live]
        unread = [
            each for each in self._cameras.values() if not (each.source.is_live or each.ended)
        ]
        # An edit may have put new files before those that are being read.
        unread.sort(key=lambda each: each.newest is None)
        before, self._open = self._open, [*live, *unread[:_MOST_OPEN_FILES]]
        decoded = sum(isinstance(each.source.origin, Camera) for each in live)
        for camera in (each for each in self._open if each not in before):
            source, rules = camera.source, {each.key: each.rule for each in camera.streams}
            keeps = bool(self._settings.journal.keep) and source.is_live
            compresses = decoded > _MOST_UNCOMPRESSED and isinstance(source.origin, Camera)
            self._reports.post(Watch(camera.key, source, rules, keeps, compresses))
            if not keeps:
                camera.end_coverage()
        streams = {each.key: each.streams for each in self._open}
        self._checker.scheduler.set_cameras(streams, in_order=not live)

    def _follow_journal(self, state: JournalState) -> None:
        if state.error and state.error != self._journal_error:
            self._reports.warn(f"{state.error}\n  Checks and alerts go on.")
        self._journal_error = state.error
        for stream in self._streams() if state.dropped else ():
            for entry in stream.timeline.unanswered():
                if entry.id in state.dropped:
                    stream.is_changed = True
                    if not entry.is_taken:
                        stream.drop(entry, state.why)

    # Edits and switches.

    def _edit(self, settings: WatchSettings, sources: Sequence[WatchedSource]) -> None:
        """A camera keeps its connection, and a rule its alert, unless it became another one."""
        reports, before = self._reports, dict(self._cameras)
        renamed_rules = _renamed_rules(self._settings.rule, settings.rule)
        renamed_cameras = _renamed_cameras([each.source for each in before.values()], sources)
        known = {renamed_cameras.get(each.name, each.name): each for each in before.values()}
        matched = {
            source.name: camera
            for source in sources
            if (camera := known.get(source.name)) and _is_same(camera.source, source)
        }
        for camera in before.values():
            if camera not in matched.values():
                self._remove(camera)
        self._cameras.clear()
        added = []
        for source in sources:
            camera = matched.get(source.name)
            camera = camera or WatchedCamera(next(self._keys), source, reports, self._load)
            self._cameras[camera.key] = camera
            rules = [rule for rule in settings.rule if rule.covers(source.settings)]
            added += self._set_rules(camera, source, rules, renamed_rules)
        self._settings, self._checker.keeps_scores = settings, bool(settings.journal.keep)
        pairs = tuple((stream.source.name, stream.rule) for stream in self._streams())
        reports.post(RulesApplied(settings, pairs, renamed_cameras, renamed_rules))
        self._open = []
        self._open_cameras()
        self._warn_of_files_without_a_time(added)
        self._set_off(frozenset(renamed_rules.get(name, name) for name in self._off))

    def _set_rules(
        self,
        camera: WatchedCamera,
        source: WatchedSource,
        rules: Sequence[Rule],
        renamed: Mapping[str, str],
    ) -> list[RuleStream]:
        """Gives the streams that are new."""
        known = {
            (renamed.get(each.rule.name, each.rule.name), meaning(each.rule)): each
            for each in camera.streams
        }
        kept = [known.pop((rule.name, meaning(rule)), None) for rule in rules]
        for gone in known.values():
            self._retire(camera, gone)
        camera.source, camera.streams = source, []
        for rule, stream in zip(rules, kept, strict=True):
            stream = stream or RuleStream(next(self._keys), camera.key, source, rule)
            stream.source, stream.timeline.rule = source, rule
            camera.streams.append(stream)
        return [stream for stream in camera.streams if stream not in kept]

    def _remove(self, camera: WatchedCamera) -> None:
        for stream in camera.streams:
            self._retire(camera, stream)
        camera.end_outage()
        camera.end_coverage()
        self._reports.post(Release(camera.key))

    def _retire(self, camera: WatchedCamera, stream: RuleStream) -> None:
        stream.removed = True
        self._checker.scheduler.withdraw(lambda job: job.stream is stream)
        entry = camera.mark_break(stream)
        for waiting in stream.timeline.unanswered():
            stream.drop(waiting, _CHANGED)
        self._reports.end_alert(stream, entry, _CHANGED)
        self._reports.catch_up(stream)
        self._report_gaps([stream])
        if stream.is_saved:
            self._reports.post(Backlog(stream.source.name, stream.rule.name, meaning(stream.rule)))

    def _warn_of_files_without_a_time(self, streams: Sequence[RuleStream]) -> None:
        untimed = (s for s in streams if s.rule.hours and not (s.source.is_live or s.source.began))
        for name in dict.fromkeys(stream.source.name for stream in untimed):
            self._reports.warn(
                f"Nothing says when {name} was recorded, so all of it is checked, whatever the "
                "rules' hours.\n  Next: give --recorded-at"
            )

    def _switch(self, rules: Mapping[str, bool]) -> None:
        changes = {name: on for name, on in rules.items() if on == (name in self._off)}
        for name, on in changes.items():
            self._reports.post(RuleSwitched(name, on))
            self._reports.note(f"The rule {name} is switched {'on' if on else 'off'}.")
        self._set_off(self._off.symmetric_difference(changes))

    def _set_off(self, off: frozenset[str]) -> None:
        # A rule that is removed forgets its switch, or a new one of that name would start off.
        off &= {rule.name for rule in self._settings.rule}
        if off != self._off:
            self._off = off
            self._reports.post(SwitchedOff(off))
        for camera in self._cameras.values():
            camera.off, camera.paused = off, self._paused
            camera.follow_switches()

    def _pause(self, paused: bool) -> None:
        was_paused, self._paused = self._paused, paused
        self._set_off(self._off)
        for camera in self._cameras.values() if paused != was_paused else ():
            camera.end_coverage()
            self._reports.post(LookAgain(camera.key, JOURNAL, None))

    # The start and the end.

    def _restore(self, left: Restore) -> None:
        """A file starts afresh, so that each run is the same."""
        for camera in self._cameras.values():
            if not camera.source.is_live:
                continue
            alerts = [each for each in left.alerts if each.source == camera.name]
            saved = [each for each in left.backlogs if each.source == camera.name]
            others = [_rule(each.rule, each.question, None, each.when) for each in alerts]
            others += [_rule(each.rule, *each.meaning) for each in saved]
            ours = {(each.rule.name, meaning(each.rule)): each for each in camera.streams}
            for key, rule in {(rule.name, meaning(rule)): rule for rule in others}.items():
                if key not in ours and not self._unattended:
                    continue
                stream = ours.get(key) or RuleStream(-1, camera.key, camera.source, rule)
                alert = next(
                    (a for a in alerts if a.rule == rule.name and a.belongs_to(rule)), None
                )
                backlog = next((each for each in saved if (each.rule, each.meaning) == key), None)
                backlogs.restore(stream, backlog, alert, self._reports.now)
                if key in ours:
                    self._reports.catch_up(stream)
                else:
                    self._retire(camera, stream)

    def _stop(self) -> None:
        for camera in self._cameras.values():
            for stream in camera.streams:
                if stream.source.is_live and not stream.idle and camera.newest:
                    camera.mark_break(stream)
                    self._reports.catch_up(stream)
            camera.end_outage()
            camera.end_coverage()
        self._report_gaps(list(self._streams()))
        self._checker.model.end_outage()
        self._save(at_once=True)


def _rule(name: str, alert: str | None, prompt: str | None, when: str) -> Rule:
    return Rule.model_validate({"name": name, "alert": alert, "prompt": prompt, "when": when})


def _is_same(before: WatchedSource, after: WatchedSource) -> bool:
    if isinstance(before.origin, Camera) and isinstance(after.origin, Camera):
        return replace(before.origin, name=after.origin.name) == after.origin
    return before.origin == after.origin


def _renamed_rules(before: Sequence[Rule], after: Sequence[Rule]) -> dict[str, str]:
    return _renamed({r.name: meaning(r) for r in before}, {r.name: meaning(r) for r in after})


def _renamed_cameras(
    before: Sequence[WatchedSource], after: Sequence[WatchedSource]
) -> dict[str, str]:
    return _renamed(*({s.name: s.settings.source for s in each} for each in (before, after)))


def _renamed(before: Mapping[str, object], after: Mapping[str, object]) -> dict[str, str]:
    """A name that went, paired with one that came for the same thing."""
    new = [name for name in after if name not in before]
    renamed = {}
    for name in (name for name in before if name not in after):
        if match := next((each for each in new if after[each] == before[name]), None):
            new.remove(match)
            renamed[name] = match
    return renamed
