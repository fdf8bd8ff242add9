"""Times, counts and names as people read them, in a terminal, a page or a message."""

from datetime import datetime


def local(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def length(seconds: float) -> str:
    minutes, whole_s = divmod(max(0, round(seconds)), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {whole_s} s" if minutes else f"{whole_s} s"


def position(offset_s: float) -> str:
    """In a recording, as a player shows it."""
    minutes, seconds = divmod(int(offset_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def counted(number: int, noun: str) -> str:
    return f"{f'{number:,}' if number else 'no'} {noun}{'' if number == 1 else 's'}"


def place(*names: object) -> str:
    """Such as "gate / door", on one line."""
    return " ".join(" / ".join(str(name) for name in names if name).splitlines())
