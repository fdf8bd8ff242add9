"""The daily summary: when it is due, and what it says."""

import datetime as dt
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jetson_kit.errors import KitError
from jetson_kit.host.files import read_record, write_record
from jetson_kit.watch.history.reader import History
from jetson_kit.watch.history.records import HistoryFilter
from jetson_kit.watch.history.summary import summarize
from jetson_kit.watch.wording import counted

_DAY = dt.timedelta(days=1)
_LONGEST_PERIOD = 31 * _DAY
# Phones and chats cut a message at about 2,000 characters.
_MOST_ROWS = 12


@dataclass(frozen=True)
class Digest:
    title: str
    body: str
    picture: Path | None = None


@dataclass(frozen=True)
class _LastDigest:
    """The keys of its file."""

    until: dt.datetime
    sent: bool
    """False for the moment at which digests were turned on."""


class DigestSchedule:
    """One a day, through restarts. One that was missed goes out at the next start."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last: _LastDigest | None = None
        with suppress(OSError):
            self._last = read_record(path, _LastDigest)

    def due(self, at: dt.time, now: dt.datetime) -> HistoryFilter | None:
        """The period to report now, if any. It starts where the last one ended."""
        if self._last is None or self._last.until > now + _DAY:
            self._keep(_LastDigest(now, sent=False))
            return None
        today = now.astimezone().date()
        moments = (dt.datetime.combine(day, at).astimezone() for day in (today, today - _DAY))
        if next(moment for moment in moments if moment <= now) <= self._last.until:
            return None
        since = self._last.until if self._last.sent else min(self._last.until, now - _DAY)
        return HistoryFilter(max(since, now - _LONGEST_PERIOD), now)

    def mark_sent(self, until: dt.datetime) -> None:
        self._keep(_LastDigest(until, sent=True))

    def _keep(self, last: _LastDigest) -> None:
        self._last = last
        with suppress(OSError):
            write_record(self._path, last)


def write_digest(
    history: History, watcher: str, period: HistoryFilter, storage_error: str | None
) -> Digest:
    """It has the picture of the newest alert."""
    unknown = f"Daily summary of {watcher}: the history cannot be trusted"
    if storage_error:
        return Digest(unknown, f"The watch is running. {storage_error}")
    try:
        summary, newest = summarize(history, period), history.alerts(period, limit=1)
    except KitError as error:
        return Digest(unknown, error.message)
    cameras = sorted(
        zip(summary.coverage, summary.coverage_rows(), strict=True), key=lambda c: c[0].watched_s
    )
    lines = [summary.headline()]
    for rows in (summary.alert_rows(), [row for _, row in cameras]):
        lines += [f"{name}: {text}" for name, text in rows[:_MOST_ROWS]]
        lines += [f"And {len(rows) - _MOST_ROWS} more."] if rows[_MOST_ROWS:] else []
    lines += [] if cameras else ["No camera was watched."]
    title = f"Daily summary of {watcher}: {counted(summary.alerts, 'alert')}"
    return Digest(title, "\n".join(lines), newest[0].picture if newest else None)
