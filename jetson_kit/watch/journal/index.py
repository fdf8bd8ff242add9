"""The journal's format: a file for each frame, and a database that lists them.

A row is written before its file, so a power cut leaves no file that nothing knows of. A row
whose file is missing or short counts as a frame that was lost.
"""

import json
import math
import sqlite3
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from jetson_kit.formats import check_version
from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.events import Gap
from jetson_kit.watch.monitor.timeline import Entry
from jetson_kit.watch.sampling.frames import Frame, HeldFrames, StoredJpeg

FORMAT_VERSION = 1
INDEX_NAME = "index.sqlite3"

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS frames (
    id TEXT NOT NULL UNIQUE, run TEXT NOT NULL, source TEXT NOT NULL, time REAL NOT NULL,
    bytes INTEGER NOT NULL,
    parts TEXT NOT NULL,  -- the size of each JPEG in the file, and how long before the first it is
    expires REAL,  -- null unless `keep` keeps it
    until REAL,  -- the scene stayed as it is until then
    continues INTEGER  -- whether the camera was seen without a break since the kept frame before
);
CREATE INDEX IF NOT EXISTS kept ON frames (source, time) WHERE expires IS NOT NULL;
CREATE INDEX IF NOT EXISTS expiring ON frames (expires);
CREATE TABLE IF NOT EXISTS scores (
    frame TEXT NOT NULL, rule TEXT NOT NULL, score REAL NOT NULL, PRIMARY KEY (frame, rule)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS waiting (
    source TEXT NOT NULL, rule TEXT NOT NULL, meaning TEXT NOT NULL, id TEXT NOT NULL,
    frame TEXT, body TEXT NOT NULL, PRIMARY KEY (source, rule, meaning, id)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_PLAIN_FIELDS = (
    "offset_s",
    "trigger",
    "novelty",
    "raised",
    "cleared",
    "ends_alerts",
    "ends_cooldown",
)


def frame_file(folder: Path, frame_id: str) -> Path:
    return folder / "frames" / frame_id[:2] / f"{frame_id}.jpg"


def open_index(folder: Path, *, writing: bool) -> sqlite3.Connection:
    path = folder.absolute() / INDEX_NAME
    if writing:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    address = f"{path.as_uri()}?mode={'rwc' if writing else 'rw'}"
    database = sqlite3.connect(address, timeout=5, uri=True, check_same_thread=False)
    try:
        if version := database.execute("PRAGMA user_version").fetchone()[0]:
            check_version(version, FORMAT_VERSION, path, alternative="remove its folder")
        if writing:
            # Each commit writes whole pages, so small ones spare an SD card.
            database.executescript("PRAGMA page_size = 1024; PRAGMA journal_mode = WAL;")
            database.executescript("PRAGMA cache_size = -256;" + ("" if version else _SCHEMA))
    except BaseException:
        database.close()
        raise
    return database


def time_of(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc)


def packed(frames: HeldFrames, quality: int) -> tuple[list[bytes], str]:
    """The frame itself comes first, so that its file opens as that picture."""
    *window, frame = frames.frames
    jpegs = [each.jpeg(quality=quality) for each in (frame, *window)]
    before_s = [round(frame.offset_s - each.offset_s, 3) for each in (frame, *window)]
    return jpegs, json.dumps(list(zip(map(len, jpegs), before_s, strict=True)))


def stored_frames(path: Path, parts: str, time: datetime) -> list[Frame]:
    """In the order of `HeldFrames.frames`, with offsets that end at 0."""
    frames, start = [], 0
    for size, before_s in json.loads(parts):
        frames.append(Frame(StoredJpeg(path, start, size), time, -before_s))
        start += size
    return [*frames[1:], frames[0]]


def entry_text(entry: Entry) -> str:
    return json.dumps(
        {
            **{name: getattr(entry, name) for name in _PLAIN_FIELDS},
            "time": entry.time.timestamp(),
            "unchanged_s": entry.unchanged_s if math.isfinite(entry.unchanged_s) else None,
            "places": entry.places,
            "judgement": entry.judgement and asdict(entry.judgement),
        }
    )


def read_entry(id_: str, text: str, frames: HeldFrames | None) -> Entry:
    fields = json.loads(text)
    entry = Entry(id_, time_of(fields["time"]), fields["offset_s"], 0, frames)
    for name in _PLAIN_FIELDS:
        setattr(entry, name, fields[name])
    entry.places = tuple(map(corners, fields["places"]))
    if fields["unchanged_s"] is not None:
        entry.unchanged_s = fields["unchanged_s"]
    if judged := fields["judgement"]:
        place = judged["close_up"]
        entry.judgement = Judgement(**{**judged, "close_up": place and corners(place)})
    return entry


def gap_text(gap: Gap) -> str:
    return json.dumps([gap.began.timestamp(), gap.ended.timestamp(), gap.frames, gap.message])


def read_gap(source: str, rule: str, text: str) -> Gap:
    began, ended, frames, message = json.loads(text)
    return Gap(source, rule, time_of(began), time_of(ended), frames, message)


def corners(numbers: Sequence[Any]) -> tuple[float, float, float, float]:
    left, top, right, bottom = map(float, numbers)
    return left, top, right, bottom
