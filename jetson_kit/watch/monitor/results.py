"""The model's side of the engine: answers, failures and outages, and the lines that they cause."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.events import AlertCleared, AlertRaised, Outage
from jetson_kit.watch.monitor.coordinator import Coordinator, utc_now
from jetson_kit.watch.monitor.reports import DraftLine, answer_line, unknown_line
from jetson_kit.watch.monitor.scheduler import ScheduledCheck
from jetson_kit.watch.monitor.streams import RuleStream
from jetson_kit.watch.sampling.frames import Frame

_RETRY_FAILED_S = 5.0
_SINCE_A_BREAK = "No frame has had an answer since the picture came back."


class ResultRecorder:
    """Callers hold the coordinator's lock. A check ends in `publish` or in `put_back`."""

    def __init__(self, shared: Coordinator) -> None:
        self._shared = shared
        self._outage: Outage | None = None

    def record(self, check: ScheduledCheck, judgement: Judgement) -> list[DraftLine]:
        stream, entry = check.stream, check.entry
        if stream.removed:
            return []
        transition = None
        if check.late or stream.rule.alert is None:
            stream.timeline.note_answer(entry, judgement)
        else:
            transition = stream.timeline.answer_fresh(entry, judgement)
        line = answer_line(stream, entry, transition, late=check.late)
        return [replace(line, check=replace(line.check, asked=True)), *self._catch_up(check)]

    def record_failure(self, check: ScheduledCheck, error: str) -> list[DraftLine]:
        stream = check.stream
        if check.late and not stream.removed:
            self._shared.gaps.drop(stream, [check.entry], error)
            return self._catch_up(check)
        if stream.removed:
            return []
        stream.check_again(self._shared.offset_s(stream) + _RETRY_FAILED_S)
        if stream.source.is_live and stream.rule.alert:
            first, others = self._postpone(check), []
        else:
            first, *others = self.record(check, Judgement("unknown"))
        failed = replace(first.check, answer=None, error=error, asked=True)
        return [replace(first, check=failed), *others]

    def publish(
        self, check: ScheduledCheck, lines: Sequence[tuple[DraftLine, Frame | None]]
    ) -> None:
        """Each line comes with its alert's frame, if it raises one."""
        shared, stream = self._shared, check.stream
        for draft, frame in lines:
            # A late line holds the current state, so that the last line is never a false all-clear.
            level = "yes" if draft.check.event == "raised" else stream.timeline.current.level
            waited_s = shared.clock() - draft.entry.read_at
            lag_s = max(waited_s - (draft.check.offset_s - draft.entry.offset_s), 0)
            line = replace(draft.check, alert=level if stream.rule.alert else None, lag_s=lag_s)
            if not line.late:
                stream.latest, stream.latest_read_at = line, draft.entry.read_at
            if line.event == "raised":
                shared.reporter.post(AlertRaised(line, frame or draft.entry.stamp, stream.region))
            else:
                shared.reporter.post(AlertCleared(line) if line.event else line)
        # A frame from before the camera was lost must not have the last word.
        if stream.idle and lines and (not check.late or lines[-1][0].check.event == "raised"):
            shared.post_unknown(stream, stream.idle.text, is_error=stream.idle.is_error)
        elif lines and not check.late and check.entry.offset_s < stream.break_s:
            now = utc_now(), shared.offset_s(stream)
            if stream.rule.alert:
                shared.post(stream, unknown_line(stream, _SINCE_A_BREAK, *now, is_error=False))
        self._finish(check)

    def put_back(self, check: ScheduledCheck, error: str) -> None:
        """The server is away. The frames wait for it, and no rule has a current answer."""
        shared = self._shared
        for each in [check, *shared.scheduler.withdraw(lambda _: True)]:
            if not each.late and not each.stream.removed:
                shared.keep(each.stream, each.stream.put_back(each.entry))
        if shared.scheduler.in_order:
            shared.scheduler.give_first_turn(check.stream.source.name)
        if self._outage is None:
            self._outage = Outage(None, "server", error, utc_now())
            shared.reporter.post(self._outage)
            self._report_outage(check, error)
        shared.server_error, shared.sequences = error, 1
        self._finish(check)

    def end_outage(self) -> bool:
        outage, self._outage, self._shared.server_error = self._outage, None, None
        if outage:
            self._shared.reporter.post(replace(outage, ended=utc_now()))
            self._shared.load.restart(self._shared.clock())
        return outage is not None

    def retire(self, stream: RuleStream) -> None:
        """Its rule or camera is gone, so nothing could clear its alert later."""
        shared = self._shared
        stream.removed = True
        shared.scheduler.withdraw(lambda each: each.stream is stream)
        if any(each.stream is stream for each in shared.scheduler.running):
            return
        if alert_id := stream.timeline.alert_id:
            why = "The rule or its camera was changed or removed."
            line = unknown_line(stream, why, utc_now(), shared.offset_s(stream), is_error=False)
            line = replace(line, event="cleared", id=uuid.uuid4().hex, alert_id=alert_id)
            shared.reporter.post(AlertCleared(line))
        overtaken = stream.timeline.unanswered()[:-1]
        shared.gaps.drop(stream, overtaken, "The rule or its camera was changed or removed.")

    def _postpone(self, check: ScheduledCheck) -> DraftLine:
        """A camera's new scene is tried once more, when a later frame has had an answer."""
        stream, entry = check.stream, check.entry
        stream.timeline.interrupt(entry.offset_s)
        if entry.trigger in ("confirm", "heartbeat"):
            stream.timeline.drop(entry)
        else:
            self._shared.keep(stream, stream.keep_for_later(entry))
        return answer_line(stream, entry, None, late=False)

    def _catch_up(self, check: ScheduledCheck) -> list[DraftLine]:
        stream, timeline = check.stream, check.stream.timeline
        missed = timeline.catch_up()
        if check.entry in timeline.entries:
            self._shared.keep(stream, [check.entry])
        # A newer frame that is on its way confirms as well as another one would.
        is_newest = stream.rule.alert and stream.unanswered_since() is None
        if is_newest and (again_s := timeline.next_check_s()) is not None:
            stream.check_again(again_s)
        return [answer_line(stream, each.entry, each, late=True) for each in missed]

    def _report_outage(self, check: ScheduledCheck, error: str) -> None:
        shared, stream, stamp = self._shared, check.stream, check.entry.stamp
        if names_a_frame := not check.late and not stream.removed:
            stream.timeline.interrupt(stamp.offset_s)
            line = unknown_line(stream, error, stamp.time, stamp.offset_s)
            shared.post(stream, replace(line, trigger=check.entry.trigger))
        for other in shared.streams():
            if other.source.is_live and not other.idle and not (other is stream and names_a_frame):
                shared.post_unknown(other, error)
                if other.waiting is None:
                    other.check_again(shared.offset_s(other))

    def _finish(self, check: ScheduledCheck) -> None:
        self._shared.scheduler.finish(check)
        if check.stream.removed:
            self.retire(check.stream)
        self._shared.lock.notify_all()
