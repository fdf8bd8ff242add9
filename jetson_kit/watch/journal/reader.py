"""Reading the frames that `[journal] keep` has kept, from any thread or process."""

import json
import math
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from jetson_kit.errors import HostError, InputError
from jetson_kit.host.home import Home
from jetson_kit.watch.history.folders import journal_folder
from jetson_kit.watch.journal import index
from jetson_kit.watch.sampling.frames import Frame, Still

_PAGE = 500
_KEPT = "FROM frames WHERE expires IS NOT NULL"


@dataclass(frozen=True)
class KeptFrame:
    id: str
    source: str
    time: datetime
    until: datetime
    """The scene stayed as it is until then."""
    scores: dict[str, float]
    """By the names of the rules that checked this very frame."""
    continues: bool
    """Whether the camera was seen without a break since the frame before."""


@dataclass(frozen=True)
class Usage:
    bytes: int
    frames: int
    oldest: datetime | None


class JournalReader:
    def __init__(self, home: Home, name: str) -> None:
        self.folder = journal_folder(home, name)

    def cameras(self) -> list[str]:
        return [source for (source,) in self._rows(f"SELECT DISTINCT source {_KEPT} ORDER BY 1")]

    def usage(self) -> Usage:
        rows = self._rows(f"SELECT total(bytes), count(*), min(time) {_KEPT}")
        size, frames, oldest = rows[0] if rows else (0, 0, None)
        return Usage(int(size), frames, None if oldest is None else index.time_of(oldest))

    def frames(
        self, camera: str, since: datetime | None = None, until: datetime | None = None
    ) -> Iterator[KeptFrame]:
        """Oldest first, from the one whose scene was there at `since`."""
        start = since.timestamp() if since else -math.inf
        end = until.timestamp() if until else math.inf
        before = (
            f"SELECT time, until {_KEPT} AND source = ? AND time < ? ORDER BY time DESC LIMIT 1"
        )
        for time, lasted in self._rows(before, camera, start):
            start = time if lasted >= start else start
        query = (
            "SELECT id, time, until, continues, "
            "(SELECT json_group_object(rule, score) FROM scores WHERE frame = id) "
            f"{_KEPT} AND source = ? AND time >= ? AND time <= ? ORDER BY time LIMIT {_PAGE}"
        )
        # In pages, since a reader that stays open keeps the writer's log from being emptied.
        while rows := self._rows(query, camera, start, end):
            for id_, time, lasted, continues, scores in rows:
                times = index.time_of(time), index.time_of(lasted)
                yield KeptFrame(id_, camera, *times, json.loads(scores), bool(continues))
            start = math.nextafter(rows[-1][1], math.inf)

    def jpeg(self, frame_id: str) -> bytes | None:
        """None if it has gone."""
        if not re.fullmatch(r"[0-9a-f]{32}", frame_id):
            return None
        for time, parts in self._rows("SELECT time, parts FROM frames WHERE id = ?", frame_id):
            path = index.frame_file(self.folder, frame_id)
            try:
                return index.stored_frames(path, parts, index.time_of(time))[-1].jpeg()
            except InputError:
                break
        return None

    def spans(
        self, camera: str, since: datetime | None = None, until: datetime | None = None
    ) -> list[tuple[datetime, datetime]]:
        """The times in which the camera was seen without a break."""
        spans: list[tuple[datetime, datetime]] = []
        for frame in self.frames(camera, since, until):
            began, ended = _within(frame, since, until)
            spans.append((spans.pop()[0] if spans and frame.continues else began, ended))
        return spans

    def stills(
        self, camera: str, since: datetime | None = None, until: datetime | None = None
    ) -> Iterator[Still | None]:
        """For `replay`. A frame's offset is its POSIX time, and its header its id."""
        for number, kept in enumerate(self.frames(camera, since, until)):
            jpeg, (began, ended) = self.jpeg(kept.id), _within(kept, since, until)
            if number and not (jpeg and kept.continues):
                yield None
            if jpeg:
                yield Still(Frame(jpeg, began, began.timestamp(), kept.id), ended.timestamp())

    def _rows(self, query: str, *values: object) -> list[Any]:
        if not (self.folder / index.INDEX_NAME).exists():
            return []
        try:
            with closing(index.open_index(self.folder, writing=False)) as database:
                is_new = database.execute("PRAGMA user_version").fetchone() == (0,)
                return [] if is_new else database.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise HostError(
                f"Cannot read the journal in {self.folder}: {error}.",
                next_step="run this as the user who runs the watch",
            ) from error


def _within(
    frame: KeptFrame, since: datetime | None, until: datetime | None
) -> tuple[datetime, datetime]:
    return max(frame.time, since or frame.time), min(frame.until, until or frame.until)
