"""What a question gives back."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.total_tokens + other.total_tokens,
        )


@dataclass(frozen=True)
class Box:
    """Corners in pixels of the upright original picture, from its top left."""

    label: str
    x1: int
    y1: int
    x2: int
    y2: int


@dataclass(frozen=True)
class Point:
    """A pixel of the upright original picture, from its top left."""

    label: str
    x: int
    y: int


@dataclass(frozen=True)
class Answer:
    answer: str
    reasoning: str | None = None
    finish_reason: str = "stop"
    """`stop`, or `length` for a reply that was cut off."""
    usage: Usage | None = None
    """None if the server does not count."""
    data: Any = None
    """With a schema: the parsed answer, valid under it."""
    boxes: tuple[Box, ...] = ()
    """From `locate`."""
    windows: tuple["Window", ...] = ()
    """For a clip: each stretch that was asked about."""
    points: tuple[Point, ...] = ()
    """From `point`, or in their order from `trajectory`."""
    frames: int = 0
    """How many pictures, or frames of a clip, the model saw."""
    interval_s: float | None = None
    """For a clip: the longest time between two of those frames."""

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"


@dataclass(frozen=True)
class Window:
    """A stretch of a clip, and the answer about it."""

    start_s: float
    end_s: float
    reply: Answer


@dataclass(frozen=True)
class Score:
    """How strongly the model answers yes. It ranks pictures, and is not a probability."""

    value: float | None
    """From 0 (no) to 1 (yes). None if the model meant to say neither, or gave no logprobs."""
    supported: bool = True
    """False if the engine gives no logprobs. Use `ask` there."""
    token: str = ""
    """The first token of the reply."""
    usage: Usage | None = None
    frames: int = 0
    interval_s: float | None = None
    """These two are as in `Answer`."""
    start_s: float | None = None
    end_s: float | None = None
    """For a clip: the window that gave the score."""


@dataclass(frozen=True)
class Piece:
    """Text as it arrives. A `window` piece names the next stretch of a long clip."""

    kind: Literal["reasoning", "answer", "window"]
    text: str


def total_usage(*answers: Answer | Score) -> Usage | None:
    counted = [answer.usage for answer in answers if answer.usage]
    return sum(counted[1:], counted[0]) if counted else None
