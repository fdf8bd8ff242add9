"""The model's health and speed, as checks find them."""

import statistics
from collections import defaultdict, deque
from dataclasses import replace

from jetson_kit.backoff import Backoff
from jetson_kit.watch.events import Outage
from jetson_kit.watch.monitor.reports import Reports
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.state import ModelStatus

MOST_SEQUENCES = 8

# An alert check may have to wait for another client's description, which takes 14 s on a Nano.
_HANG_S, _FIRST_HANG_S, _HANG_FACTOR = 15.0, 45.0, 5
_FAILING_S, _FEWEST_FAILURES = 2.0, 3


class ModelHealth:
    def __init__(self, reports: Reports) -> None:
        self.status: ModelStatus = "starting"
        self.outage: Outage | None = None
        self.answers = 0
        self.failures = 0
        """Since the last answer."""
        self.failing_since = self.retry_at = 0.0
        self.sequences = 1
        """How many checks may run at once."""
        self._reports, self.good_at = reports, reports.now.at
        self._backoff = Backoff(0.25, 5.0, factor=1.5)
        self._seconds: dict[object, deque[float]] = defaultdict(lambda: deque(maxlen=9))
        self._warned_of = ""

    def check_s(self, rule: Rule) -> float:
        """The usual time of this rule's check. It is a median, so a stall does not count."""
        seconds = self._seconds[_kind(rule)]
        return statistics.median_low(seconds) if seconds else 0.0

    def hang_s(self, rule: Rule) -> float:
        """After this long, a check is not just slow."""
        usual_s = self.check_s(rule)
        return max(_HANG_S, _HANG_FACTOR * usual_s) if usual_s else _FIRST_HANG_S

    def answered(self, rule: Rule, seconds: float, sequences: int) -> bool:
        """Whether that ends an outage."""
        if seconds > self.hang_s(rule):
            # A server that has become this slow for good is learned in a few steps.
            seconds = 3 * self.check_s(rule) or _FIRST_HANG_S
        self._seconds[_kind(rule)].append(max(seconds, 1e-3))
        self.answers, self.failures, self.retry_at = self.answers + 1, 0, 0.0
        self.status, self.good_at, self._warned_of = "ok", self._reports.now.at, ""
        self.sequences = min(sequences, MOST_SEQUENCES)
        self._backoff.reset()
        if was_out := self.end_outage():
            self._reports.note("The server answers.")
        return was_out

    def failed(self, pause_s: float | None) -> None:
        """Checks pause, or a server that fails at once would be asked hundreds of times."""
        now = self._reports.now.at
        if not self.failures:
            self.failing_since = now
        self.failures, self.sequences = self.failures + 1, 1
        self.retry_at = now + max(self._backoff.next_pause(), min(pause_s or 0, 5))

    @property
    def keeps_failing(self) -> bool:
        failing_s = self._reports.now.at - self.failing_since
        return self.failures >= _FEWEST_FAILURES and failing_s >= _FAILING_S

    def begin_outage(self, status: ModelStatus, message: str, warning: str) -> bool:
        """Whether it is a new one."""
        reports, is_new = self._reports, self.outage is None
        began = reports.now.time_of(self.good_at)
        self.status = status
        self.outage = replace(self.outage or Outage(None, "server", "", began), message=message)
        if is_new:
            reports.post(self.outage)
        if (cause := warning.partition("\n")[0]) != self._warned_of:
            self._warned_of = cause
            reports.warn(f"{warning}\n  Waiting for the server.")
        return is_new

    def end_outage(self) -> bool:
        outage, self.outage = self.outage, None
        if outage:
            self._reports.post(replace(outage, ended=self._reports.now.utc))
        return outage is not None


def _kind(rule: Rule) -> object:
    """Rules of one kind take about as long."""
    return bool(rule.alert), rule.think, rule.window, rule.zoom, len(rule.clues), rule.max_pixels
