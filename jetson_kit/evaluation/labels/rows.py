"""From the rows of a labels file, whatever its format, to labels."""

import difflib
import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import unquote

from jetson_kit.errors import InputError, UsageError
from jetson_kit.evaluation.labels import Interval, Label, Truth
from jetson_kit.evaluation.labels.columns import (
    column_of,
    further_times,
    misread_times,
    time_column,
)
from jetson_kit.media.kinds import kind_of
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.units import parse_seconds

TRUTHS: dict[str, Truth] = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0"), "yes"),
    **dict.fromkeys(("no", "n", "false", "0", "0.0"), "no"),
    **dict.fromkeys(("unsure", "skip", "?"), "unsure"),
}
_EXPONENT = re.compile(r"\d(\.\d+)?[eE][-+]?\d\d?")
_UNIT_S = {"ms": 0.001, "min": 60}
_LABEL_STUDIO = re.compile(r".*/data/(?:upload/(?:\d+/)?|local-files/\?d=)(.+)")

Row = tuple[str, Mapping[str, Any]]
"""Where it stands, and its cells."""
_FrameTimes = Callable[[Path], list[float]]


def labels_from(rows: Iterable[Row], folder: Path) -> list[Label]:
    parts: dict[tuple[Path, str | None], list[tuple[str, Label, bool]]] = defaultdict(list)
    frame_times = lru_cache(maxsize=64)(_frame_times)
    for where, entry in rows:
        cells = _cells(entry, where)
        path = _file(str(cells["file"]), folder, where)
        _refuse_unread_times(entry, cells, path, where)
        answer, intervals = _answer(cells, path, frame_times, where)
        texts = {key: str(cells[key]) for key in ("question", "camera", "group") if key in cells}
        label = Label(path, answer or "no", intervals, **texts)
        parts[label.path, label.question].append((where, label, answer is not None))
    return [_merged(each) for each in parts.values()]


def wrong(where: object, what: str, next_step: str = "correct it") -> UsageError:
    return UsageError(f"{where}: {what}.", next_step=next_step)


def _cells(entry: Mapping[str, Any], where: str) -> dict[str, Any]:
    """A start or an end is its value and its unit. Of two, the one in seconds counts."""
    cells: dict[str, Any] = {}
    for key, value in entry.items():
        value = value.strip() if isinstance(value, str) else value
        if value in ("", None):
            continue
        if time := time_column(key):
            if time.side not in cells or column_of(key):
                cells[time.side] = value, time.unit
        elif column := column_of(key):
            cells[column] = value
    if misspelt := _misspelt(tuple(entry)):
        raise wrong(where, f"{misspelt[0]} is not a known column", f"write {misspelt[1]}")
    if "file" not in cells:
        keys = ", ".join(entry)
        raise wrong(where, f"it names no file (it has {keys:.200})", "give its path as file")
    return cells


@lru_cache
def _misspelt(keys: tuple[str, ...]) -> tuple[str, str] | None:
    """Other columns are the user's notes. A misspelt one of ours would change the labels unseen."""
    known = {*map(column_of, keys), *(time.side for time in map(time_column, keys) if time)}
    for key in (key for key in keys if not (column_of(key) or time_column(key))):
        meant = difflib.get_close_matches(
            key.lower(), ["start", "end", "question", "unsure"], 1, 0.8
        )
        if meant and meant[0] not in known:
            return key, meant[0]
    return None


def _refuse_unread_times(
    entry: Mapping[str, Any], cells: Mapping[str, Any], path: Path, where: str
) -> None:
    """Without them the label would count for the whole clip, or up to its end."""
    if (further := further_times(entry)) and kind_of(path) != "picture":
        what = f"{' and '.join(further[:4]):.200} may hold a further event"
        raise wrong(where, what, "give each event a row of its own, with start and end")
    if cells.keys() & {"end", "yes", "no", "unsure"}:
        return
    unread = misread_times(entry, has_start="start" in cells)
    if unread and kind_of(path) != "picture":
        raise UsageError(
            f"{where}: {' and '.join(unread[:4]):.200} may hold times, which are not understood.",
            next_step="give them as start and end, in seconds, or as start_frame and end_frame",
            alternatives=["if that is only a note, put the word note before its name"],
        )


def _answer(
    cells: dict[str, Any], path: Path, frame_times: _FrameTimes, where: str
) -> tuple[Truth | None, tuple[Interval, ...]]:
    """The answer for the whole file if the row gives one, and the row's intervals."""

    def seconds(typed: Any, unit: str) -> float:
        if typed is None:
            return math.inf
        number = _number(typed, unit, where)
        if unit != "frame":
            return number * _UNIT_S.get(unit, 1)
        times = frame_times(path)
        # The end of a list that counts from 1 is one past the last frame.
        if number > len(times) + 1:
            raise wrong(where, f"{path.name} has {len(times)} frames, so none is number {typed}")
        return times[int(number)] if number < len(times) else math.inf

    def interval(start: tuple[Any, str], end: tuple[Any, str], answer: Truth) -> Interval:
        found = Interval(seconds(*start), seconds(*end), answer)
        if found.end_s <= found.start_s:
            raise wrong(where, f"the end ({end[0]}) is not after the start ({start[0]})")
        return found

    answer = TRUTHS.get(str(cells.get("label")).lower())
    if "label" in cells and answer is None:
        raise UsageError(
            f"{where}: the label {cells['label']!r:.40} is not yes, no or unsure.",
            next_step="correct it",
            alternatives=["if the labels are classes, name the one that means yes with --class"],
        )
    if "end" in cells and "start" not in cells:
        raise wrong(where, "it has an end but no start", "write 0 for the start of the clip")
    if "start" in cells:
        return None, (interval(cells["start"], cells.get("end", (None, "s")), answer or "yes"),)
    listed = [key for key in ("yes", "no", "unsure") if key in cells]
    if answer is None and not listed:
        raise wrong(where, "it has no label", "write yes, no or unsure")
    intervals = []
    for key in listed:
        pairs = cells[key]
        if not (
            isinstance(pairs, list) and all(isinstance(p, list) and len(p) == 2 for p in pairs)
        ):
            raise wrong(where, f"{key} is not a list of times", "write it as [[2, 5.5], [9, 12]]")
        intervals += [interval((start, "s"), (end, "s"), TRUTHS[key]) for start, end in pairs]
    return answer, tuple(intervals)


def _number(typed: Any, unit: str, where: str) -> float:
    text = str(typed).strip()
    # A spreadsheet may write 65 as 6.5E+01.
    if _EXPONENT.fullmatch(text):
        return float(text)
    if unit in ("frame", "ms"):
        # "1,250" and "1.250" may each be a thousand, or little more than one.
        if not re.fullmatch(r"\d{1,12}(\.0{1,2})?", text):
            raise wrong(where, f"{json.dumps(typed):.40} is not a whole number", "write it as 1250")
        return float(text)
    with suppress(ValueError):
        if unit == "s" or not re.search("[a-z:]", text.lower()):
            return parse_seconds(text)
    raise wrong(where, f"{json.dumps(typed):.40} is not a time", "write seconds, or 1:05.5")


def _frame_times(path: Path) -> list[float]:
    """Read from the clip, because a camera's frames are seldom evenly spaced."""
    return [round(offset_s, 6) for _, offset_s in recorded_frames(path)]


def _file(typed: str, folder: Path, where: str) -> Path:
    # Windows parts folders with a backslash, and macOS stores an accent apart from its letter.
    slashed = typed.replace("\\", "/")
    names = [typed, normalize("NFC", slashed), normalize("NFD", slashed)]
    if served := _LABEL_STUDIO.fullmatch(slashed):
        # Label Studio puts eight digits before the name of an upload.
        name = unquote(served[1])
        bare = [name, Path(name).name, re.sub(r"^[0-9a-f]{8}-", "", name)]
        names += [*bare, *(f"images/{each}" for each in bare)]
    for name in names:
        if os.path.isfile(path := folder / os.path.expanduser(name)):
            return Path(os.path.normpath(path))
    if served:
        raise InputError(
            f"{where}: there is no file {folder / bare[-1]}.",
            next_step="put the pictures beside Label Studio's export",
        )
    raise InputError(
        f"{where}: there is no file {folder / typed}.",
        next_step="write each file's path from the folder of the labels file",
    )


def _merged(parts: list[tuple[str, Label, bool]]) -> Label:
    """One file's rows. Time that none covers is a no, unless some say where the no is."""
    where, label, _ = parts[-1]
    intervals = sorted(
        {each for _, part, _ in parts for each in part.intervals}, key=lambda each: each.start_s
    )
    whole = {part.answer for _, part, is_whole in parts if is_whole}
    if len(whole) > 1 or _overlap(intervals):
        raise wrong(where, f"it contradicts another label of {label.path.name}")
    rest: Truth = "unsure" if any(each.answer == "no" for each in intervals) else "no"
    return replace(
        label,
        answer=next(iter(whole), rest),
        intervals=tuple(intervals),
        camera=next((part.camera for _, part, _ in parts if part.camera), None),
        group=next((part.group for _, part, _ in parts if part.group), None),
    )


def _overlap(intervals: list[Interval]) -> bool:
    """Whether a yes and a no do. They are in the order of their starts."""
    until_s = {"yes": 0.0, "no": 0.0}
    for each in (each for each in intervals if each.answer != "unsure"):
        if each.start_s < until_s["no" if each.answer == "yes" else "yes"]:
            return True
        until_s[each.answer] = max(until_s[each.answer], each.end_s)
    return False
