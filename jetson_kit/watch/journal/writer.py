"""Writing the journal: the frames that wait and those that are kept, within their bounds."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from jetson_kit.events import Emit, WarningEvent
from jetson_kit.units import GIB, MIB
from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.clock import Now
from jetson_kit.watch.events import ClockStepped, Gap, RulesApplied
from jetson_kit.watch.journal import index
from jetson_kit.watch.journal.keeping import Keeper
from jetson_kit.watch.journal.store import Statement, Store
from jetson_kit.watch.monitor.backlogs import FULL
from jetson_kit.watch.monitor.messages import Backlog, JournalNews, JournalState
from jetson_kit.watch.monitor.timeline import Entry, worths
from jetson_kit.watch.sampling.frames import HeldFrames, StoredJpeg
from jetson_kit.watch.settings import WatchSettings

WRITES_A_DAY = 2 * GIB
"""The most that reaches the disk in any day, unless `[journal]` asks to keep more than that."""
MOST_IN_MEMORY = 8 * MIB
"""For waiting frames that the disk does not take."""

_DAY_S = 86400.0
_BURST = 1 / 8
_WAITING_QUALITY, _KEPT_QUALITY = 90, 80
_SWEEP_EVERY_S = 5.0
_NEEDED = float("inf")
"""The worth of a frame that may not be dropped."""
_GAP, _PLACE = "gap", "place"
_LOST = "The watch stopped before this frame was on disk."
_DISK_FULL = "The journal keeps no new frames, because its disk is nearly full."
_WORN = "The journal has written as much as it may in a day."
_WORN_ADVICE = (
    "It leaves frames out to spare the disk.\n"
    "  Next: put steady motion under the camera's ignore, or use its sub-stream"
)

_Key = tuple[str, str, str]
"""A camera's name, a rule's, and the rule's meaning as text."""


class Journal:
    """It `hear`s at no cost, and does its work in `write`. One thread at a time may use it."""

    def __init__(self, folder: Path, emit: Emit) -> None:
        self._store = Store(folder)
        self._keeper = Keeper(self._store, emit)
        self._settings = WatchSettings()
        self._sources: set[str] = set()
        self._backlogs: dict[_Key, Backlog] = {}
        self._changed: set[_Key] = set()
        self._saved: dict[_Key, dict[str, tuple[str | None, str]]] = defaultdict(dict)
        self._statements: list[Statement] = []
        self._allowance: float | None = None
        self._counted, self._counted_at, self._swept_at = 0, 0.0, float("-inf")
        self._told: str | None = None
        self._emit, self._warned_at = emit, float("-inf")

    @property
    def written(self) -> int:
        return self._store.written

    def left_behind(
        self, sources: Collection[str], now: Now, rules: Collection[str] | None = None
    ) -> list[Backlog]:
        """What earlier runs saved for these cameras, and for these rules or all."""
        rows = self._store.rows("SELECT * FROM waiting", now=now.at)
        held: dict[str, HeldFrames | None] = {}
        backlogs = []
        for source, rule, meaning, id_, frame, body in rows:
            if source in sources and (rules is None or rule in rules):
                self._saved[source, rule, meaning][id_] = frame, body
                if frame and frame not in held:
                    held[frame] = self._store.load(frame, now.at)
        for key, saved in self._saved.items():
            gaps = [index.read_gap(*key[:2], saved[_GAP][1])] if _GAP in saved else []
            entries = [
                index.read_entry(id_, body, held.get(frame or ""))
                for id_, (frame, body) in saved.items()
                if id_ not in (_GAP, _PLACE)
            ]
            entries.sort(key=lambda entry: entry.offset_s)
            gaps += _mark_lost(key, entries)
            place = index.corners(json.loads(saved[_PLACE][1])) if _PLACE in saved else None
            meant = tuple(json.loads(key[2]))
            backlogs.append(Backlog(*key[:2], meant, entries, _joined(gaps), place))
        return backlogs

    def hear(self, news: JournalNews) -> None:
        match news:
            case Backlog():
                key = _text(news.source), _text(news.rule), json.dumps(news.meaning)
                self._backlogs[key] = news
                self._changed.add(key)
            case RulesApplied():
                self._apply(news)
            case ClockStepped():
                self._statements += self._keeper.shift_times(news.step_s) * self._store.exists
            case _:
                self._keeper.hear(news)

    def write(self, now: Now, *, ending: bool = False) -> JournalState | None:
        """Gives what the monitor must know, if there is anything."""
        store, share = self._store, self._share_left(now.at)
        may_write = store.is_ready(now.at) and (share > 0 or ending)
        if share <= 0 and now.at >= self._warned_at + _DAY_S:
            self._warned_at = now.at
            self._emit(WarningEvent(f"{_WORN} {_WORN_ADVICE}"))
        is_full = bool(self._settings.journal.keep) and not store.has_room()
        scenes, keeping = self._keeper.plan(
            may_write=may_write and not is_full, thins=share < 0.5, ending=ending
        )
        waiting = self._waiting()
        dropped, why = self._overflow(waiting, self._settings.backlog), FULL
        new = {s.frames: (source, s.time, _KEPT_QUALITY) for source, s in scenes}
        # When writes run short, steady motion stays in memory, and arrivals get what is left.
        least_worth = 1 if share < 0.5 and not ending else 0
        for frames, (source, time, worth) in waiting.items():
            if may_write and worth >= least_worth and frames not in dropped:
                new[frames] = source, time, _WAITING_QUALITY
        if may_write:
            self._write(new, keeping, now.at)
        else:
            self._keeper.lose()
        self._keeper.count(sum(_size(scene.frames) for _, scene in scenes))
        unwritten = {f: w for f, w in waiting.items() if f not in dropped and not _is_stored(f)}
        if spilled := self._overflow(unwritten, MOST_IN_MEMORY):
            dropped, why = dropped | spilled, store.error or _WORN
        del waiting, unwritten, new, scenes
        if share > 0 or ending:
            self._keeper.prune(now.utc.timestamp(), now.at, trusted=now.trusted)
            if ending or now.at >= self._swept_at + _SWEEP_EVERY_S:
                self._swept_at = now.at
                store.sweep(self._sources, now.utc.timestamp(), now.at, ending=ending)
        error = store.error or (_DISK_FULL if is_full else None)
        told, self._told = self._told, error
        if dropped or told != error:
            return JournalState(frozenset(each.id for each in dropped), why, error)
        return None

    def close(self) -> None:
        self._store.close()

    def _apply(self, applied: RulesApplied) -> None:
        self._settings = applied.settings
        self._keeper.configure(applied.settings.journal)
        cameras, rules = applied.renamed_cameras, applied.renamed_rules
        self._sources |= {source for source, _ in applied.pairs}
        self._sources |= {each.name for each in applied.settings.camera if each.name}
        for old, new in cameras.items():
            self._keeper.rename(old, new)
        renames = [(t, "source", cameras) for t in ("frames", "waiting")]
        for table, column, names in (
            *renames,
            *((t, "rule", rules) for t in ("scores", "waiting")),
        ):
            update = f"UPDATE OR REPLACE {table} SET {column} = ? WHERE {column} = ?"
            if self._store.exists:
                self._statements += [(update, [new, old]) for old, new in names.items()]

        def renamed(key: _Key) -> _Key:
            return cameras.get(key[0], key[0]), rules.get(key[1], key[1]), key[2]

        self._backlogs = {renamed(key): each for key, each in self._backlogs.items()}
        self._saved = defaultdict(dict, {renamed(key): each for key, each in self._saved.items()})
        self._changed = set(map(renamed, self._changed))

    def _share_left(self, now: float) -> float:
        """Of what may be written in one go. It comes back evenly over a day."""
        keep = self._settings.journal
        a_day = max(WRITES_A_DAY, keep.max_size / max(keep.keep / _DAY_S, 1) if keep.keep else 0)
        burst, earned = a_day * _BURST, (now - self._counted_at) * a_day * (1 - _BURST) / _DAY_S
        spent, self._counted = self._store.written - self._counted, self._store.written
        before = burst if self._allowance is None else self._allowance
        self._allowance, self._counted_at = min(before + earned, burst) - spent, now
        return self._allowance / burst

    def _waiting(self) -> dict[HeldFrames, tuple[str, datetime, float]]:
        """Each frame with its camera, its time and its worth to the rule that needs it most."""
        waiting: dict[HeldFrames, tuple[str, datetime, float]] = {}
        for (source, *_), backlog in self._backlogs.items():
            worth = worths(backlog.entries)
            for entry in backlog.entries:
                if frames := entry.frames:
                    others = waiting[frames][2] if frames in waiting else 0
                    waiting[frames] = source, entry.time, max(others, worth.get(entry, _NEEDED))
        return waiting

    def _overflow(
        self, waiting: dict[HeldFrames, tuple[str, datetime, float]], most: int
    ) -> set[HeldFrames]:
        over, dropped = sum(map(_size, waiting)) - most, set()
        for frames in sorted(waiting, key=lambda each: waiting[each][2]) if over > 0 else ():
            if over <= 0 or waiting[frames][2] == _NEEDED:
                break
            dropped.add(frames)
            over -= _size(frames)
        return dropped

    def _write(
        self, new: dict[HeldFrames, tuple[str, datetime, int]], keeping: list[Statement], now: float
    ) -> None:
        store, files, listings = self._store, [], []
        for frames, (source, time, quality) in new.items():
            if not _is_stored(frames):
                jpegs, parts = index.packed(frames, quality)
                files.append((frames, jpegs, parts))
                size = sum(map(len, jpegs))
                listings.append(store.listing(_text(source), frames, time, parts, size))
        rows = {key: _rows(self._backlogs[key]) for key in self._changed}
        changes = [each for key in rows for each in _changes(key, self._saved[key], rows[key])]
        if not store.commit([*self._statements, *listings, *keeping, *changes], now):
            self._keeper.lose()
            return
        self._saved.update(rows)
        self._statements, self._changed = [], set()
        for key in (key for key in rows if not rows[key]):
            del self._saved[key], self._backlogs[key]
        if not all(store.write(*each, now) for each in files):
            self._keeper.lose()


def _is_stored(frames: HeldFrames) -> bool:
    return isinstance(frames.frame.pixels, StoredJpeg)


def _size(frames: HeldFrames) -> int:
    frames.compress()
    pixels = [frame.pixels for frame in frames.frames]
    stored = sum(each.size for each in pixels if isinstance(each, StoredJpeg))
    return stored + sum(len(each) for each in pixels if isinstance(each, bytes))


def _text(name: str) -> str:
    """A name may hold half of a surrogate pair, which SQLite refuses."""
    return name.encode(errors="replace").decode()


def _rows(backlog: Backlog) -> dict[str, tuple[str | None, str]]:
    rows = {e.id: (e.frames.id if e.frames else None, index.entry_text(e)) for e in backlog.entries}
    if backlog.gap:
        rows[_GAP] = None, index.gap_text(backlog.gap)
    if backlog.trouble_at:
        rows[_PLACE] = None, json.dumps(backlog.trouble_at)
    return rows


def _changes(
    key: _Key, before: dict[str, tuple[str | None, str]], after: dict[str, tuple[str | None, str]]
) -> Iterable[Statement]:
    for id_ in before.keys() - after.keys():
        yield "DELETE FROM waiting WHERE (source, rule, meaning, id) = (?, ?, ?, ?)", [*key, id_]
    for id_, row in after.items():
        if before.get(id_) != row:
            yield "INSERT OR REPLACE INTO waiting VALUES (?, ?, ?, ?, ?, ?)", [*key, id_, *row]


def _mark_lost(key: _Key, entries: list[Entry]) -> list[Gap]:
    """A frame with no answer and no picture can never have one."""
    gaps = []
    for entry, following in zip(entries, [*entries[1:], *entries[-1:]], strict=True):
        if entry.judgement is None and entry.frames is None:
            entry.judgement = Judgement("unknown")
            gaps.append(Gap(*key[:2], entry.time, following.time, 1, _LOST))
    return gaps


def _joined(gaps: list[Gap]) -> Gap | None:
    if not gaps:
        return None
    began, ended = min(gap.began for gap in gaps), max(gap.ended for gap in gaps)
    return replace(gaps[0], began=began, ended=ended, frames=sum(gap.frames for gap in gaps))
