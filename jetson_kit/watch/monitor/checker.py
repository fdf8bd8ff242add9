"""Starting checks, and taking their answers and failures.

A frame is done only when it has a usable answer. One that fails is tried again. It is given up,
as a gap, only when it keeps failing while the server answers others: then the frame is at fault.
"""

from collections.abc import Mapping
from dataclasses import replace

from jetson_kit.errors import KitError, ServerError
from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.monitor.cameras import WatchedCamera
from jetson_kit.watch.monitor.load import LoadMeter
from jetson_kit.watch.monitor.messages import Answered, Failed, GiveUp, GiveWay, Scored
from jetson_kit.watch.monitor.model import ModelHealth
from jetson_kit.watch.monitor.reports import Reports
from jetson_kit.watch.monitor.scheduler import Job, Scheduler
from jetson_kit.watch.monitor.sentences import MOST_WAITING, Sentences
from jetson_kit.watch.monitor.streams import RuleStream
from jetson_kit.watch.sampling.sampler import STALE_S, LookAgain
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.rules import DEFAULT_THRESHOLD
from jetson_kit.watch.state import ModelStatus

FIRST_CONTACT_S = 15.0
"""How long files wait for a server that gives only errors, or none and is not starting."""

_MOST_STRIKES = 4
_QUICK_CAPTION_S, _LONGEST_PUT_OFF_S = 2.0, 120.0
_LOOK_AFTER_GIVING_UP_S = 30.0
_LEAST_LINE_DEADLINE_S = 30.0
_SINCE_A_BREAK = "No frame has had an answer since the picture came back."


class Checker:
    """An `unattended` one waits for a server whatever is wrong with it."""

    def __init__(
        self,
        cameras: Mapping[int, WatchedCamera],
        reports: Reports,
        load: LoadMeter,
        sentences: Sentences,
        *,
        unattended: bool,
    ) -> None:
        self.scheduler, self.model = Scheduler(), ModelHealth(reports)
        self.keeps_scores = False
        self.given_up = 0
        self._cameras, self._reports, self._load = cameras, reports, load
        self._sentences, self._unattended = sentences, unattended
        self._last_answered: RuleStream | None = None
        self._without_scores: set[str] = set()

    def start(self) -> None:
        """Scores come before sentences."""
        reports, model, running = self._reports, self.model, self.scheduler.running
        sentences, now = self._sentences, reports.now.at
        # Only files are left to read, and they would raise alerts faster than sentences come.
        is_flooded = self.scheduler.in_order and len(sentences) >= MOST_WAITING and not model.outage
        for slow in running[::-1]:
            if len(running) >= model.sequences and self._put_off(slow):
                reports.post(GiveWay(slow.check))
        while now >= model.retry_at and len(running) < model.sequences and not is_flooded:
            if (job := self.scheduler.take(now)) is None:
                break
            if self._put_off(job):
                continue
            if len(running) == model.sequences:
                reports.post(*sentences.give_way(now))
            reports.post(job.check)
        if running or not len(sentences):
            return
        if not self.scheduler.in_order:
            reports.post(*([] if model.failures else sentences.start(now)))
        elif is_flooded or all(camera.ended for camera in self._cameras.values()):
            reports.post(*sentences.start(now, at_once=True))

    def finish(self, outcome: Answered | Failed) -> None:
        running = self.scheduler.running
        if (job := next((each for each in running if each.check is outcome.check), None)) is None:
            return
        job.outcome, job.took_s = outcome, self._reports.now.at - job.started_at
        if not self.scheduler.in_order:
            self._take(job)
        # Lines about files come out in the order in which their checks were taken.
        while running and running[0].outcome:
            self._take(running[0])

    def round_s(self) -> float:
        """What it takes to give every alert rule its turn. Captions give way to those."""
        rules = (stream.rule for stream in self._streams() if stream.rule.alert)
        return sum(map(self.model.check_s, rules)) / self.model.sequences

    def capacity_per_s(self) -> float | None:
        seconds = [s for each in self._streams() if (s := self.model.check_s(each.rule))]
        return self.model.sequences * len(seconds) / sum(seconds) if seconds else None

    def overdue(self, stream: RuleStream, round_s: float, least_s: float = STALE_S) -> str | None:
        """Why its answer is out of date, if it is."""
        since = stream.unanswered_since()
        waited_s = 0 if since is None else self._reports.now.at - since
        usual_s = max(round_s, self.model.check_s(stream.rule))
        if stream.source.is_live and waited_s > (stream.rule.deadline or max(least_s, 3 * usual_s)):
            return f"The newest frame has had no answer for {waited_s:.0f} s."
        return None

    def tick(self, paused_s: float) -> None:
        reports, model = self._reports, self.model
        reports.post(*self._sentences.expire(reports.now.at))
        for job in self.scheduler.running:
            job.started_at = min(job.started_at + paused_s, reports.now.at)
            silent_s = reports.now.at - max(job.started_at, model.good_at)
            is_live = job.stream.source.is_live
            if is_live and silent_s > model.hang_s(job.check.rule) and model.status != "hanging":
                message = "The server takes checks and does not answer them."
                self._begin_outage("hanging", message, message)
        waiting = [each for each in self._streams() if each.timeline.entries]
        round_s = self.round_s() if waiting else 0
        for stream in waiting:
            # Outputs that keep the last line must not go on showing an answer that is out of date.
            if stream.level in ("yes", "no") and (
                why := self.overdue(stream, round_s, _LEAST_LINE_DEADLINE_S)
            ):
                reports.unknown(stream, why, self._cameras[stream.camera].present)

    def _streams(self) -> list[RuleStream]:
        return [stream for camera in self._cameras.values() for stream in camera.streams]

    def _put_off(self, job: Job) -> bool:
        """A slow caption gives way to alert checks, but not for ever."""
        stream, rule, now = job.stream, job.check.rule, self._reports.now.at
        if rule.alert or self.scheduler.in_order or 0 < self.model.check_s(rule) < _QUICK_CAPTION_S:
            return False
        since = now if stream.put_off_at is None else stream.put_off_at
        if now - since > _LONGEST_PUT_OFF_S or not self.scheduler.alerts_wait(rule.priority, now):
            return False
        self.scheduler.finish(job)
        stream.put_off_at, job.entry.retry_at = since, now + 0.5
        return True

    def _take(self, job: Job) -> None:
        self.scheduler.finish(job)
        job.stream.is_changed, job.stream.put_off_at = True, None
        match job.outcome:
            case Answered(judgement=unclear) if (
                job.check.rule.alert and unclear.verdict == "unknown"
            ):
                self._fail(job, Failed(job.check, ServerError(unclear.reason)), unclear)
            case Answered() as answered:
                self._answer(job, answered)
            case Failed() as failed:
                self._fail(job, failed)

    def _answer(self, job: Job, answered: Answered) -> None:
        reports, stream, entry = self._reports, job.stream, job.entry
        judgement, timeline = answered.judgement, stream.timeline
        if self.model.outage or self.model.failures > 1:
            self._load.restart(reports.now.at)
        if self.model.answered(job.check.rule, job.took_s, answered.sequences):
            for other in self._streams():
                if other is not stream or job.late:
                    self._look_again(other)
        self._load.count_answer(reports.now.at)
        self._warn_of_an_unused_threshold(job.check.rule, judgement)
        if stream.removed:
            return
        self._last_answered = stream
        if self.keeps_scores and judgement.score is not None:
            reports.post(Scored(entry.id, stream.rule.name, judgement.score))
        transition, doubt = None, None
        if late := job.late or entry.offset_s < timeline.answered_s:
            timeline.answer_late(entry, judgement)
        else:
            transition = timeline.answer_fresh(entry, judgement)
            stream.latest_read_at, doubt = entry.read_at, self._doubt(job)
        stream.follow_trouble(judgement, late=late)
        line = replace(reports.line_about(stream, entry, judgement), late=late)
        reports.publish(stream, replace(line, asked=True, check_s=job.took_s), transition)
        has_raised = reports.catch_up(stream)
        # A frame from before the camera was lost must not have the last word.
        present = self._cameras[stream.camera].present
        if stream.idle and (has_raised or not late):
            reports.unknown(stream, stream.idle.text, present, is_error=stream.idle.is_error)
        elif doubt:
            reports.unknown(stream, doubt, present, is_error=False)
        # A newer frame that is on its way confirms as well as another one would.
        is_newest = stream.rule.alert and stream.unanswered_since() is None
        if is_newest and (again_s := timeline.next_check_s()) is not None:
            reports.post(LookAgain(stream.camera, stream.key, again_s))

    def _doubt(self, job: Job) -> str | None:
        """Why a fresh answer does not hold for the present."""
        stream = job.stream
        if job.entry.offset_s <= stream.break_s:
            stream.timeline.interrupt(stream.break_s)
            return _SINCE_A_BREAK
        if stream.unanswered_since() is None:
            return None
        if why := self.overdue(stream, self.round_s(), _LEAST_LINE_DEADLINE_S):
            stream.timeline.doubt()
        return why

    def _fail(self, job: Job, failed: Failed, unclear: Judgement | None = None) -> None:
        model, stream, entry, now = self.model, job.stream, job.entry, self._reports.now.at
        if self.scheduler.in_order:
            self.scheduler.give_first_turn(stream.camera)
        if failed.fault == "full" and stream.rule.alert is None:
            # The gateway turns captions away first. That says nothing of alerts.
            entry.retry_at = now + (failed.retry_after_s or 1)
            return
        if unclear and not stream.source.is_live:
            self._take_unclear_from_a_file(job, unclear)
            return
        model.failed(failed.retry_after_s)
        if self._is_a_mistake(failed):
            self._reports.post(GiveUp(failed.error))
        is_away, message = failed.fault in ("away", "mistake"), _in_one_line(failed.error)
        if is_away or self.scheduler.in_order:
            self.scheduler.withdraw(lambda _: True)
        if stream.removed:
            return
        is_news = entry.failed_after is None and not model.outage and failed.fault != "full"
        if is_news and not job.late and not stream.idle:
            self._report_failure(job, message, unclear, asked=not is_away)
        if is_away or model.keeps_failing or model.outage:
            status: ModelStatus = "away" if is_away else "failing"
            self._begin_outage(status, message, str(failed.error), told=stream if is_news else None)
        if not is_away and failed.fault != "full":
            self._strike(job, failed, message)

    def _report_failure(
        self, job: Job, message: str, unclear: Judgement | None, *, asked: bool
    ) -> None:
        job.stream.timeline.doubt()
        line = self._reports.line_about(job.stream, job.entry, unclear or Judgement("unknown"))
        line = replace(line, asked=asked, check_s=job.took_s)
        self._reports.publish(
            job.stream, line if unclear else replace(line, answer=None, error=message)
        )

    def _strike(self, job: Job, failed: Failed, message: str) -> None:
        model, stream, entry, now = self.model, job.stream, job.entry, self._reports.now.at
        is_file, is_first = not stream.source.is_live, entry.failed_after is None
        # A file has no other frame by which to tell the server's fault from the frame's.
        if entry.failed_after != model.answers or (is_file and failed.fault == "broken"):
            # A frame that brings the engine down must not do so for long.
            entry.strikes += 2 if failed.fault == "broken" and not is_first else 1
        entry.failed_after = model.answers
        is_hopeless = is_file and now - model.failing_since >= FIRST_CONTACT_S
        if entry.strikes >= _MOST_STRIKES or is_hopeless:
            model.failing_since = now
            if is_file and not model.answers and not self._unattended:
                self._reports.post(GiveUp(failed.error))
            self._give_up(job, message)
        elif not is_file and not is_first:
            entry.retry_at = now + 4 ** (entry.strikes - 1)
            stream.failed_s = max(stream.failed_s, entry.offset_s)
            for each in {stream, self._last_answered or stream}:
                self._look_again(each)

    def _take_unclear_from_a_file(self, job: Job, unclear: Judgement) -> None:
        """It is asked once more, at once, so that the file's checks stay the same."""
        job.entry.strikes += 1
        if job.entry.strikes > 1 and not job.stream.removed:
            self._report_failure(job, unclear.reason, unclear, asked=True)
            self._give_up(job, unclear.reason)

    def _give_up(self, job: Job, why: str) -> None:
        stream, entry, timeline = job.stream, job.entry, job.stream.timeline
        camera, unknown = self._cameras[stream.camera], Judgement("unknown")
        self.given_up += 1
        later = (each for each in timeline.entries if each.offset_s > entry.offset_s)
        ended = next((each.time for each in later if each.is_new_scene), camera.present[0])
        stream.record_gap(entry.time, max(ended, entry.time), why)
        if job.late or entry.offset_s < timeline.answered_s:
            entry.judgement = unknown
        else:
            timeline.answer_fresh(entry, unknown)
            if stream.source.is_live:
                again_s = camera.offset_s + _LOOK_AFTER_GIVING_UP_S
                self._reports.post(LookAgain(stream.camera, stream.key, again_s))
        self._reports.catch_up(stream)

    def _begin_outage(
        self, status: ModelStatus, message: str, warning: str, told: RuleStream | None = None
    ) -> None:
        """No rule has a current answer. `told` has its line already."""
        if not self.model.begin_outage(status, message, warning):
            return
        for stream in self._streams():
            if stream.source.is_live and not stream.idle:
                camera = self._cameras[stream.camera]
                stream.timeline.interrupt(camera.offset_s)
                if stream is not told or (stream.latest and stream.latest.answer):
                    self._reports.unknown(stream, message, camera.present)

    def _look_again(self, stream: RuleStream) -> None:
        if stream.source.is_live and not stream.idle and not stream.removed:
            offset_s = self._cameras[stream.camera].offset_s
            self._reports.post(LookAgain(stream.camera, stream.key, offset_s))

    def _is_a_mistake(self, failed: Failed) -> bool:
        """Somebody at a terminal is better told of a wrong key, URL or model than kept waiting."""
        if self._unattended or self.model.answers:
            return False
        down_s = self._reports.now.at - self.model.failing_since
        is_absent = failed.fault == "away" and failed.retry_after_s is None
        only_files = self.scheduler.in_order
        return failed.fault == "mistake" or (only_files and is_absent and down_s >= FIRST_CONTACT_S)

    def _warn_of_an_unused_threshold(self, rule: Rule, judgement: Judgement) -> None:
        is_affected = rule.alert and not rule.think and rule.threshold != DEFAULT_THRESHOLD
        if judgement.score is None and is_affected and rule.name not in self._without_scores:
            self._without_scores.add(rule.name)
            self._reports.warn(
                f"The server gives no scores, so the threshold of {rule.name} has no effect."
            )


def _in_one_line(error: KitError) -> str:
    return " ".join([error.message, *error.evidence])
