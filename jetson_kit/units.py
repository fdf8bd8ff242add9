"""Sizes and durations, as people write and read them."""

import re

from jetson_kit.errors import UsageError

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *([KMGT])(?:i?B?)", re.IGNORECASE)
_DURATION_PART = r"(\d+(?:\.\d*)?|\.\d+) *([a-z]+|$) *"
_CLOCK_TIME = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d*)?)")
_UNIT_S = {
    word: seconds
    for seconds, words in [
        (0.001, "ms millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86_400, "d day days"),
    ]
    for word in words.split()
}


def parse_seconds(typed: object) -> float:
    """Seconds, a time with units such as "1h 30m", or a player's "1:30", which is 90 s."""
    if isinstance(typed, int | float) and not isinstance(typed, bool):
        return typed
    text = str(typed).strip().lower()[:101]
    # A decimal comma. "1,500" could also be 1500, unless it follows a colon as in subtitles.
    if ":" in text or not re.search(r"[1-9]\d*,\d{3}(?!\d)", text):
        text = text.replace(",", ".")
    if len(text) < 100 and (found := _CLOCK_TIME.fullmatch(text)):
        hours, minutes, seconds = map(float, found.groups("0"))
        return hours * 3600 + minutes * 60 + seconds
    whole = len(text) < 100 and re.fullmatch(f"(?:{_DURATION_PART})+", text)
    parts = re.findall(_DURATION_PART, text) if whole else []
    # "1h30" could mean minutes or seconds, so only a number that stands alone needs no unit.
    units = {**_UNIT_S, "": 1} if len(parts) == 1 else _UNIT_S
    if not parts or any(unit not in units for _, unit in parts):
        raise ValueError('write seconds, or a time such as "30s", "5m", "1h" or "1:30"')
    return sum(float(number) * units[unit] for number, unit in parts)


def parse_size(text: str) -> int:
    """Read `2G`, `1.5 GiB` or `512M`. Every unit is binary, and a bare number is ambiguous."""
    if text.strip() == "0":
        return 0
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise UsageError(f"{text!r} is not a size.", next_step="give a unit, as in 2G or 512M")
    return int(float(match[1]) * KIB ** ("KMGT".index(match[2].upper()) + 1))


def format_size(size: float) -> str:
    if abs(size) >= GIB / 2:
        return f"{size / GIB:.1f} GiB"
    if abs(size) >= MIB:
        return f"{size / MIB:.0f} MiB"
    return f"{size / KIB:.0f} KiB"


def width_and_height(text: str) -> tuple[int, int] | None:
    match = re.fullmatch(r"(\d{1,9}) *[x\u00d7] *(\d{1,9})", text.strip().lower())
    return (int(match[1]), int(match[2])) if match else None
