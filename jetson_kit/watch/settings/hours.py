"""When a rule is active, such as "Mon-Fri 18:00-08:00". Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_GROUPS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun", "weekend": "sat-sun"}
_DAY_MINUTES = 24 * 60
_CLOCK = r"(\d{1,2})(?:[:.](\d\d))? ?([ap]m)?"
_SPAN = re.compile(rf"([a-z ,-]*?) ?(?:{_CLOCK}-{_CLOCK})?")
_HOW = 'write days and local times, such as "Mon-Fri 18:00-08:00", "Sat,Sun" or "22:00-06:00"'


@dataclass(frozen=True)
class WeeklySpan:
    days: frozenset[int]
    """The days on which it starts. Monday is 0."""
    start: int
    """Minutes after midnight."""
    minutes: int

    def includes(self, local: datetime) -> bool:
        now = local.weekday() * _DAY_MINUTES + local.hour * 60 + local.minute
        starts = (day * _DAY_MINUTES + self.start for day in self.days)
        return any((now - start) % (7 * _DAY_MINUTES) < self.minutes for start in starts)


def within_hours(hours: Sequence[str] | None, time: datetime) -> bool:
    return hours is None or any(parse_span(each).includes(time.astimezone()) for each in hours)


def split_hours(typed: str) -> list[str]:
    """At each semicolon, and at a comma after a time. Times alone keep the days before them."""
    spans: list[str] = []
    for group in typed[:2000].split(";"):
        days = ""
        for part in re.split(r"(?:(?<=\d)|(?<=[ap]m)) *,", group, flags=re.IGNORECASE):
            days = re.split(r"\d", part)[0].strip() or days
            spans.append(f"{days} {part.strip()}" if part.strip()[:1].isdigit() else part)
    return [span.strip() for span in spans if span.strip()] or [typed]


@lru_cache(maxsize=1024)
def parse_span(typed: str) -> WeeklySpan:
    text = re.sub(r" ?(?:[-\u2013\u2014]| to ) ?", "-", " ".join(typed.lower().split()))
    if not text or len(text) > 100 or not (match := _SPAN.fullmatch(text)):
        raise ValueError(_HOW)
    days = _days(match[1])
    if match[2] is None:
        return WeeklySpan(days, 0, _DAY_MINUTES)
    start, end = _minutes(*match.group(2, 3, 4)), _minutes(*match.group(5, 6, 7))
    if not (match[4] or match[7]) and 60 <= end < start < 13 * 60 and match[5][0] != "0":
        raise ValueError(f'"{typed}" can be read two ways; write it as 09:00-17:00 or 9am-5pm')
    if start == end:
        raise ValueError(f'"{typed}" starts and ends at once; for whole days, leave out the times')
    return WeeklySpan(days, start, (end - start) % _DAY_MINUTES or _DAY_MINUTES)


def _days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for part in text.replace(",", " ").split() or ["daily"]:
        first, dash, last = _GROUPS.get(part, part).partition("-")
        start, end = _day(first), _day(last if dash else first)
        days |= {(start + step) % 7 for step in range((end - start) % 7 + 1)}
    return frozenset(days)


def _day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 2 and day.startswith(name):
            return number
    raise ValueError(f'"{name}" is not a day; {_HOW}')


def _minutes(hour: str, minute: str | None, half: str | None) -> int:
    hours, minutes = int(hour), int(minute or 0)
    if minutes > 59 or hours * 60 + minutes > _DAY_MINUTES or (half and not 1 <= hours <= 12):
        raise ValueError(f"{hour}:{minute or '00'}{half or ''} is not a time of day")
    return (hours % 12 + 12 * (half == "pm") if half else hours) * 60 + minutes
