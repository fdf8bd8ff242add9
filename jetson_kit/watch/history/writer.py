"""Writing a watch's history. What a failing disk does not take waits in memory until it does."""

import secrets
import sqlite3
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from jetson_kit.errors import BusyError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host.locks import hold
from jetson_kit.watch.history import database
from jetson_kit.watch.history.running import is_running, running_runs

MOST_UNSAVED = 5_000
"""Changes that wait for the disk. Past this, the rows that have ended become a recorded gap."""

_UNSAVED = "The history could not be written, so alerts and outages of this time are missing."
# An event can be a little older than its run, but much older ones are an earlier run's frames.
_BEFORE_A_RUN_S = 5.0
# Each column of times, with the column that names the run whose clock wrote it.
_TIMES = [
    ("alerts", "time", "run"),
    ("alerts", "cleared", "last_run"),
    *((t, end, "run") for t in ("outages", "watching", "held_back") for end in ("began", "ended")),
]
_NAMED_IN = {
    "source": ("alerts", "outages", "held_back", "checks", "watching"),
    "rule": ("alerts", "outages", "held_back", "checks"),
}

Row = dict[str, Any]
_Statement = tuple[str, Row]


def new_id() -> str:
    return secrets.token_hex(8)


class HistoryWriter:
    """One run of a watch, for one thread. Nothing reaches the file before `flush`.

    Processes may share the file. An `unattended` run is one that is expected to go on.
    """

    def __init__(
        self,
        path: Path,
        watcher: str,
        most_bytes: int,
        emit: Emit,
        clock: Callable[[], float] = time.time,
        *,
        unattended: bool = True,
    ) -> None:
        self.run_id = uuid.uuid4().hex
        self.most_bytes, self.has_camera = most_bytes, False
        self.error: str | None = None
        """Why the file cannot be written now."""
        self._path, self._emit, self._clock = path, emit, clock
        self._run: Row = {"watcher": watcher, "began": clock(), "unattended": unattended}
        self._unsaved: dict[tuple[str, ...], _Statement] = {}
        """In order. A key is a table, a row's id and the columns that change, if not all."""
        self._ended: set[str] = set()
        self._saved_at = clock()
        self._database: sqlite3.Connection | None = None
        self.heartbeat()
        self.flush()

    def add(self, table: str, row: Row, *, is_open: bool = False) -> None:
        """Add a row of this run, or write it anew. Only one that is not open may be given up."""
        self._put(table, {"run": self.run_id, **row})
        if not is_open:
            self._ended.add(row["id"])

    def change(self, table: str, row_id: str, *, ends: bool = False, **columns: Any) -> None:
        settings = ", ".join(f"{column} = :{column}" for column in columns)
        update = f"UPDATE {table} SET {settings} WHERE id = :id"
        self._queue((table, row_id, *columns), update, {"id": row_id, **columns})
        if ends and (table, row_id) in self._unsaved:
            self._ended.add(row_id)

    def rename(self, column: Literal["source", "rule"], names: dict[str, str]) -> None:
        """From each old name to its new one, in every run. Two may change places."""
        cases = " ".join(f"WHEN :old{n} THEN :new{n}" for n in range(len(names)))
        olds = ", ".join(f":old{n}" for n in range(len(names)))
        values = {f"old{n}": old for n, old in enumerate(names)}
        values |= {f"new{n}": new for n, new in enumerate(names.values())}
        for table in _NAMED_IN[column] if names else ():
            update = f"UPDATE {table} SET {column} = CASE {column} {cases} END"
            self._queue((table, new_id()), f"{update} WHERE {column} IN ({olds})", values)

    def correct_times(self, step_s: float) -> None:
        """The clock has just been set, so all that this run has dated is off by the step."""
        values = {"run": self.run_id, "step": step_s, "first": self._run["began"] - _BEFORE_A_RUN_S}
        values["last"] = self._clock() - step_s + _BEFORE_A_RUN_S
        updates = [
            *(
                f"UPDATE {table} SET {column} = {column} + :step "
                f"WHERE {run} = :run AND {column} BETWEEN :first AND :last"
                for table, column, run in _TIMES
            ),
            *(
                f"UPDATE {table} SET hour = hour + :step "
                "WHERE run = :run AND hour BETWEEN :first - 3600 AND :last"
                for table in ("checks", "load")
            ),
        ]
        for update in updates:
            self._queue(("", new_id()), update, values)
        self._run["began"] += step_s
        self._saved_at += step_s
        self.heartbeat()

    def heartbeat(self, *, closed: bool = False) -> None:
        """After a kill or a power cut, the last heartbeat tells when the watch stopped."""
        row = {"id": self.run_id, **self._run, "last_seen": self._clock()}
        self._put("runs", row | {"has_camera": self.has_camera, "closed": closed})

    def take_over(self) -> tuple[list[sqlite3.Row], list[sqlite3.Row]]:
        """End what dead runs left open. Gives the alerts that stay open, and the outages cut short.

        The alerts of a watch that runs now are its own, and are left out.
        """
        for mark in self._path.parent.glob("*.unsaved"):
            if self._is_dead(mark.stem):
                self._record_unsaved_end(mark)
        cut = [row for row in self._open_spans("outages") if self._is_dead(row["run"])]
        spans = [row for row in self._open_spans("watching") if self._is_dead(row["run"])]
        for table, rows in (("outages", cut), ("watching", spans)):
            for row in rows:
                self.change(table, row["id"], ended=max(row["last_seen"] or 0, row["began"]))
        alerts = self._select("SELECT * FROM alerts WHERE is_open ORDER BY time")
        alerts = [row for row in alerts if self._is_dead(row["last_run"])]
        for row in alerts:
            if row["in_file"]:
                self.change("alerts", row["id"], is_open=False)
        self.flush()
        if not self.error:
            return [row for row in alerts if not row["in_file"]], cut
        # What cannot be written cannot be cleared, and would hold back a visitor at every start.
        self.end_unfollowed_alerts()
        return [], cut

    def end_unfollowed_alerts(self) -> None:
        """Those that no running watch follows, so that no clear will come."""
        alive = {"runs": " ".join([self.run_id, *running_runs(self._path.parent)])}
        of_the_dead = "is_open AND NOT instr(:runs, coalesce(last_run, '-'))"
        self._queue(("", new_id()), f"UPDATE alerts SET is_open = 0 WHERE {of_the_dead}", alive)

    def flush(self, *, may_replace: bool = True) -> None:
        if not self._unsaved:
            return
        try:
            self._database = self._database or self._open()
            with self._database:
                for statement, values in self._unsaved.values():
                    stored = {key: database.storable(value) for key, value in values.items()}
                    self._database.execute(statement, stored)
            self._unsaved.clear()
            self._ended.clear()
            self._saved_at = self._clock()
            database.trim(self._database, self.most_bytes)
        except (sqlite3.Error, OSError, BusyError) as error:
            self._disconnect()
            if may_replace and database.is_damage(error) and self._set_aside():
                self.flush(may_replace=False)
            else:
                self._fail(error)
        else:
            if self.error:
                self.error = None
                with suppress(OSError):
                    self._mark.unlink()
                self._emit(Note("The history is being saved again."))

    def close(self) -> None:
        self.heartbeat(closed=True)
        self.flush()
        self._disconnect()

    @property
    def _mark(self) -> Path:
        """An empty file, which a full disk still takes. It says that rows are missing."""
        return self._path.with_name(f"{self.run_id}.unsaved")

    def _put(self, table: str, row: Row) -> None:
        marks = ", ".join(f":{column}" for column in row)
        insert = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})"
        upsert = f"{insert} ON CONFLICT (id) DO UPDATE SET ({', '.join(row)}) = ({marks})"
        self._queue((table, row["id"]), upsert, row)

    def _queue(self, key: tuple[str, ...], statement: str, values: Row) -> None:
        self._unsaved.pop(key, None)
        self._unsaved[key] = statement, values

    def _fail(self, error: Exception) -> None:
        text = f"{self._path}: {getattr(error, 'strerror', None) or error}"
        if not self.error:
            self._emit(WarningEvent(f"The history is not being saved: {text}. Alerts go on."))
        self.error = text
        with suppress(OSError):
            self._mark.touch()
        if len(self._unsaved) > MOST_UNSAVED:
            self._unsaved = {k: v for k, v in self._unsaved.items() if k[1] not in self._ended}
            self._ended.clear()
            gap = {"cause": "unsaved", "message": _UNSAVED, "began": self._saved_at}
            gap |= {"id": f"{self.run_id}-{self._saved_at}", "ended": self._clock()}
            self.add("outages", gap, is_open=True)

    def _record_unsaved_end(self, mark: Path) -> None:
        """That run ended with rows unwritten, so its open alerts may have cleared long ago."""
        run = {"run": mark.stem}
        self._queue(("", new_id()), "UPDATE alerts SET is_open = 0 WHERE last_run = :run", run)
        seen = self._select("SELECT last_seen FROM runs WHERE id = ?", mark.stem)
        with suppress(OSError):
            ended = mark.stat().st_mtime
            began = min(seen[0][0], ended) if seen else ended
            gap = {"cause": "unsaved", "message": _UNSAVED, "began": began, "ended": ended}
            self.add("outages", {"id": f"{mark.stem}-end", **run, **gap})
            self.flush()
            if not self.error:
                mark.unlink()

    def _is_dead(self, run: str | None) -> bool:
        return run != self.run_id and not (run and is_running(self._path.parent, run))

    def _open_spans(self, table: str) -> list[sqlite3.Row]:
        return self._select(
            f"SELECT span.*, last_seen FROM {table} AS span LEFT JOIN runs ON runs.id = run "
            "WHERE ended IS NULL"
        )

    def _select(self, query: str, *values: str) -> list[sqlite3.Row]:
        # The next write meets the same fault, and reports it.
        with suppress(sqlite3.Error):
            if self._database:
                return self._database.execute(query, values).fetchall()
        return []

    def _open(self) -> sqlite3.Connection:
        busy = BusyError("another watch is opening it")
        # SQLite does not wait for another process that is also turning WAL mode on.
        with hold(self._path.with_name("opening.lock"), busy, wait_s=30):
            return database.create(self._path)

    def _set_aside(self) -> bool:
        try:
            aside = database.set_aside(self._path).name
        except OSError:
            return False
        self._emit(WarningEvent(f"{self._path} was damaged and is set aside as {aside}."))
        self.heartbeat()
        return True

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
        self._database = None
