"""The right answers for pictures and clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jetson_kit.errors import UsageError
from jetson_kit.watch.settings import Rule

Truth = Literal["yes", "no", "unsure"]


@dataclass(frozen=True)
class Interval:
    start_s: float
    end_s: float
    answer: Truth


@dataclass(frozen=True)
class Label:
    path: Path
    answer: Truth
    """The right answer for a picture, or for a clip outside its `intervals`."""
    intervals: tuple[Interval, ...] = ()
    question: str | None = None
    """The question, or the name of the rule, that this answers. None is every rule."""
    camera: str | None = None
    """Whose region applies."""
    group: str | None = None
    """Files of one group are alike, so a threshold is never fitted on some and judged on others."""

    def answer_at(self, offset_s: float, window_s: float = 0) -> Truth:
        """A window that still shows the end of a yes is neither right nor wrong as a yes."""
        now = {each.answer for each in self.intervals if each.start_s <= offset_s < each.end_s}
        answer = "unsure" if "unsure" in now else next(iter(now), self.answer)
        lingers = any(
            each.answer != "no" and offset_s - window_s < each.end_s <= offset_s
            for each in self.intervals
        )
        return "unsure" if answer == "no" and lingers else answer


def answers_rule(label: Label, rule: Rule) -> bool:
    return _plain(label.question or "") in (_plain(rule.name), _plain(rule.question))


def questions_in(labels: Sequence[Label]) -> list[str]:
    return list({_plain(each.question): each.question for each in labels if each.question}.values())


def labels_for(rule: Rule, labels: Sequence[Label], distinct: Sequence[Rule] = ()) -> list[Label]:
    """If the labels answer only one question, every rule counts as a wording of it.

    Not so if that question is one of the `distinct` rules, such as those of a settings file.
    """
    questions = questions_in(labels)
    is_claimed = any(answers_rule(each, other) for other in distinct for each in labels)
    is_a_wording = len(questions) == 1 and not is_claimed
    own = [each for each in labels if each.question and (is_a_wording or answers_rule(each, rule))]
    taken = {each.path for each in own}
    found = own + [each for each in labels if not each.question and each.path not in taken]
    if not found:
        raise UsageError(
            f"No label answers the question: {rule.question}",
            evidence=questions[:10],
            next_step="ask one of those, or keep one question in a labels file to try new wordings",
        )
    return [
        each
        for each in found
        if not (each.camera and rule.cameras) or each.camera in (rule.cameras or ())
    ]


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip("?")
