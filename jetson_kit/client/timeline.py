"""The times in a model's answer. It counts from its window's start, and the kit does the sums."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

_NUMBER = r"\d{1,6}(?:\.\d{1,6})?"
_UNIT = r"(?:[ -]?(?:seconds?|secs?|s)\b)"
_CLOCK = r"(?:\d{1,2}:)?\d{1,3}:[0-5]\d(?:\.\d{1,6})?"
_TIME = re.compile(
    rf"""(?<![\w:.])(?P<clock>{_CLOCK})(?!\d|:\d|\ ?[ap]\.?m\b)
    | "(?P<key>[\w ]{{1,40}})"\s*:\s*"?(?P<value>{_NUMBER})(?![\d:]|\.\d)
    | (?<![\w:.])(?P<first>{_NUMBER})
      (?:{_UNIT}?>?\ ?(?:[-\u2013]|to|and|until)\ ?<?(?P<second>{_NUMBER}))?{_UNIT}""",
    re.IGNORECASE | re.VERBOSE,
)
_ROUGHLY = r"(?:(?:about|around|approximately|roughly|only|just|the)\s+|[~*<])*\Z"
_BEFORE_A_MOMENT = re.compile(
    rf"(?:\b(?:at|from|to|until|by|between|after|around)\s+|\b(?:t|time\w*|start|end)\W{{1,4}}|[<(\[])"
    rf"{_ROUGHLY}",
    re.IGNORECASE,
)
_BEFORE_A_LENGTH = re.compile(
    rf"\b(?:for|last\w*|takes?|took|every|within|first|duration\W*(?:of|is)?|up to)\s+{_ROUGHLY}",
    re.IGNORECASE,
)
_AFTER_A_MOMENT = re.compile(r" (?:mark\b|into\b|in[,.])", re.IGNORECASE)
_AFTER_A_LENGTH = re.compile(r" (?:long|later|earlier|video|clip)\b", re.IGNORECASE)
_BULLET = re.compile(r"[\W_]*(?:\d{1,3}[.)] [\W_]*)?(?:(?:at|from) )?", re.IGNORECASE)
_ASKS_A_LENGTH = re.compile(r"how long|how many seconds|duration", re.IGNORECASE)
_MOMENT_KEY = re.compile(
    r"(?:\w+_)?(?:start|begin|end|stop|time|timestamp|moment|onset|at|when|from|to|until|t|seen)"
    r"(?:_(?:in_)?(?:s|secs?|seconds?|ms))?|seconds?"
)
_LENGTH_KEY = re.compile(
    r"duration|total|elapsed|wait|cycle|dwell|idle|spent|count(?!er)|frame|reaction|response|travel"
    # "people_at_end" is a count, and "x_start" a place.
    r"|_(?:at|in|by|near)_(?:the_)?(?:start|begin|end|stop|time|moment)|\b[xyz]_"
)
# A model's times run a little past the end. One far past it was read off a clock in the scene.
_OVERRUN_S = 1.0
_MOST_HINTS = 3


def clock_text(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes:02}:{tenths / 10:04.1f}"


def span_text(start_s: float, end_s: float) -> str:
    return f"{clock_text(start_s)} to {clock_text(end_s)}"


@dataclass(frozen=True)
class Shift:
    """From the times of a window to those of its clip. Lengths of time stay as they are."""

    start_s: float
    length_s: float
    prompt: str = ""

    def text(self, text: str) -> str:
        return _TIME.sub(self._rewritten, text) if self.start_s else text

    def data(self, data: Any) -> Any:
        if not self.start_s or _is_placeholder(data):
            return data
        if isinstance(data, dict):
            return {key: self._field(key, value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.data(each) for each in data]
        return self.text(data) if isinstance(data, str) else data

    def hint(self) -> str:
        """Where the times that the prompt names lie in this window, since the model cannot know."""
        places = []
        for typed, seconds in self._asked.items():
            place = "before it" if seconds < self.start_s else "after it"
            if 0 <= seconds - self.start_s <= self.length_s:
                place = f"at {seconds - self.start_s:.1f} seconds in it"
            places.append(f"The recording's time {typed} is {place}.")
        return f"This video is a part of a recording. {' '.join(places)}\n" if places else ""

    @cached_property
    def _asked(self) -> dict[str, float]:
        typed = [
            found[group]
            for found in islice(_TIME.finditer(self.prompt), _MOST_HINTS)
            if found["clock"] or (found["first"] and self._is_moment(found))
            for group in ("clock", "first", "second")
            if found[group]
        ]
        return {each: _seconds(each) for each in typed}

    def _field(self, key: str, value: Any) -> Any:
        if isinstance(value, list) and _unit_s(key.removesuffix("s")):
            return [self._field(key.removesuffix("s"), each) for each in value]
        if isinstance(value, list) and _unit_s(key.replace("s_", "_")):
            return [self._field(key.replace("s_", "_"), each) for each in value]
        if (unit_s := _unit_s(key)) and _is_number(value):
            moved = self._moved(value * unit_s) / unit_s
            return round(moved) if isinstance(value, int) else round(moved, 3)
        if unit_s and isinstance(value, str) and re.fullmatch(_NUMBER, value):
            return self._number(value, unit_s)
        return self.data(value)

    def _moved(self, seconds: float) -> float:
        if not 0 <= seconds <= self.length_s + _OVERRUN_S:
            return seconds
        if seconds >= self.start_s and seconds in self._asked.values():
            return seconds
        return self.start_s + min(seconds, self.length_s)

    def _number(self, typed: str, unit_s: float = 1) -> str:
        return f"{self._moved(float(typed) * unit_s) / unit_s:.{len(typed.partition('.')[2])}f}"

    def _clock(self, typed: str) -> str:
        if (seconds := _seconds(typed)) == (moved := self._moved(seconds)):
            return typed
        decimals = len(typed.partition(".")[2])
        minutes, rest = divmod(round(moved, decimals), 60)
        ending = f"{rest:0{2 + decimals + bool(decimals)}.{decimals}f}"
        if typed.count(":") == 2:
            return f"{int(minutes // 60):02}:{int(minutes % 60):02}:{ending}"
        return f"{int(minutes):0{typed.index(':')}}:{ending}"

    def _rewritten(self, found: re.Match[str]) -> str:
        if found["clock"]:
            return self._clock(found["clock"])
        if found["key"]:
            unit_s = _unit_s(found["key"])
            return _replaced(found, ["value"], lambda n: self._number(n, unit_s) if unit_s else n)
        if self._is_moment(found):
            return _replaced(found, ["first", "second"], self._number)
        return found[0]

    def _is_moment(self, found: re.Match[str]) -> bool:
        before = found.string[max(0, found.start() - 40) : found.start()].rpartition("\n")[2]
        after = found.string[found.end() : found.end() + 10]
        if _BEFORE_A_LENGTH.search(before) or _AFTER_A_LENGTH.match(after):
            return False
        if _BEFORE_A_MOMENT.search(before) or _AFTER_A_MOMENT.match(after):
            return True
        is_bare = bool(found["second"] or _BULLET.fullmatch(before))
        return is_bare and not _ASKS_A_LENGTH.search(self.prompt)


def is_timeline(text: str) -> bool:
    """Whether most of its lines are a time and then what happens."""

    def is_entry(line: str) -> bool:
        found = _TIME.search(line)
        if not (found and _BULLET.fullmatch(line[: found.start()])):
            return False
        return bool(re.search(r"[^\W\d]{3}", _TIME.sub("", line[found.end() :])))

    lines = [line for line in text.splitlines() if line.strip()]
    entries = [line for line in lines if is_entry(line)]
    # "At 00:03 a man comes in" is an answer to a question, unless more such lines follow.
    is_listed = len(entries) > 1 or any(not re.match(r"\W*[A-Za-z]", line) for line in entries)
    return is_listed and 2 * len(entries) >= len(lines)


def moments(data: Any) -> Iterator[tuple[dict[str, Any], str, float]]:
    """Each time in a record: the object that holds it, its key, and its seconds."""
    if isinstance(data, dict):
        for key, value in data.items():
            if (seconds := moment_s(key, value)) is not None:
                yield data, key, seconds
            yield from moments(value)
    elif isinstance(data, list):
        for each in data:
            yield from moments(each)


def moment_s(key: str, value: Any) -> float | None:
    if not (unit_s := _unit_s(key)):
        return None
    if isinstance(value, str) and re.fullmatch(f"{_CLOCK}|{_NUMBER}", value):
        return _seconds(value) * unit_s
    return float(value * unit_s) if _is_number(value) else None


def _unit_s(key: str) -> float:
    """The seconds in one unit of a key that names a moment, or else 0."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key).lower()
    if not _MOMENT_KEY.fullmatch(words) or _LENGTH_KEY.search(words):
        return 0
    # "people_seen" is a count, and "first_seen" a time.
    if words.endswith("seen") and not words.startswith(("first", "last")):
        return 0
    return 0.001 if words.endswith("_ms") else 1


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e12


def _is_placeholder(data: Any) -> bool:
    """`{"fell": false, "time": 0}` names no moment."""
    if not isinstance(data, dict) or not any(value is False for value in data.values()):
        return False
    times = [seconds for _, _, seconds in moments(data)]
    return bool(times) and not any(times) and not any(value is True for value in data.values())


def _seconds(clock: str) -> float:
    return sum(float(part) * 60.0**place for place, part in enumerate(clock.split(":")[::-1]))


def _replaced(found: re.Match[str], groups: list[str], change: Callable[[str], str]) -> str:
    text = found[0]
    for group in reversed([group for group in groups if found[group]]):
        start, end = (at - found.start() for at in found.span(group))
        text = text[:start] + change(found[group]) + text[end:]
    return text
