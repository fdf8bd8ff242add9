"""One rule on one camera: which frames it selects, and which of them wait for the model."""

import math
from dataclasses import dataclass

from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.events import CheckResult
from jetson_kit.watch.journal.backlog import HeldFrames
from jetson_kit.watch.monitor.timeline import Timeline, TimelineEntry
from jetson_kit.watch.sampling.change import Cells, watched_cells
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.sampling.picker import ChangePicker, IntervalPicker, SelectedFrame
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.hours import within_hours
from jetson_kit.watch.settings.sources import WatchedSource

MOST_LATE_CAPTIONS = 3

Selection = SelectedFrame[HeldFrames]

_CLOSEST_LATE_FRAMES_S = 0.9


@dataclass(frozen=True)
class IdleReason:
    text: str
    is_error: bool = False


class RuleStream:
    def __init__(self, source: WatchedSource, rule: Rule) -> None:
        self.timeline = Timeline(rule)
        self.waiting: TimelineEntry | None = None
        """The newest selected frame, until the scheduler takes it."""
        self.latest: CheckResult | None = None
        """The last line that was not late."""
        self.latest_read_at: float | None = None
        self.idle: IdleReason | None = None
        """Why the rule is not being checked, such as its `hours`."""
        self.removed = False
        self.break_s = -math.inf
        """When the camera last stopped showing anything."""
        self._kept_s = -math.inf
        self.configure(source, rule)

    def configure(self, source: WatchedSource, rule: Rule) -> None:
        """The next frame is checked, so that new settings show at once."""
        self.source, self.rule = source, rule
        self.timeline.rule = rule
        self.region = rule.region or source.settings.region
        self._picker = self._new_picker()

    @property
    def unchanged_s(self) -> float:
        return self._picker.unchanged_s

    @property
    def candidate(self) -> HeldFrames | None:
        return self._picker.candidate

    def is_in_hours(self, frame: Frame) -> bool:
        """An open alert is followed until it clears."""
        return self.timeline.current.is_open or within_hours(self.rule.hours, frame.time)

    def wants(self, offset_s: float) -> bool:
        """Whether a fixed interval asks for this frame, even between two samples."""
        picker = self._picker
        return isinstance(picker, IntervalPicker) and picker.is_due(offset_s) and not self.idle

    def see(self, frames: HeldFrames, cells: Cells) -> Selection | None:
        return self._picker.see(frames, frames.stamp.offset_s, cells)

    def restart(self) -> Selection | None:
        """The frames have ended, and later ones are a new scene. Gives a change under way."""
        picker, self._picker = self._picker, self._new_picker()
        return picker.finish()

    def check_again(self, offset_s: float) -> None:
        self._picker.check_again(offset_s)

    def offer(self, selection: Selection) -> list[TimelineEntry]:
        """Gives the frames that this one has overtaken, and that are kept for catching up."""
        frames = selection.frame
        entry = TimelineEntry(
            frames.stamp,
            frames.read_at,
            frames,
            selection.trigger,
            selection.novelty,
            selection.unchanged_s,
        )
        self.timeline.entries.append(entry)
        overtaken, self.waiting = self.waiting, entry
        return self.keep_for_later(overtaken) if overtaken else []

    def put_back(self, entry: TimelineEntry) -> list[TimelineEntry]:
        """For a fresh frame that the server never saw."""
        if self.waiting is None:
            self.waiting = entry
            return []
        older, self.waiting = sorted([entry, self.waiting], key=lambda each: each.offset_s)
        return self.keep_for_later(older)

    def mark_break(self, stamp: Frame, read_at: float, unchanged_s: float) -> None:
        """The camera shows nothing from here on, so no answer before holds for what comes after."""
        entry = TimelineEntry(stamp, read_at, None, None, 0, unchanged_s, Judgement("unknown"))
        self.timeline.entries.append(entry)
        self.break_s = stamp.offset_s

    def unanswered_since(self) -> float | None:
        """When the oldest frame was read that is newer than the current answer."""
        oldest = None
        for entry in reversed(self.timeline.entries):
            if entry.offset_s <= self.timeline.answered_s:
                break
            oldest = oldest if entry.judgement else entry.read_at
        return oldest

    def keep_for_later(self, entry: TimelineEntry) -> list[TimelineEntry]:
        if self.rule.alert is None:
            # A caption is worth catching up on only where something came into a calm place.
            worth_it = len(self.timeline.unanswered()) <= MOST_LATE_CAPTIONS + 1 and entry.novelty
        else:
            close = abs(entry.offset_s - self._kept_s) < _CLOSEST_LATE_FRAMES_S
            worth_it = not (close and entry.trigger == "interval")
        if not worth_it:
            self.timeline.drop(entry)
            return []
        self._kept_s = entry.offset_s
        return [entry]

    def _new_picker(self) -> IntervalPicker[HeldFrames] | ChangePicker[HeldFrames]:
        camera = self.source.settings
        if camera.every:
            return IntervalPicker(camera.every)
        watched = watched_cells(self.region, camera.ignore)
        return ChangePicker(watched, camera.heartbeat, camera.sensitivity, self.rule.window)
