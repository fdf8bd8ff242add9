"""How many checks a second the rules need, and how many the server manages. Pure."""

from collections import deque

_PERIOD_S = 20.0
_FIRST_VERDICT_S = 8.0
_FEWEST_OVERTAKEN = 3


class LoadMeter:
    def __init__(self, now: float) -> None:
        self.restart(now)

    def restart(self, now: float) -> None:
        """Forget the counts, as after an outage, when they say nothing about the speed."""
        self._since = now
        self._selected, self._overtaken, self._answered = (deque[float]() for _ in range(3))

    def count_selected(self, now: float, *, overtaking: bool) -> None:
        self._count(self._selected, now)
        if overtaking:
            self._count(self._overtaken, now)

    def count_answer(self, now: float) -> None:
        self._count(self._answered, now)

    def needed_per_s(self, now: float) -> float:
        return self._rate(self._selected, now)

    def checks_per_s(self, now: float) -> float:
        return self._rate(self._answered, now)

    def is_overloaded(self, now: float) -> bool:
        return (
            now - self._since >= _FIRST_VERDICT_S
            and _recent(self._overtaken, now) >= _FEWEST_OVERTAKEN
            and 0 < 1.1 * self.checks_per_s(now) < self.needed_per_s(now)
        )

    def _rate(self, times: deque[float], now: float) -> float:
        return _recent(times, now) / min(max(now - self._since, 1), _PERIOD_S)

    @staticmethod
    def _count(times: deque[float], now: float) -> None:
        times.append(now)
        _recent(times, now)


def _recent(times: deque[float], now: float) -> int:
    while times and times[0] <= now - _PERIOD_S:
        times.popleft()
    return len(times)
