"""The right answers for pictures and clips."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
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

    def stretches(self, duration_s: float) -> list[Interval]:
        """The whole clip, cut wherever its answer changes."""
        steps = defaultdict[float, Counter[Truth]](Counter)
        for each in self.intervals:
            steps[min(each.start_s, duration_s)][each.answer] += 1
            steps[min(each.end_s, duration_s)][each.answer] -= 1
        found: list[Interval] = []
        covering = Counter[Truth]()
        for start_s, end_s in pairwise(sorted({0.0, duration_s, *steps})):
            covering.update(steps[start_s])
            answer = "unsure" if covering["unsure"] else next(iter(+covering), self.answer)
            if found and found[-1].answer == answer:
                start_s = found.pop().start_s
            found.append(Interval(start_s, end_s, answer))
        return found


def opposite(answer: Truth) -> Truth:
    return "no" if answer == "yes" else "yes" if answer == "no" else answer


def answers_rule(label: Label, rule: Rule) -> bool:
    fitted_for = rule.fitted and rule.fitted.question
    names = [rule.name, rule.question, *([fitted_for] if fitted_for else [])]
    return plain(label.question or "") in map(plain, names)


def is_turned_for(label: Label, rule: Rule) -> bool:
    """Whether the label answers a question that `--improve` turned round to make the rule."""
    if not (rule.fitted and rule.fitted.turned):
        return False
    asked, before = plain(label.question or ""), plain(rule.fitted.question or rule.question)
    return asked == before or asked != plain(rule.question)


def questions_in(labels: Sequence[Label]) -> list[str]:
    return list({plain(each.question): each.question for each in labels if each.question}.values())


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


def plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip("?")
