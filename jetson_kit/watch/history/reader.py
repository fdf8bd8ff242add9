"""Questions to the history. They may come from any thread or process, while a watch runs."""

import heapq
import json
import math
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, get_args

from jetson_kit.errors import HostError, UsageError
from jetson_kit.host.home import Home
from jetson_kit.watch.history import database
from jetson_kit.watch.history.coverage import Span, seconds_between, unwatched
from jetson_kit.watch.history.folders import DATABASE_NAME, watcher_folders
from jetson_kit.watch.history.records import (
    AlertCount,
    AlertRecord,
    Bucket,
    Coverage,
    HeldBackRecord,
    HistoryFilter,
    Label,
    Load,
    Names,
    OutageRecord,
    RuleActivity,
    Unwatched,
    utc,
)
from jetson_kit.watch.history.running import is_running

EVERYTHING = HistoryFilter()

_SHORTEST_STOP_S = 2.0
# A watch that lives but has missed two heartbeats is not known to be watching.
_LONGEST_SILENCE_S = 75.0
_PAGE = 500
_OF_CAMERA_AND_RULE = "coalesce(source = :camera, 1) AND coalesce(rule = :rule, 1)"
_ALERTS = f"alerts WHERE time >= :since AND time < :until AND {_OF_CAMERA_AND_RULE}"
_TOUCHES = "span.began < :until AND (ended >= :since OR ended IS NULL)"

_Place = tuple[float, str, int]
"""An alert's place in the order of all alerts: its time, its watcher's folder and its row."""


class History:
    """That of every watcher on this machine, unless one is named. Lists have the oldest first."""

    def __init__(self, home: Home, name: str | None = None) -> None:
        self._home, self._name = home, name

    def watchers(self) -> list[str]:
        return [store.watcher for store in self._stores()]

    def alerts(
        self, among: HistoryFilter = EVERYTHING, *, limit: int = -1, before: str | None = None
    ) -> list[AlertRecord]:
        """Those raised in the period. `limit` keeps the newest of those `before` an alert's id."""
        found = self._find(before) if before else None
        if before and not found:
            return []
        start = found[0] if found else (math.inf, "", 0)
        newest = self._walk(among, start, backwards=True)
        return [*islice(newest, limit if limit >= 0 else None)][::-1]

    def each_alert(self, among: HistoryFilter = EVERYTHING) -> Iterator[AlertRecord]:
        """Like `alerts`, with only a page of them in memory."""
        return self._walk(among, (-math.inf, "", 0), backwards=False)

    def alert(self, alert_id: str) -> AlertRecord | None:
        found = self._find(alert_id)
        return found[1] if found else None

    def set_label(self, alert_id: str, label: Label | None) -> bool:
        """Store whether an alert was right. False if there is no such alert."""
        if label is not None and label not in get_args(Label):
            raise UsageError('A label is "right" or "wrong".')
        for store in self._stores(to_change=True):
            store.select(
                "UPDATE alerts SET label = :label WHERE id = :id", id=alert_id, label=label
            )
        return self.alert(alert_id) is not None

    def count_alerts(self, among: HistoryFilter = EVERYTHING) -> list[AlertCount]:
        query = f"SELECT source, rule, count(*) FROM {_ALERTS} GROUP BY source, rule"
        return [
            AlertCount(s.watcher, *row) for s in self._stores() for row in s.select(query, among)
        ]

    def held_back(self, among: HistoryFilter = EVERYTHING) -> list[HeldBackRecord]:
        query = f"""
            SELECT source, rule, began, ended, score FROM held_back
            WHERE began >= :since AND began < :until AND {_OF_CAMERA_AND_RULE}"""
        visits = [
            HeldBackRecord(store.watcher, source, rule, utc(began), utc(ended), score)
            for store in self._stores()
            for source, rule, began, ended, score in store.select(query, among)
        ]
        return sorted(visits, key=lambda visit: visit.began)

    def outages(self, among: HistoryFilter = EVERYTHING) -> list[OutageRecord]:
        """Those that touch the period. The server's concern every camera."""
        outages = []
        for store in self._stores():
            for row in store.outages(among):
                ended = row["ended"]
                if ended is None and not store.is_running(row["run"]):
                    ended = store.end_of(row)
                about = row["source"], row["rule"], row["cause"], row["message"]
                outages.append(
                    OutageRecord(store.watcher, *about, utc(row["began"]), _utc_if(ended))
                )
        return _touching(among, outages)

    def not_running(self, among: HistoryFilter = EVERYTHING) -> list[OutageRecord]:
        """The times between the runs of a watcher with cameras, and since its last."""
        return _touching(among, [stop for store in self._stores() for stop in store.stops()])

    def coverage(self, among: HistoryFilter) -> list[Coverage]:
        """Of each camera that was, or should have been, watched. The future does not count."""
        since, until = _until_now(among)
        period_s = round(until - since, 3)
        return [
            Coverage(
                watcher,
                source,
                watched_s=max(0, round(period_s - sum(s.ended - s.began for s in spans), 3)),
                period_s=period_s,
                unwatched=tuple(
                    Unwatched(utc(s.began), utc(s.ended), s.cause or "") for s in spans
                ),
            )
            for watcher, source, spans, _ in self._cameras(among)
        ]

    def buckets(self, among: HistoryFilter, edges: Sequence[datetime]) -> list[Bucket]:
        """One between each two of the rising `edges`, which replace the period of `among`."""
        parts = [HistoryFilter(*part, among.camera, among.rule) for part in pairwise(edges)]
        counts = [0] * len(parts)
        for store in self._stores():
            for index, part in enumerate(parts):
                counts[index] += store.select(f"SELECT count(*) FROM {_ALERTS}", part)[0][0]
        whole = HistoryFilter(edges[0], edges[-1], among.camera, among.rule)
        cameras = self._cameras(whole)
        # A camera is not missed before it was added or after it was removed, if others were there.
        lives = [life for *_, life in cameras]
        missed = unwatched(*_until_now(whole), lives, ()) + [
            Span(max(span.began, life.began), min(span.ended, life.ended))
            for *_, spans, life in cameras
            for span in spans
        ]
        seconds = seconds_between([edge.timestamp() for edge in edges], missed)
        return [
            Bucket(*part, count, round(unwatched_s, 3))
            for part, count, unwatched_s in zip(pairwise(edges), counts, seconds, strict=True)
        ]

    def activity(self, among: HistoryFilter = EVERYTHING) -> list[RuleActivity]:
        """Counted over the whole hours that touch the period, up to the last heartbeat."""
        query = f"""
            SELECT source, rule, sum(checks), sum(unknown), min(lowest), max(highest), (
                SELECT threshold FROM checks AS last WHERE hour < :until
                AND last.source = period.source AND last.rule = period.rule
                ORDER BY hour DESC, rowid DESC LIMIT 1)
            FROM checks AS period WHERE hour > :since - 3600 AND hour < :until
            AND {_OF_CAMERA_AND_RULE} GROUP BY source, rule"""
        return [RuleActivity(s.watcher, *r) for s in self._stores() for r in s.select(query, among)]

    def load(self, since: datetime) -> list[Load]:
        """Of each watcher with cameras: its busiest moment, and the board's latest speed."""
        query = """
            SELECT max(needed), (SELECT managed FROM load ORDER BY hour DESC, rowid DESC LIMIT 1)
            FROM load WHERE hour > :since - 3600"""
        return [
            Load(store.watcher, round(needed, 3), round(managed, 3))
            for store in self._stores()
            for needed, managed in store.select(query, HistoryFilter(since))
            if needed is not None
        ]

    def names(self) -> Names:
        query = """
            SELECT source, rule, min(time) FROM alerts GROUP BY source, rule
            UNION ALL SELECT source, rule, NULL FROM checks GROUP BY source, rule
            UNION ALL SELECT source, NULL, min(began) FROM watching GROUP BY source
            UNION ALL SELECT source, NULL, min(began) FROM outages GROUP BY source"""
        rows = [row for store in self._stores() for row in store.select(query)]
        cameras, rules, times = (sorted({row[n] for row in rows} - {None}) for n in range(3))
        return Names(tuple(cameras), tuple(rules), utc(times[0]) if times else None)

    def last_seen(self) -> datetime | None:
        """The latest time at which a watch ran. A clock that shows an earlier one is behind."""
        query = "SELECT coalesce(max(last_seen), 0) FROM runs"
        return _utc_if(max((s.select(query)[0][0] for s in self._stores()), default=None))

    def _cameras(self, among: HistoryFilter) -> list[tuple[str, str, list[Span], Span]]:
        """Each one's watcher, name, unwatched times, and time from its first run to its removal."""
        since, until = _until_now(among)
        expected, tried = [], []
        for store in self._stores():
            watching, outages = store.watching(among), store.outages(among)
            for source, life, is_unattended in store.lives(among):
                if life.began >= until or life.ended <= since:
                    continue
                faults = [
                    Span(row["began"], store.end_of(row), row["cause"])
                    for row in outages
                    if row["source"] == source or (row["source"] is None and row["has_camera"])
                ]
                camera = store.watcher, source, unwatched(since, until, watching[source], faults)
                if is_unattended:
                    expected.append((*camera, life))
                elif spans := watching[source]:
                    # Nobody expects a camera of the command line to go on after its run.
                    expected.append((*camera, Span(life.began, max(s.ended for s in spans))))
                else:
                    tried.append((*camera, life))
        return expected or tried

    def _find(self, alert_id: str) -> tuple[_Place, AlertRecord] | None:
        query = "SELECT rowid, * FROM alerts WHERE id = :id"
        found = [s.placed(row) for s in self._stores() for row in s.select(query, id=alert_id)]
        return found[0] if found else None

    def _walk(
        self, among: HistoryFilter, start: _Place, *, backwards: bool
    ) -> Iterator[AlertRecord]:
        def of_watcher(folder: Path) -> Iterator[tuple[_Place, AlertRecord]]:
            with _open(folder) as store:
                yield from store.walk(among, start, backwards=backwards) if store else ()

        walks = map(of_watcher, watcher_folders(self._home, self._name))
        merged = heapq.merge(*walks, key=lambda placed: placed[0], reverse=backwards)
        return (alert for _, alert in merged)

    def _stores(self, *, to_change: bool = False) -> Iterator["_Store"]:
        for folder in watcher_folders(self._home, self._name):
            with _open(folder, to_change=to_change) as store:
                yield from [store] if store else ()


class _Store:
    """One watcher's open database."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self._folder, self._connection = folder, connection
        self._running: dict[str, bool] = {}
        named = self.select("SELECT watcher FROM runs LIMIT 1")
        self.watcher: str = named[0][0] if named else folder.name

    def select(self, query: str, among: HistoryFilter = EVERYTHING, **more: Any) -> list[Any]:
        since, until = _period(among)
        values = {"since": since, "until": until, "camera": among.camera, "rule": among.rule}
        stored = {key: database.storable(value) for key, value in (values | more).items()}
        with _naming_the_file(self._folder), self._connection:
            return self._connection.execute(query, stored).fetchall()

    def is_running(self, run: str) -> bool:
        if run not in self._running:
            self._running[run] = is_running(self._folder, run)
        return self._running[run]

    def end_of(self, span: sqlite3.Row) -> float:
        """One that is still open lasts as long as its run is known to."""
        if span["ended"] is not None:
            return float(span["ended"])
        more_s = _LONGEST_SILENCE_S if self.is_running(span["run"]) else 0
        return float(max((span["last_seen"] or 0) + more_s, span["began"]))

    def walk(
        self, among: HistoryFilter, start: _Place, *, backwards: bool
    ) -> Iterator[tuple[_Place, AlertRecord]]:
        """Page by page, so that a slow reader does not keep the watch's log from being emptied."""
        beyond, order = ("<", "DESC") if backwards else (">", "ASC")
        query = f"""
            SELECT rowid, * FROM {_ALERTS} AND (+time, rowid) {beyond} (:at, :row)
            ORDER BY time {order}, rowid {order} LIMIT {_PAGE}"""
        at, folder, row = start[0], start[1], float(start[2])
        if folder != self._folder.name:
            row = math.inf if self._folder.name < folder else -math.inf
        since, until = _period(among)
        while True:
            # The index then starts at this page, and not at the period's edge.
            part = {"until": min(until, at + 1)} if backwards else {"since": max(since, at)}
            rows = self.select(query, among, at=at, row=row, **part)
            yield from map(self.placed, rows)
            if len(rows) < _PAGE:
                return
            at, row = rows[-1]["time"], rows[-1]["rowid"]

    def placed(self, row: sqlite3.Row) -> tuple[_Place, AlertRecord]:
        as_stored = ("id", "source", "rule", "question", "offset_s", "score", "threshold", "reason")
        clip = _file(row["clip"])
        return (row["time"], self._folder.name, row["rowid"]), AlertRecord(
            watcher=self.watcher,
            **{key: row[key] for key in as_stored},
            when=row["alerts_on"],
            time=utc(row["time"]),
            late=bool(row["late"]),
            region=json.loads(row["region"]),
            evidence=_file(row["evidence"]),
            picture=_file(row["picture"]),
            clip=clip,
            cleared=_utc_if(row["cleared"]),
            open=bool(row["is_open"]),
            label=row["label"],
            no_clip=None if clip else self._why_no_clip(row),
        )

    def outages(self, among: HistoryFilter) -> list[sqlite3.Row]:
        query = f"""
            SELECT span.*, last_seen, coalesce(has_camera, 1) AS has_camera
            FROM outages AS span LEFT JOIN runs ON runs.id = run
            WHERE {_TOUCHES} AND {_OF_CAMERA_AND_RULE}"""
        return self.select(query, among)

    def watching(self, among: HistoryFilter) -> Mapping[str, list[Span]]:
        query = f"""
            SELECT span.*, last_seen FROM watching AS span LEFT JOIN runs ON runs.id = run
            WHERE {_TOUCHES}"""
        spans = defaultdict(list)
        for row in self.select(query, among):
            spans[row["source"]].append(Span(row["began"], self.end_of(row), row["idle"]))
        return spans

    def lives(self, among: HistoryFilter) -> Iterator[tuple[str, Span, bool]]:
        """Each camera, from its first run to its removal, and whether it ran unattended."""
        cameras = """
            SELECT source, min(began) FROM watching WHERE coalesce(source = :camera, 1)
            GROUP BY source"""
        latest = """
            SELECT ended, coalesce(unattended, 1) FROM watching LEFT JOIN runs ON runs.id = run
            WHERE source = :source ORDER BY watching.began DESC LIMIT 1"""
        went_on = "SELECT coalesce(max(last_seen), 0) FROM runs WHERE unattended AND has_camera"
        for source, began in self.select(cameras, among):
            ended, is_unattended = self.select(latest, source=source)[0]
            is_removed = ended is not None and self.select(went_on)[0][0] > ended + _SHORTEST_STOP_S
            yield source, Span(began, ended if is_removed else math.inf), is_unattended

    def stops(self) -> Iterator[OutageRecord]:
        runs = self.select("SELECT * FROM runs WHERE has_camera ORDER BY began")
        covered_until, was_closed = -math.inf, True
        for run, following in pairwise([*runs, None]):
            assert run is not None
            is_alive = not run["closed"] and self.is_running(run["id"])
            if (end := math.inf if is_alive else run["last_seen"]) > covered_until:
                covered_until, was_closed = end, run["closed"]
            resumed = following["began"] if following else math.inf
            if resumed > covered_until + _SHORTEST_STOP_S:
                cause, message = (
                    ("stopped", "The watch was stopped.")
                    if was_closed
                    else ("killed", "The watch was killed, or the board lost power.")
                )
                times = utc(covered_until), utc(resumed) if following else None
                yield OutageRecord(self.watcher, None, None, cause, message, *times)

    def _why_no_clip(self, row: sqlite3.Row) -> str:
        if row["clip"]:
            return "Its clip has been deleted to make room for newer alerts."
        if row["no_clip"] or not row["run"]:
            return row["no_clip"] or "No clip was saved."
        if self.is_running(row["run"]):
            return "Its clip is still being recorded."
        return "The watch ended before its clip was saved."


@contextmanager
def _open(folder: Path, *, to_change: bool = False) -> Iterator[_Store | None]:
    with _naming_the_file(folder):
        connection = database.open_existing(folder / DATABASE_NAME, to_change=to_change)
    if connection is None:
        yield None
        return
    with closing(connection):
        yield _Store(folder, connection)


@contextmanager
def _naming_the_file(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise HostError(
            f"Cannot use the history in {folder / DATABASE_NAME}: {error}.",
            next_step="move that file away; watch then starts a new history"
            if database.is_damage(error)
            else "run this as the user that runs watch, and check that the disk has space",
        ) from error


def _period(among: HistoryFilter) -> tuple[float, float]:
    return (
        among.since.timestamp() if among.since else -math.inf,
        among.until.timestamp() if among.until else math.inf,
    )


def _until_now(among: HistoryFilter) -> tuple[float, float]:
    since, until = _period(among)
    return max(since, 0), max(since, min(until, time.time()))


def _touching(among: HistoryFilter, outages: list[OutageRecord]) -> list[OutageRecord]:
    return sorted(
        (
            outage
            for outage in outages
            if not (among.since and outage.ended and outage.ended < among.since)
            and not (among.until and outage.began >= among.until)
        ),
        key=lambda outage: outage.began,
    )


def _file(path: str | None) -> Path | None:
    return Path(path) if path and Path(path).is_file() else None


def _utc_if(seconds: float | None) -> datetime | None:
    return None if seconds is None else utc(seconds)
