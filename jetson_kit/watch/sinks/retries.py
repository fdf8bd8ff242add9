"""What to send next to one receiver, when to try again, and when to give up. Pure.

Events go in order. A failure does not tell whether the receiver or the event is at fault, so a
later event is tried too. Only when that one is accepted can the first be dropped.
"""

from collections import Counter
from collections.abc import Sequence

from jetson_kit.backoff import Backoff
from jetson_kit.watch.sinks.failures import Failure, Undelivered

MOST_COPIES = 10
"""After this many unconfirmed tries, an event waits until the receiver accepts another."""
_TRIES_BEFORE_PASSING = 3
_TRIES_ONCE_PASSED = 5
_NEW_EVENT_WAITS_S = 10
_FAILED_UPLOADS = 2
_REFUSED_PICTURE_S = 3600
# The first pause and the longest in seconds, and the factor between two.
_PAUSES = {
    Failure.UNREACHABLE: (0.5, 10, 2.0),
    Failure.BUSY: (0.5, 120, 1.5),
    Failure.UNCONFIRMED: (1, 900, 2.5),
    Failure.REJECTED: (0.5, 300, 2.0),
    Failure.REFUSED: (120, 900, 2.0),
    Failure.LIMITED: (120, 900, 2.0),
}


class Retries:
    """Events are known by their numbers, which grow. A round sends all that it can."""

    def __init__(self) -> None:
        self._pauses = {kind: Backoff(*each) for kind, each in _PAUSES.items()}
        self._tries, self._copies = Counter[int](), Counter[int]()
        self._tries_once_passed = Counter[int]()
        self._newest_accepted = 0
        self._failed_in_round: set[int] = set()
        self._failures_in_a_row = 0
        self._may_pass = self._works = False
        self._retry_at = self._new_event_at = 0.0
        self.not_before = 0.0
        """The receiver wants nothing until then, not even a last try."""

    def due_at(self, waiting: Sequence[int]) -> float:
        is_new = bool(waiting) and waiting[-1] not in self._tries
        return min(self._retry_at, self._new_event_at) if is_new else self._retry_at

    def begin_round(self) -> None:
        self._failed_in_round.clear()
        self._failures_in_a_row, self._works = 0, False

    def choose(self, waiting: Sequence[int]) -> int | None:
        """None ends the round."""
        candidates = (
            number
            for number in waiting
            if number not in self._failed_in_round
            and (self._copies[number] < MOST_COPIES or number < self._newest_accepted)
        )
        if not self._failures_in_a_row:
            return next(candidates, None)
        if self._failures_in_a_row == 1 and self._may_pass:
            return min(candidates, key=lambda number: self._tries[number], default=None)
        return None

    def accepted(self, number: int | None = None) -> None:
        """Without a number, it was a check or a new connection."""
        self._pauses[Failure.UNREACHABLE].reset()
        if number is not None:
            self._newest_accepted = max(number, self._newest_accepted)
            self._failures_in_a_row, self._works = 0, True
            self.forget(number)

    def failed(self, number: int, error: Undelivered) -> bool:
        """Whether the event is to be dropped."""
        self._failed_in_round.add(number)
        self._failures_in_a_row += 1
        self._may_pass = False
        self._copies[number] += error.kind is Failure.UNCONFIRMED
        if error.kind in (Failure.UNREACHABLE, Failure.LIMITED) or error.retry_after_s:
            return False
        self._tries[number] += 1
        is_rejected = error.kind is Failure.REJECTED
        if number > self._newest_accepted:
            is_slow = error.kind is Failure.REFUSED
            enough = 1 if is_rejected else 2 if is_slow else _TRIES_BEFORE_PASSING
            self._may_pass = self._tries[number] >= enough
            return False
        self._tries_once_passed[number] += 1
        self._may_pass = True
        if not is_rejected and self._tries_once_passed[number] < _TRIES_ONCE_PASSED:
            return False
        self._failures_in_a_row = 0
        return True

    def forget(self, number: int) -> None:
        for counts in (self._tries, self._copies, self._tries_once_passed):
            del counts[number]

    def end_round(self, error: Undelivered | None, now: float) -> None:
        """`error` is the failure that left something waiting."""
        if self._works or not error:
            self._retry_at = 0.0
            for pauses in self._pauses.values():
                pauses.reset()
        if not error:
            return
        # While other events are accepted, a refusal is about one event only.
        kind = Failure.BUSY if self._works and error.kind is Failure.REFUSED else error.kind
        if error.retry_after_s is not None:
            self.not_before = self._retry_at = now + max(error.retry_after_s, 1)
        elif kind in (Failure.REFUSED, Failure.LIMITED):
            self.not_before = self._retry_at = now + self._pauses[kind].next_pause()
        elif now >= self._retry_at or kind is Failure.UNREACHABLE:
            self._retry_at = now + self._pauses[kind].next_pause()
        self._new_event_at = max(self.not_before, now + _NEW_EVENT_WAITS_S)


class Uploads:
    """Whether a picture is worth sending. The alert matters more, and the link may be metered."""

    def __init__(self) -> None:
        self._failures = 0
        self._refused_size, self._refused_until = 0, 0.0

    def allows(self, size: int, now: float) -> bool:
        was_refused = size >= self._refused_size and now < self._refused_until
        return self._failures < _FAILED_UPLOADS and not was_refused

    def failed(self, error: Undelivered) -> None:
        was_told_to_wait = (error.retry_after_s or 0) >= 60
        self._failures += error.kind is not Failure.UNREACHABLE and not was_told_to_wait

    def accepted(self) -> None:
        self._failures = 0

    def refused(self, size: int, now: float) -> None:
        """The same event was then accepted without its picture."""
        self._refused_size, self._refused_until = size, now + _REFUSED_PICTURE_S
