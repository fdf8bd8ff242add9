"""One row of the table of failures."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from jetson_kit.diagnose.diagnosis import Diagnosis, Direction, Figures, MemoryStep, SwitchName


class Weight(IntEnum):
    """The heaviest match of a start wins. Of equals the first wins, as the rest follow from it.

    Of requests the last wins.
    """

    STATUS = 1  # a request's status code, with no reason
    REQUEST = 2  # one request failed, and the server lives on
    WRAPPER = 3  # an error that carries another inside it
    SYMPTOM = 4  # true, but another line may say why
    CAUSE = 5
    CORRECTION = 6  # shows that an earlier line, such as "out of memory", misleads


@dataclass(frozen=True)
class FailureRule:
    kind: str
    summary: str
    remedy: str
    phrases: tuple[str, ...] = ()
    """Whole words of one line, in any case. A `*` stands for any text."""
    symptoms: tuple[str, ...] = ()
    """Phrases that count only when no line names a cause."""
    weight: Weight = Weight.CAUSE
    step: MemoryStep | Literal["reached"] | None = None
    """For a memory failure. With `reached`, the log's progress, if any, decides the advice."""
    utilization: Direction = "keep"
    early: bool = False
    """It comes before the engine prints anything, so after another failure it is a new start."""
    while_serving: bool = False
    """Its symptoms still count once the server is ready, when a bad request can cause others'."""
    switches: tuple[SwitchName, ...] = ()

    def diagnosis(self, evidence: Iterable[str], figures: Figures) -> Diagnosis:
        step = "load" if self.step == "reached" else self.step
        return Diagnosis(
            self.kind,
            self.summary,
            self.remedy,
            tuple(evidence),
            self.utilization,
            step,
            figures,
            self.switches,
        )
