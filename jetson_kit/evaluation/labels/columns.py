"""What the name of a column, or of a JSON key, means. Pure."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

_COLUMNS = {
    word: words.split()[0]
    for words in (
        "file filename file_name path image picture photo clip video",
        "label answer",
        "start start_s start_time from",
        "end end_s end_time to",
        "question rule",
        *("camera", "group", "yes", "no", "unsure"),
    )
    for word in words.split()
}
_SIDES = {
    **dict.fromkeys(("start", "begin", "from", "onset"), "start"),
    **dict.fromkeys(("end", "stop", "to", "finish"), "end"),
}
_UNITS = {
    word: words.split()[0]
    for words in (
        "s sec secs second seconds ss",
        "ms msec millis milliseconds",
        "min mins minute minutes",
        "frame frames",
    )
    for word in words.split()
}
_FILLERS = {"time", "t", "at", "in", "index", "idx", "number"}
_CLOCK = re.compile(r"(h{1,2}:)?m{1,2}:ss?(\.\w+)?", re.IGNORECASE)
_ABOUT_TIME = re.compile(
    r"start|\bend|\bstop|begin|time|frame|\bsec|\bms\b|onset|offset|segment|interval|range|span"
    r"|moment|\bt ?\d?\b"
)
_ABOUT_LENGTH = re.compile(r"duration|length")
# What files say about a whole clip.
_NOT_A_MOMENT = re.compile(
    r"^notes?\b|\b(id|width|height|size|bytes|fps|rate|count|total|num|n|fold|split|year|score"
    r"|confidence|annotator|lead|created|updated|duration|length)\b|^frames$"
)
_FURTHER_EVENT = re.compile(r"(start|begin|onset|end|stop)\D*\d\b")
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_TIMES = re.compile(r"^\d+:\d\d|\d ?s? ?(-|\u2013|to) ?\d|\[ ?[\d.]+,|: ?[\d.]+[,}]")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d|\d\d?[-/.]\d\d?[-/.]\d{4}")


class TimeColumn(NamedTuple):
    side: str
    """`start` or `end`."""
    unit: str
    """`s`, `ms`, `min` or `frame`."""


@lru_cache(maxsize=1024)
def column_of(name: str) -> str | None:
    """One of the kit's own columns. Its `start` and `end` are in seconds."""
    column = _COLUMNS.get("_".join(name.lower().partition("(")[0].split()))
    if column in ("start", "end") and time_column(name) != (column, "s"):
        return None
    return column


@lru_cache(maxsize=1024)
def time_column(name: str) -> TimeColumn | None:
    """Such as `start`, `Start (ms)`, `endFrame` or `stop_time`."""
    words = [word for word in _words(_CLOCK.sub("s", name)).split() if word not in _FILLERS]
    sides = [_SIDES[word] for word in words if word in _SIDES]
    units = [_UNITS[word] for word in words if word in _UNITS]
    if len(sides) != 1 or len(units) > 1 or len(words) != 1 + len(units):
        return None
    return TimeColumn(sides[0], units[0] if units else "s")


def misread_times(entry: Mapping[str, Any], *, has_start: bool) -> list[str]:
    """The names of the unknown cells that look like times within a clip."""
    timed, numbers = [], []
    for key, value in entry.items():
        name, text = _words(key), str(value).strip()
        if column_of(key) or time_column(key) or not re.search(r"\d", text) or _DATE.match(text):
            continue
        if has_start and _ABOUT_LENGTH.search(name) and not name.startswith("note"):
            timed.append(key)
        elif _NOT_A_MOMENT.search(name):
            continue
        elif _ABOUT_TIME.search(name) or _TIMES.search(text):
            timed.append(key)
        elif _NUMBER.fullmatch(text):
            numbers.append(key)
    # In any language, two numbers beside a label are most often its start and its end.
    return timed or (numbers if len(numbers) + has_start > 1 else [])


def further_times(entry: Mapping[str, Any]) -> list[str]:
    """Cells such as `start2`, which hold a row's second event. -1 stands for none."""
    return [
        key
        for key, value in entry.items()
        if _FURTHER_EVENT.match(_words(key)) and re.match(r"\s*\d", str(value))
    ]


def may_hold_classes(name: str) -> bool:
    """It is neither one of the kit's columns, nor a note such as `id` or `split`."""
    return not (column_of(name) or time_column(name) or _NOT_A_MOMENT.search(_words(name)))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
