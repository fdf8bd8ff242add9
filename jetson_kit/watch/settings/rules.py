"""A `[[rule]]` of the rules file."""

from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from jetson_kit.watch.settings.cameras import CameraSettings
from jetson_kit.watch.settings.values import (
    Area,
    CameraNames,
    Fraction,
    Hours,
    Name,
    Period,
    Seconds,
    Table,
    Text,
    lowercase,
)

LONGEST_WINDOW_S = 30
DEFAULT_THRESHOLD = 0.5
MOST_CLUES = 8
DEFAULT_MAX_PIXELS = 1280 * 720

Priority = Literal["high", "normal", "low"]


class Clue(Table):
    """A further question that pushes a rule's score up or down."""

    question: Text
    weight: float = Field(ge=-100, le=100)
    """How hard it pushes, where the rule's own question has 1. Below 0, a yes pushes down."""
    neutral: Fraction = 0.5
    """The score of this question at which it pushes neither way."""


class Fitted(Table):
    """What `eval` fitted a rule on, so that the kit can test it again when that changes."""

    model: Text
    engine: Text
    pixels: int = Field(ge=1)
    """The largest picture that the rule and the server allowed."""
    labels: str = Field(pattern=r"^[0-9a-f]{12}$")
    """The name of the saved labels."""
    right: Fraction
    """Its balanced accuracy on them."""
    question: Text | None = None
    """The one that the labels answer, if the rule asks another."""
    turned: bool = False
    """Whether a yes to that question is a no to the rule's."""


class Rule(Table):
    name: Name
    alert: Text | None = None
    prompt: Text | None = None
    cameras: CameraNames | None = None
    region: Area | None = None
    threshold: Fraction = DEFAULT_THRESHOLD
    when: Annotated[Literal["yes", "no"], BeforeValidator(lowercase)] = "yes"
    hold: Seconds = Field(default=0, alias="for")
    """`for` in the file, which Python keeps for itself."""
    hours: Hours | None = None
    priority: Annotated[Priority, BeforeValidator(lowercase)] = "normal"
    window: Annotated[Period, Field(ge=0.5, le=LONGEST_WINDOW_S)] | None = None
    deadline: Period | None = None
    debounce: int = Field(default=1, ge=1)
    cooldown: Seconds = 10
    think: bool = False
    max_pixels: int = Field(default=DEFAULT_MAX_PIXELS, ge=32 * 32, le=7680 * 4320)
    """The largest picture that a check sends. The server may take only a smaller one."""
    zoom: bool = False
    """Also look closely at a small change."""
    clues: tuple[Clue, ...] = Field(default=(), max_length=MOST_CLUES)
    fitted: Fitted | None = None

    @model_validator(mode="after")
    def _one_question(self) -> "Rule":
        if (self.alert is None) == (self.prompt is None):
            raise ValueError("give either alert (a yes-or-no question) or prompt")
        if self.prompt and self.when == "no":
            raise ValueError('when = "no" needs alert (a yes-or-no question) in place of prompt')
        if self.zoom and (self.prompt or self.when == "no"):
            raise ValueError(
                'zoom needs alert, and no when = "no": a close-up cannot show that a thing is '
                'missing. Ask for what appears, such as "Is something in the aisle?"'
            )
        if self.clues and (self.prompt or self.think):
            raise ValueError("clues are weighed by their scores, so they need alert, and no think")
        return self

    @property
    def question(self) -> str:
        return self.alert or self.prompt or ""

    def covers(self, camera: CameraSettings) -> bool:
        return self.cameras is None or camera.name in self.cameras
