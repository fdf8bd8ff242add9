"""One rule on one labelled file, and what the right answer is at each moment of it."""

import math
from bisect import bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from jetson_kit.errors import UsageError
from jetson_kit.evaluation.labels import Interval, Label, Truth, opposite
from jetson_kit.watch.settings import CameraSettings, Rule
from jetson_kit.watch.settings.regions import WHOLE, Region

# How far off a label's edge may be. A player that shows whole seconds cuts off the rest.
_WHOLE_SECOND_SLACK_S, _SLACK_S = 0.99, 0.35
_MOST_OF_A_STRETCH = 0.4


@dataclass(frozen=True)
class Scene:
    """What the camera's settings mean for a check."""

    region: Region = WHOLE
    ignore: tuple[Region, ...] = ()
    detect_blindness: bool = True
    sensitivity: float = 1.0
    aspect: float | None = None


@dataclass(frozen=True, eq=False)
class Case:
    rule: Rule
    label: Label
    scene: Scene
    turned: bool = False
    """The label answers the opposite of the rule's question."""
    duration_s: float | None = None
    """None for a picture."""

    @property
    def group(self) -> Hashable:
        return self.label.group or self.label.path

    @cached_property
    def stretches(self) -> list[Interval]:
        """With the right answers to the rule's own question."""
        found = self.label.stretches(self.duration_s or math.inf)
        return [replace(each, answer=self._own(each.answer)) for each in found]

    def first_check_s(self) -> float:
        return self.rule.window or 0

    def expected_checks(self, every_s: float) -> int:
        return max(1, math.ceil(((self.duration_s or 0) - self.first_check_s()) / every_s))

    def truth_at(self, offset_s: float) -> Truth:
        """Unsure near an edge of a label, and while a window still shows the end of a yes."""
        now = self._index_at(offset_s)
        answer = self.stretches[now].answer
        shown = range(self._index_at(offset_s - (self.rule.window or 0) + 1e-6), now)
        lingers = shown and answer == self._own("no")
        return "unsure" if lingers or self.is_at_an_edge(offset_s) else answer

    def is_at_an_edge(self, offset_s: float) -> bool:
        index = self._index_at(offset_s)
        stretch = self.stretches[index]
        most_s = math.inf
        if 0 < index < len(self.stretches) - 1:
            most_s = _MOST_OF_A_STRETCH * (stretch.end_s - stretch.start_s)
        before_s, after_s = self.slack_s(index)
        return max(0, offset_s - stretch.start_s) < min(before_s, most_s) or abs(
            stretch.end_s - offset_s
        ) < min(after_s, most_s)

    def slack_s(self, index: int) -> tuple[float, float]:
        """At a stretch's start and end. An `unsure` beside it is the user's own allowance."""

        def between(first: int) -> float:
            pair = self.stretches[max(first, 0) : first + 2]
            if {each.answer for each in pair} != {"yes", "no"}:
                return 0
            return _SLACK_S if pair[0].end_s % 1 else _WHOLE_SECOND_SLACK_S

        return between(index - 1), between(index)

    def _index_at(self, offset_s: float) -> int:
        return max(0, bisect_right(self.stretches, offset_s, key=lambda each: each.start_s) - 1)

    def _own(self, answer: Truth) -> Truth:
        return opposite(answer) if self.turned else answer


def case_of(
    rule: Rule, label: Label, cameras: Sequence[CameraSettings], *, turned: bool = False
) -> Case:
    """`cameras` give their regions to a rule that has none."""
    covered = [each for each in cameras if rule.covers(each)]
    possible = [each for each in covered if label.camera in (None, each.name)]
    scene = Scene(rule.region or _region(rule, label, covered, possible))
    if len(possible) == 1:
        (its,) = possible
        scene = Scene(
            scene.region, its.ignore, its.detect_blindness, its.sensitivity, its.aspect_ratio
        )
    return Case(rule, label, scene, turned)


def _region(
    rule: Rule, label: Label, covered: list[CameraSettings], possible: list[CameraSettings]
) -> Region:
    if len(regions := {each.region for each in possible}) == 1:
        return regions.pop()
    if {each.region for each in covered} <= {WHOLE}:
        return WHOLE
    raise UsageError(
        f"The rule {rule.name} needs to know which camera took {label.path.name}, for its region.",
        evidence=[f"The cameras are: {', '.join(each.name or '(no name)' for each in covered)}."],
        next_step="add --camera NAME",
        alternatives=["give the labels file a camera column"],
    )


def with_duration(case: Case, duration_s: float | None) -> Case:
    """Refuses times that the file cannot have."""
    path = case.label.path
    for interval in case.label.intervals:
        if duration_s is None:
            raise UsageError(
                f"{path} is a picture, but its label has times.",
                next_step="leave start and end empty for pictures",
            )
        if interval.start_s >= duration_s:
            raise UsageError(
                f"{path} lasts {duration_s:.1f} s, but a label starts at {interval.start_s:g} s.",
                evidence=[
                    "A spreadsheet may turn 1:30 into 01:30:00, which is an hour and a half."
                ],
                next_step="write the times in seconds",
            )
    return replace(case, duration_s=duration_s)
