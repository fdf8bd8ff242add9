"""The present, as the monitor is told it."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone


@dataclass(frozen=True)
class Now:
    at: float
    """On a clock that never jumps."""
    utc: datetime
    trusted: bool = True
    """Whether `utc` can be believed. A board with no battery starts with a wrong one."""

    def time_of(self, at: float) -> datetime:
        return self.utc + timedelta(seconds=at - self.at)


def uptime() -> float:
    """Unlike `time.monotonic`, it runs on while the machine sleeps, so sleep is no clock step."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def present(*, trusted: bool) -> Now:
    """A pause between reading the two clocks must not pass for a step."""
    while True:
        now = Now(uptime(), utc_now(), trusted)
        if uptime() - now.at < 0.005:
            return now


def utc_now() -> datetime:
    return datetime.now(timezone.utc)
