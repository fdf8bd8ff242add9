"""Which check runs next. Pure: it has no clock, lock or thread.

Work falls into queues by priority, fresh or late. Each queue with work gets its weight's share
of the checks, so the urgent go first and nothing starves. Within a queue, cameras take turns.
A turn is one frame with every rule that waits for it, so that the engine encodes it once.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

from jetson_kit.client.api import PreparedMedia
from jetson_kit.watch.monitor.streams import RuleStream
from jetson_kit.watch.monitor.timeline import TimelineEntry

Queue = tuple[str, bool]
"""A priority, and whether it is for catching up."""

WEIGHTS: dict[Queue, int] = {
    ("high", False): 48,
    ("normal", False): 12,
    ("low", False): 3,
    ("high", True): 4,
    ("normal", True): 2,
    ("low", True): 1,
}
_PRIORITIES = ("high", "normal", "low")
_ONLY_QUEUE: Queue = ("normal", False)


@dataclass(eq=False)
class SharedMedia:
    """One crop of one frame. Its first check runs alone and fills the engine's cache."""

    prepared: PreparedMedia | None = None
    is_cached: bool = False


@dataclass(eq=False)
class ScheduledCheck:
    stream: RuleStream
    entry: TimelineEntry
    late: bool
    media: SharedMedia = field(default_factory=SharedMedia)


class Scheduler:
    def __init__(self) -> None:
        self.running: list[ScheduledCheck] = []
        """In the order in which they were taken."""
        self.in_order = False
        """Wait for the camera whose turn it is. This gives files the same order on every run."""
        self._cameras: dict[str, Sequence[RuleStream]] = {}
        self._queued: dict[Queue, list[ScheduledCheck]] = {queue: [] for queue in WEIGHTS}
        self._served: dict[tuple[Queue, object], int] = defaultdict(int)
        self._turns = count(1)
        self._now = 0.0
        self._due = {queue: 1 / weight for queue, weight in WEIGHTS.items()}

    def set_cameras(self, cameras: dict[str, Sequence[RuleStream]]) -> None:
        self._cameras = cameras
        for key in [key for key in self._served if not self._is_known(key[1])]:
            del self._served[key]

    def take(self) -> ScheduledCheck | None:
        if self.in_order:
            # An edit may have removed the last live camera while checks were queued.
            self._queued[_ONLY_QUEUE] = self.withdraw(lambda _: True)
            return self._start(_ONLY_QUEUE)
        for queue, weight in WEIGHTS.items():
            # A queue saves up no credit while it is empty.
            if not self._queued[queue] and not any(self._work(queue, c) for c in self._cameras):
                self._due[queue] = self._now + 1 / weight
        for queue in sorted(WEIGHTS, key=self._due.__getitem__):
            if check := self._start(queue):
                self._now = max(self._now, self._due[queue])
                self._due[queue] = self._now + 1 / WEIGHTS[queue]
                return check
        return None

    def finish(self, check: ScheduledCheck) -> None:
        check.media.is_cached = True
        self.running.remove(check)

    def withdraw(self, unwanted: Callable[[ScheduledCheck], bool]) -> list[ScheduledCheck]:
        """Take checks that have not started out of their turns."""
        withdrawn = [each for queued in self._queued.values() for each in queued if unwanted(each)]
        for queued in self._queued.values():
            queued[:] = [each for each in queued if not unwanted(each)]
        return withdrawn

    def give_first_turn(self, camera: str) -> None:
        self._served[_ONLY_QUEUE, camera] = -next(self._turns)

    def taken(self) -> list[ScheduledCheck]:
        return [*self.running, *(each for queued in self._queued.values() for each in queued)]

    def _start(self, queue: Queue) -> ScheduledCheck | None:
        queued = self._queued[queue]
        if not any(map(self._can_start, queued)) and not (self.in_order and queued):
            queued += self._next_turn(queue)
        check = next(filter(self._can_start, queued[:1] if self.in_order else queued), None)
        if check:
            queued.remove(check)
            self.running.append(check)
        return check

    def _can_start(self, check: ScheduledCheck) -> bool:
        return not any(
            other.stream is check.stream
            or (other.media is check.media and not other.media.is_cached)
            for other in self.running
        )

    def _next_turn(self, queue: Queue) -> list[ScheduledCheck]:
        has_turn = {each.stream.source.name for each in self._queued[queue]}
        busy = {each.stream for each in self.running}
        cameras = sorted(self._cameras, key=lambda camera: self._served[queue, camera])
        for camera in cameras[:1] if self.in_order else cameras:
            work = {} if camera in has_turn else self._work(queue, camera)
            if free := [stream for stream in work if stream not in busy]:
                lead = min(free, key=lambda stream: self._served[queue, stream])
                frames = work[lead].frames
                return self._begin(queue, {s: e for s, e in work.items() if e.frames is frames})
        return []

    def _begin(self, queue: Queue, work: dict[RuleStream, TimelineEntry]) -> list[ScheduledCheck]:
        turn, late = next(self._turns), queue[1]
        by_region: dict[object, list[RuleStream]] = defaultdict(list)
        for stream in sorted(work, key=lambda each: _PRIORITIES.index(each.rule.priority)):
            by_region[stream.region].append(stream)
            self._served[queue, stream] = self._served[queue, stream.source.name] = turn
            if not late:
                stream.waiting = None
        checks = []
        for streams in by_region.values():
            media = SharedMedia()
            checks += [ScheduledCheck(stream, work[stream], late, media) for stream in streams]
        return checks

    def _work(self, queue: Queue, camera: str) -> dict[RuleStream, TimelineEntry]:
        priority, late = queue
        started = {each.entry for each in self.running}
        return {
            stream: entry
            for stream in self._cameras[camera]
            if self.in_order or stream.rule.priority == priority
            if (entry := stream.timeline.next_late() if late else stream.waiting)
            if entry not in started
        }

    def _is_known(self, key: object) -> bool:
        return not key.removed if isinstance(key, RuleStream) else key in self._cameras
