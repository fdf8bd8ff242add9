"""Which check runs next.

Work falls into queues by priority, fresh or late. Each queue with work gets its weight's share
of the checks, so the urgent go first and nothing starves. Within a queue, cameras take turns.
A turn is one frame with every rule that waits for it, so that the engine encodes it once.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from jetson_kit.watch.checking.views import View
from jetson_kit.watch.monitor.messages import Answered, Check, Failed
from jetson_kit.watch.monitor.streams import RuleStream
from jetson_kit.watch.monitor.timeline import Entry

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
class Job:
    """A check, from when it gets its turn until its outcome is taken."""

    stream: RuleStream
    entry: Entry
    late: bool
    check: Check
    is_first: bool
    """Of its view. It runs alone, and fills the engine's cache for the others."""
    started_at: float = 0.0
    took_s: float = 0.0
    outcome: Answered | Failed | None = None


class Scheduler:
    def __init__(self) -> None:
        self.running: list[Job] = []
        """In the order in which they were taken."""
        self.in_order = False
        """Wait for the camera whose turn it is. This gives files the same order on every run."""
        self._cameras: Mapping[int, Sequence[RuleStream]] = {}
        self._queued: dict[Queue, list[Job]] = {queue: [] for queue in WEIGHTS}
        self._served: dict[tuple[Queue, int | RuleStream], int] = defaultdict(int)
        self._turns = count(1)
        self._now = 0.0
        self._due = {queue: 1 / weight for queue, weight in WEIGHTS.items()}

    def set_cameras(self, cameras: Mapping[int, Sequence[RuleStream]], *, in_order: bool) -> None:
        if in_order != self.in_order:
            self.withdraw(lambda _: True)
        self._cameras, self.in_order = cameras, in_order
        for key in [key for key in self._served if not self._is_known(key[1])]:
            del self._served[key]

    def take(self, now: float) -> Job | None:
        if self.in_order:
            return self._start(_ONLY_QUEUE, now)
        busy = {
            key: streams
            for key, streams in self._cameras.items()
            if any(stream.timeline.entries for stream in streams)
        }
        for queue, weight in WEIGHTS.items():
            # A queue saves up no credit while it is empty.
            if not self._queued[queue] and not any(self._work(queue, key, now) for key in busy):
                self._due[queue] = self._now + 1 / weight
        for queue in sorted(WEIGHTS, key=self._due.__getitem__) if busy else ():
            if job := self._start(queue, now):
                self._now = max(self._now, self._due[queue])
                self._due[queue] = self._now + 1 / WEIGHTS[queue]
                return job
        return None

    def finish(self, job: Job) -> None:
        job.entry.is_taken = False
        self.running.remove(job)

    def withdraw(self, unwanted: Callable[[Job], bool]) -> None:
        """Take checks that have not started out of their turns."""
        for queued in self._queued.values():
            for job in list(filter(unwanted, queued)):
                job.entry.is_taken = False
                queued.remove(job)

    def alerts_wait(self, priority: str, now: float) -> bool:
        """Whether a fresh alert check of at least this priority has not started."""
        queued = {job.stream for jobs in self._queued.values() for job in jobs if not job.late}
        return any(
            stream in queued or stream.fresh(now)
            for streams in self._cameras.values()
            for stream in streams
            if stream.rule.alert
            and _PRIORITIES.index(stream.rule.priority) <= _PRIORITIES.index(priority)
        )

    def give_first_turn(self, camera: int) -> None:
        self._served[_ONLY_QUEUE, camera] = -next(self._turns)

    def _start(self, queue: Queue, now: float) -> Job | None:
        queued = self._queued[queue]
        if not any(map(self._can_start, queued)) and not (self.in_order and queued):
            queued += self._next_turn(queue, now)
        job = next(filter(self._can_start, queued[:1] if self.in_order else queued), None)
        if job:
            queued.remove(job)
            job.started_at = now
            self.running.append(job)
        return job

    def _can_start(self, job: Job) -> bool:
        return not any(
            other.stream is job.stream
            or (other.check.view is job.check.view and other.is_first and not other.outcome)
            for other in self.running
        )

    def _next_turn(self, queue: Queue, now: float) -> list[Job]:
        has_turn = {each.stream.camera for each in self._queued[queue]}
        busy = {each.stream for each in self.running}
        cameras = sorted(self._cameras, key=lambda camera: self._served[queue, camera])
        for camera in cameras[:1] if self.in_order else cameras:
            work = {} if camera in has_turn else self._work(queue, camera, now)
            if free := [stream for stream in work if stream not in busy]:
                lead = min(free, key=lambda stream: self._served[queue, stream])
                frames = work[lead].frames
                return self._begin(queue, {s: e for s, e in work.items() if e.frames is frames})
        return []

    def _begin(self, queue: Queue, work: dict[RuleStream, Entry]) -> list[Job]:
        turn, late = next(self._turns), queue[1]
        by_view: dict[object, list[Job]] = defaultdict(list)
        for stream in sorted(work, key=lambda each: _PRIORITIES.index(each.rule.priority)):
            entry, rule = work[stream], stream.rule
            assert entry.frames
            self._served[queue, stream] = self._served[queue, stream.camera] = turn
            shown = stream.region, rule.max_pixels, stream.places(entry)
            jobs = by_view[shown]
            view = jobs[0].check.view if jobs else View(entry.frames.frames, *shown)
            is_urgent = bool(rule.alert) and not late
            check = Check(stream.source.name, rule, view, entry.frames, is_urgent)
            jobs.append(Job(stream, entry, late, check, is_first=not jobs))
            entry.is_taken = True
        return [job for jobs in by_view.values() for job in jobs]

    def _work(self, queue: Queue, camera: int, now: float) -> dict[RuleStream, Entry]:
        priority, late = queue
        streams = self._cameras[camera]
        if self.in_order:
            # A camera that an edit has just removed may have left late frames to a file.
            return {s: entry for s in streams if (entry := s.fresh(now) or s.late(now))}
        return {
            stream: entry
            for stream in streams
            if stream.rule.priority == priority
            if (entry := stream.late(now) if late else stream.fresh(now))
        }

    def _is_known(self, key: int | RuleStream) -> bool:
        return not key.removed if isinstance(key, RuleStream) else key in self._cameras
