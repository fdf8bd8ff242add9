"""What long work reports while it runs. The command line decides how it looks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Note:
    """One line about a step."""

    text: str


@dataclass(frozen=True)
class WarningEvent:
    """Something is wrong, and the work goes on."""

    text: str


@dataclass(frozen=True)
class Progress:
    """How far a task is. It has ended when `done` reaches `total`."""

    task: str
    done: int
    total: int | None
    in_bytes: bool = True


Event = Note | WarningEvent | Progress
Emit = Callable[[Event], None]
"""Takes events from any thread."""


def ignore(event: Event) -> None:
    """An `Emit` for callers with nobody to tell."""


def noting_once(emit: Emit) -> Emit:
    """For work that would say the same of each of a thousand checks."""
    note = lru_cache(maxsize=64)(emit)
    return lambda event: note(event) if isinstance(event, Note) else emit(event)
