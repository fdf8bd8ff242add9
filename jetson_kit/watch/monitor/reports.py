"""What the monitor has to say in answer to one message: its lines, events and orders."""

import math
from dataclasses import replace
from datetime import datetime

from jetson_kit.events import Note, WarningEvent
from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.clock import Now
from jetson_kit.watch.events import AlertCleared, AlertRaised, CheckResult, Gap, HeldBack
from jetson_kit.watch.monitor.messages import Effect
from jetson_kit.watch.monitor.sentences import Sentences
from jetson_kit.watch.monitor.streams import RuleStream
from jetson_kit.watch.monitor.timeline import Entry, HeldVisit, Transition
from jetson_kit.watch.sampling.frames import Frame


class Reports:
    def __init__(self, now: Now, sentences: Sentences) -> None:
        self.now, self._sentences = now, sentences
        self._effects: list[Effect] = []

    def take(self) -> list[Effect]:
        effects, self._effects = self._effects, []
        return effects

    def post(self, *effects: Effect) -> None:
        self._effects += effects

    def note(self, text: str) -> None:
        self.post(Note(text))

    def warn(self, text: str) -> None:
        self.post(WarningEvent(text))

    def line_about(self, stream: RuleStream, entry: Entry, judgement: Judgement) -> CheckResult:
        """It holds the current state, so that the last line is never a false all-clear."""
        return CheckResult(
            *(stream.source.name, stream.rule, entry.time, entry.offset_s, entry.trigger),
            judgement.answer,
            score=judgement.score,
            reason=judgement.reason,
            alert=stream.level,
            lag_s=max(self.now.at - entry.read_at, 0),
            finish_reason=judgement.finish_reason,
            reasoning=judgement.reasoning,
            header=entry.header,
            unchanged_s=entry.unchanged_s if math.isfinite(entry.unchanged_s) else None,
            is_file=not stream.source.is_live,
            close_up=judgement.close_up,
            decided_by=judgement.decided_by,
        )

    def publish(
        self, stream: RuleStream, line: CheckResult, transition: Transition | None = None
    ) -> None:
        if transition:
            line = replace(line, event=transition.event, id=transition.id)
            line = replace(line, alert_id=transition.alert_id)
        if transition and transition.event == "raised":
            line = replace(line, alert="yes")
            self._raise(stream, line, transition)
        else:
            self.post(AlertCleared(line) if transition else line)
        if not line.late:
            stream.latest = line

    def unknown(
        self, stream: RuleStream, why: str, when: tuple[datetime, float], *, is_error: bool = True
    ) -> None:
        """A line that concerns no frame. A caption gets one only for an error."""
        stream.timeline.doubt()
        line = CheckResult(stream.source.name, stream.rule, *when, alert=stream.level)
        line = replace(line, is_file=not stream.source.is_live)
        if is_error:
            self.publish(stream, replace(line, error=why))
        elif stream.rule.alert:
            self.publish(stream, replace(line, answer="unknown", reason=why))

    def end_alert(self, stream: RuleStream, entry: Entry, why: str) -> None:
        """At a break after which nothing could clear it. Nobody saw the scene change."""
        entry.ends_alerts, entry.judgement = True, Judgement("unknown", reason=why)
        if transition := stream.timeline.end_alert(entry):
            self.publish(stream, self.line_about(stream, entry, entry.judgement), transition)

    def catch_up(self, stream: RuleStream) -> bool:
        """Whether that raised an alert."""
        has_raised = False
        for found in stream.timeline.catch_up():
            stream.is_changed = True
            if isinstance(found, Transition):
                has_raised |= found.event == "raised"
                self.publish(stream, self._late_line(stream, found), found)
            elif isinstance(found, HeldVisit):
                names = stream.source.name, stream.rule.name
                self.post(HeldBack(*names, found.began, found.ended, found.score))
            else:
                self.post(found)
        return has_raised

    def gaps(self, gaps: list[Gap]) -> None:
        self.post(*gaps)
        for source in dict.fromkeys(gap.source for gap in gaps):
            own = [gap for gap in gaps if gap.source == source]
            began, ended = min(gap.began for gap in own), max(gap.ended for gap in own)
            self.warn(
                f"{source}: an alert may be missing between {began.astimezone():%H:%M:%S} and "
                f"{ended.astimezone():%H:%M:%S}. Checks dropped: {sum(g.frames for g in own)}. "
                f"{own[0].message}"
            )

    def _late_line(self, stream: RuleStream, transition: Transition) -> CheckResult:
        entry, offset_s = transition.entry, transition.offset_s
        line = self.line_about(stream, entry, entry.judgement or Judgement("unknown"))
        lag_s = max(line.lag_s - (offset_s - entry.offset_s), 0)
        return replace(
            line, time=entry.time_at(offset_s), offset_s=offset_s, lag_s=lag_s, late=True
        )

    def _raise(self, stream: RuleStream, line: CheckResult, transition: Transition) -> None:
        entry, frames = transition.entry, transition.frames
        frame = frames.frame if frames else Frame(b"", entry.time, entry.offset_s)
        kept = tuple(each.frame for each in transition.around)
        self.post(AlertRaised(line, frame, stream.region, kept))
        if line.id == stream.timeline.alert_id:
            stream.raised = line
        self.post(*self._sentences.ask_for(stream, line, frames, entry.judgement, self.now.at))
