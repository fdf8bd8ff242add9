"""The SQLite file of one watcher: its format, and its size cap."""

import os
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

from jetson_kit.formats import check_version

FORMAT_VERSION = 2

_BUSY_S = 5.0
_LONGEST_TEXT = 20_000
# A new file takes every step, so that it equals an upgraded one. Times are seconds since 1970.
_STEPS = (
    """
    CREATE TABLE runs (
        id TEXT PRIMARY KEY, watcher TEXT NOT NULL, began REAL NOT NULL, last_seen REAL NOT NULL,
        has_camera INTEGER NOT NULL DEFAULT 0, closed INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE alerts (
        id TEXT PRIMARY KEY, source TEXT NOT NULL, rule TEXT NOT NULL, question TEXT NOT NULL,
        alerts_on TEXT NOT NULL, time REAL NOT NULL, offset_s REAL NOT NULL, score REAL,
        threshold REAL NOT NULL, reason TEXT NOT NULL, late INTEGER NOT NULL, region TEXT NOT NULL,
        evidence TEXT, picture TEXT, clip TEXT, cleared REAL, is_open INTEGER NOT NULL DEFAULT 1,
        label TEXT
    );
    CREATE INDEX alerts_by_time ON alerts (time);
    CREATE TABLE outages (
        id TEXT PRIMARY KEY, run TEXT NOT NULL, source TEXT, rule TEXT, cause TEXT NOT NULL,
        message TEXT NOT NULL, began REAL NOT NULL, ended REAL
    );
    CREATE TABLE activity (
        hour REAL NOT NULL, source TEXT NOT NULL, rule TEXT NOT NULL, checks INTEGER NOT NULL,
        unknown INTEGER NOT NULL, lowest REAL, highest REAL, threshold REAL NOT NULL,
        PRIMARY KEY (hour, source, rule)
    ) WITHOUT ROWID
    """,
    # `run` raised an alert, and `last_run` followed it last. `idle` is why a camera was not being
    # checked. Version 1 shows that a camera was watched only by its hours with checks.
    """
    ALTER TABLE runs ADD unattended INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE alerts ADD run TEXT;
    ALTER TABLE alerts ADD last_run TEXT;
    ALTER TABLE alerts ADD in_file INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE alerts ADD no_clip TEXT;
    CREATE INDEX open_alerts ON alerts (time) WHERE is_open;
    CREATE INDEX outages_by_end ON outages (ended);
    CREATE TABLE held_back (
        id TEXT PRIMARY KEY, run TEXT NOT NULL, source TEXT NOT NULL, rule TEXT NOT NULL,
        began REAL NOT NULL, ended REAL NOT NULL, score REAL
    );
    CREATE INDEX held_back_by_time ON held_back (began);
    CREATE TABLE watching (
        id TEXT PRIMARY KEY, run TEXT NOT NULL, source TEXT NOT NULL, idle TEXT,
        began REAL NOT NULL, ended REAL
    );
    CREATE INDEX watching_by_end ON watching (ended);
    CREATE INDEX watching_by_camera ON watching (source, began);
    INSERT INTO watching
        SELECT hex(randomblob(8)), runs.id, source, NULL,
            max(began, hour), min(last_seen, hour + 3600)
        FROM runs JOIN activity ON hour > began - 3600 AND hour < last_seen
        WHERE has_camera GROUP BY runs.id, source, hour;
    CREATE TABLE checks (
        id TEXT PRIMARY KEY, run TEXT, hour REAL NOT NULL, source TEXT NOT NULL,
        rule TEXT NOT NULL, checks INTEGER NOT NULL, unknown INTEGER NOT NULL,
        lowest REAL, highest REAL, threshold REAL NOT NULL
    );
    CREATE INDEX checks_by_hour ON checks (hour);
    INSERT INTO checks SELECT hex(randomblob(8)), NULL, * FROM activity;
    DROP TABLE activity;
    CREATE TABLE load (
        id TEXT PRIMARY KEY, run TEXT NOT NULL, hour REAL NOT NULL,
        needed REAL NOT NULL, managed REAL NOT NULL
    );
    CREATE INDEX load_by_hour ON load (hour)
    """,
)
_ENDED_WITH_ITS_RUN = "coalesce(ended, CASE WHEN run NOT IN (SELECT id FROM runs) THEN began END)"
# For each table: when a row ended, or NULL if it must stay. The newest run names the watcher.
_ENDED = {
    "alerts": "CASE WHEN NOT is_open THEN coalesce(cleared, time) END",
    "outages": _ENDED_WITH_ITS_RUN,
    "watching": _ENDED_WITH_ITS_RUN,
    "held_back": "ended",
    "checks": "hour + 3600",
    "load": "hour + 3600",
    "runs": "CASE WHEN last_seen < (SELECT max(last_seen) - 120 FROM runs) THEN last_seen END",
}
_ALL_ENDED = " UNION ALL ".join(f"SELECT {end} AS at FROM {table}" for table, end in _ENDED.items())


def create(path: Path) -> sqlite3.Connection:
    """Open it for a watch, making or upgrading it if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # SQLite gives its other files the same mode. Closing any descriptor would drop the
    # locks of this process, so an existing file is not opened.
    if not path.exists():
        os.close(os.open(path, os.O_CREAT, 0o640))
    database = _connect(path, "mode=rw")
    try:
        database.execute("PRAGMA auto_vacuum = INCREMENTAL")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA wal_autocheckpoint = 64")
        database.execute("PRAGMA journal_size_limit = 0")
        _upgrade(database)
    except BaseException:
        database.close()
        raise
    return database


def open_existing(path: Path, *, to_change: bool = False) -> sqlite3.Connection | None:
    """None if no watch has written it yet.

    An older format is read through an upgraded copy, since an older watch may be writing it.
    """
    if not path.is_file():
        return None
    try:
        database = _connect(path, "mode=rw")
    except sqlite3.OperationalError:
        # With no log beside it, nobody has it open. A read-only folder cannot get that log.
        if to_change or os.path.exists(f"{path}-wal"):
            raise
        database = _connect(path, "immutable=1")
    version = _pragma(database, "user_version")
    if version == FORMAT_VERSION or (version and to_change):
        return database
    with closing(database):
        if not version:
            return None
        copy = sqlite3.connect("")
        copy.row_factory = sqlite3.Row
        database.backup(copy)
    _upgrade(copy)
    return copy


def storable(value: Any) -> Any:
    """A file name or a model's reply may hold half of a surrogate pair, which SQLite refuses."""
    if isinstance(value, str | Path):
        return str(value)[:_LONGEST_TEXT].encode(errors="replace").decode()
    return value.timestamp() if isinstance(value, datetime) else value


def is_damage(error: Exception) -> bool:
    """A busy file or a full disk raises a subclass."""
    return type(error) is sqlite3.DatabaseError


def set_aside(path: Path) -> Path:
    aside = path.with_name(f"{path.name}.damaged")
    for ending in ("-wal", "-shm", ""):
        if os.path.exists(f"{path}{ending}"):
            os.replace(f"{path}{ending}", f"{aside}{ending}")
    return aside


def trim(database: sqlite3.Connection, most_bytes: int) -> None:
    """Delete the oldest tenth of what has ended, until the file fits. Open alerts stay."""
    while _pragma(database, "page_count") * _pragma(database, "page_size") > most_bytes:
        (count,) = database.execute(f"SELECT count(at) FROM ({_ALL_ENDED})").fetchone()
        if not count:
            return
        oldest = f"SELECT at FROM ({_ALL_ENDED}) WHERE at NOT NULL ORDER BY at LIMIT 1 OFFSET ?"
        (cutoff,) = database.execute(oldest, [count // 10]).fetchone()
        with database:
            for table, end in _ENDED.items():
                database.execute(f"DELETE FROM {table} WHERE {end} <= ?", [cutoff])
        database.executescript("PRAGMA incremental_vacuum")


def _upgrade(database: sqlite3.Connection) -> None:
    """All steps or none, also across a power cut."""
    if steps := _STEPS[_pragma(database, "user_version") :]:
        version = f"PRAGMA user_version = {FORMAT_VERSION}"
        database.executescript(";".join(["BEGIN IMMEDIATE", *steps, version, "COMMIT"]))


def _connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{options}"
    database = sqlite3.connect(uri, timeout=_BUSY_S, check_same_thread=False, uri=True)
    try:
        database.row_factory = sqlite3.Row
        if version := _pragma(database, "user_version"):
            check_version(version, FORMAT_VERSION, path, alternative="move that file away")
        # An alert must survive a power cut, and the page cache must stay small.
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA cache_size = -256")
    except BaseException:
        database.close()
        raise
    return database


def _pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])
