"""The journal's files and rows, for one run. A disk that fails costs frames, and never a check."""

import os
import shutil
import sqlite3
import uuid
import weakref
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from jetson_kit.errors import KitError
from jetson_kit.units import KIB, MIB
from jetson_kit.watch.journal import index
from jetson_kit.watch.sampling.frames import HeldFrames, StoredJpeg

Statement = tuple[str, Sequence[Any]]

COMMIT_BYTES = 16 * KIB
"""What one commit costs the disk, with its share of a checkpoint."""

_RETRY_S = 10.0
_LEAST_FREE = 256 * MIB
_ANOTHER_RUNS_S = 3600.0
_FAULTS = (OSError, sqlite3.Error, KitError)


class Store:
    """Nothing is created before the first frame."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.run = folder, uuid.uuid4().hex
        self.error: str | None = None
        self.written = 0
        """Bytes, since the start."""
        self._database: sqlite3.Connection | None = None
        self._retry_at = 0.0
        self._in_use: weakref.WeakValueDictionary[str, StoredJpeg] = weakref.WeakValueDictionary()

    @property
    def exists(self) -> bool:
        return self._database is not None or os.path.exists(self.folder / index.INDEX_NAME)

    def is_ready(self, now: float) -> bool:
        """A disk that has failed is left alone for a while."""
        return self.error is None or now >= self._retry_at

    def has_room(self) -> bool:
        """Kept frames leave the last of a disk to the history and the system."""
        try:
            disk = shutil.disk_usage(self.folder)
        except OSError:
            return True
        return disk.free > min(_LEAST_FREE, disk.total / 20)

    def rows(self, query: str, *values: Any, now: float) -> list[Any]:
        if not (self.exists and self.is_ready(now)):
            return []
        try:
            return self._open().execute(query, values).fetchall()
        except _FAULTS as error:
            self._fail(error, now)
            return []

    def commit(self, statements: Sequence[Statement], now: float) -> bool:
        if not (statements or self.error):
            return True
        if not self.is_ready(now):
            return False
        # With nothing to write, this finds out whether the disk has recovered.
        statements = statements or [(f"PRAGMA user_version = {index.FORMAT_VERSION}", ())]
        try:
            with self._open() as database:
                for statement, values in statements:
                    database.execute(statement, values)
        except _FAULTS as error:
            self._fail(error, now)
            return False
        # Each row that changes may touch a page of its own, in the log and then in the database.
        self.written += COMMIT_BYTES + 2 * KIB * len(statements)
        self.error = None
        return True

    def listing(
        self, source: str, frames: HeldFrames, time: datetime, parts: str, size: int
    ) -> Statement:
        row = frames.id, self.run, source, time.timestamp(), size, parts
        return "INSERT OR IGNORE INTO frames VALUES (?, ?, ?, ?, ?, ?, NULL, NULL, NULL)", row

    def write(self, frames: HeldFrames, jpegs: Sequence[bytes], parts: str, now: float) -> bool:
        """After its `listing` is committed."""
        path = index.frame_file(self.folder, frames.id)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(jpegs)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            with suppress(OSError):
                path.unlink()
            self._fail(error, now)
            return False
        self.written += sum(map(len, jpegs))
        stored = index.stored_frames(path, parts, frames.frame.time)
        frames.move_to([each.pixels for each in stored if isinstance(each.pixels, StoredJpeg)])
        self._use(frames)
        return True

    def load(self, frame_id: str, now: float) -> HeldFrames | None:
        """None if it never reached the disk whole."""
        query = "SELECT time, bytes, parts FROM frames WHERE id = ?"
        path = index.frame_file(self.folder, frame_id)
        for time, size, parts in self.rows(query, frame_id, now=now):
            with suppress(OSError):
                if path.stat().st_size == size:
                    stored = index.stored_frames(path, parts, index.time_of(time))
                    return self._use(HeldFrames(stored, 0, frame_id))
        return None

    def sweep(self, sources: Collection[str], utc: float, now: float, *, ending: bool) -> None:
        """Delete the frames that are neither kept, nor waiting, nor in use."""
        query = (
            "SELECT id, source, time FROM frames WHERE expires IS NULL "
            "AND id NOT IN (SELECT frame FROM waiting WHERE frame IS NOT NULL)"
        )
        loose = [
            frame_id
            for frame_id, source, time in self.rows(query, now=now)
            if ending or frame_id not in self._in_use
            if source in sources or time < utc - _ANOTHER_RUNS_S
        ]
        for frame_id in loose:
            with suppress(OSError):
                index.frame_file(self.folder, frame_id).unlink()
        deletions = ("DELETE FROM frames WHERE id = ?", "DELETE FROM scores WHERE frame = ?")
        self.commit([(each, [frame_id]) for frame_id in loose for each in deletions], now)

    def close(self) -> None:
        if self._database:
            with suppress(sqlite3.Error):
                self._database.close()
        self._database = None

    def _use(self, frames: HeldFrames) -> HeldFrames:
        assert isinstance(frames.frame.pixels, StoredJpeg)
        self._in_use[frames.id] = frames.frame.pixels
        return frames

    def _open(self) -> sqlite3.Connection:
        self._database = self._database or index.open_index(self.folder, writing=True)
        return self._database

    def _fail(self, error: Exception, now: float) -> None:
        self.close()
        self._retry_at = now + _RETRY_S
        reason = getattr(error, "strerror", None) or getattr(error, "message", None) or error
        self.error = f"The journal cannot be written: {self.folder}: {str(reason).rstrip('.')}."
        if type(error) is sqlite3.DatabaseError:
            aside = self.folder.with_name(f"{self.folder.name}.damaged")
            shutil.rmtree(aside, ignore_errors=True)
            with suppress(OSError):
                self.folder.rename(aside)
                self.error = f"The journal was damaged, and is set aside as {aside}."
