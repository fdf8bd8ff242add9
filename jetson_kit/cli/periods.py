"""Moments and periods, as people type them after --since, --until and --recorded-at."""

import re
from datetime import datetime, time, timedelta, timezone

from jetson_kit.errors import UsageError
from jetson_kit.units import parse_seconds

_DAYS_BACK = {"today": 0, "yesterday": 1}
_TIME_OF_DAY = re.compile(r"(today|yesterday)? ?(?:(\d\d?):(\d\d)(?::(\d\d))?)?")
_FIRST = datetime(1970, 1, 1, tzinfo=timezone.utc)


def period(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    now = datetime.now(timezone.utc)
    start = None if since is None else moment("--since", since, now)
    end = None if until is None else moment("--until", until, now)
    if start and start > (end or now):
        raise UsageError(
            f"--since is later than {'--until' if end else 'now'}.",
            next_step="give the earlier time to --since, as in --since 2d --until 1d",
        )
    return start, end


def moment(flag: str, typed: str, now: datetime) -> datetime:
    """A length of time counts back from now. A time of day is the last one that has passed."""
    text = " ".join(typed.split())
    try:
        if text and (named := _TIME_OF_DAY.fullmatch(text.lower())):
            day = now.astimezone().date() - timedelta(days=_DAYS_BACK.get(named[1], 0))
            hour, minute, second = (int(part or 0) for part in named.groups()[1:])
            local = datetime.combine(day, time(hour, minute, second))
            is_to_come = not named[1] and local.astimezone() > now
            return (local - timedelta(days=is_to_come)).astimezone()
        try:
            back_s = parse_seconds(text)
        except ValueError:
            return max(datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone(), _FIRST)
        return now - timedelta(seconds=min(back_s, now.timestamp()))
    except (ValueError, OverflowError, OSError):
        raise UsageError(
            f"{flag}: {typed!r:.60} is not a length of time or a date.",
            next_step=f'write {flag} 12h, {flag} yesterday or {flag} "2026-03-01 18:00"',
        ) from None


def recorded_at(typed: str | None) -> datetime | None:
    now = datetime.now(timezone.utc)
    time = None if typed is None else moment("--recorded-at", typed, now)
    if time and not _FIRST < time < now + timedelta(days=366):
        raise UsageError(
            f"--recorded-at: {typed!r:.60} is not a time at which a recording can have begun.",
            next_step='write --recorded-at "2026-03-01 18:00:00"',
        )
    return time
