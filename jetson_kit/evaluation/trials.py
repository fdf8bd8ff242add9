"""What `--improve` tries: other questions, on each kind of picture that the rule could send."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jetson_kit.errors import InputError
from jetson_kit.evaluation.cases import Case
from jetson_kit.evaluation.labels import Interval, plain
from jetson_kit.evaluation.model import ModelUnderTest
from jetson_kit.evaluation.proposals import EXAMPLES_PER_ANSWER, ask_for_questions
from jetson_kit.evaluation.scoring import file_key, frame_at
from jetson_kit.events import Emit, Progress
from jetson_kit.planning.sizes import MIN_IMAGE_PIXELS
from jetson_kit.watch.checking.checks import prepare
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import crop

Example = tuple[Case, Interval]


@dataclass(frozen=True, eq=False)
class Trial:
    rule: Rule
    """The user's rule with one question, and perhaps another picture."""
    examples: tuple[Example, ...] = ()
    """What the model was shown when it suggested the question. Empty if the user gave it."""


def trials_for(
    cases: Sequence[Case], tries: Sequence[str], model: ModelUnderTest, emit: Emit
) -> list[Trial]:
    """`cases` are those of one rule. The rule as it stands is not among its trials."""
    rule = cases[0].rule
    given = [rule.question, *(clue.question for clue in rule.clues), *tries]
    questions: dict[str, tuple[str, tuple[Example, ...]]] = {}
    for question in given:
        questions.setdefault(plain(question), (question, ()))
    for question, example in _suggested(cases, model, emit):
        first, examples = questions.get(plain(question), (question, ()))
        if plain(question) not in map(plain, given):
            questions[plain(question)] = first, (*examples, example)
    pictures: list[dict[str, object]] = [{}]
    if smaller := _smaller_size(cases[0], model):
        pictures.append({"max_pixels": smaller})
    # A close-up's place is found from motion, and it cannot show that a thing is missing.
    if not rule.zoom and rule.when == "yes" and any(case.duration_s for case in cases):
        pictures.append({"zoom": True})
    trials = [
        Trial(rule.model_copy(update={"alert": question, "clues": (), **picture}), examples)
        for picture in pictures
        for question, examples in questions.values()
    ]
    return [each for each in trials if each.rule != rule]


def _suggested(
    cases: Sequence[Case], model: ModelUnderTest, emit: Emit
) -> Iterator[tuple[str, Example]]:
    examples = [*_examples(cases, "yes"), *_examples(cases, "no")]
    for number, example in enumerate(examples):
        emit(Progress("Asking the model for questions", number, len(examples), in_bytes=False))
        yield from ((question, example) for question in _questions_on(*example, model))
    emit(Progress("Asking the model for questions", len(examples), len(examples), in_bytes=False))


def _examples(cases: Sequence[Case], answer: str) -> list[Example]:
    """The first ones, so that later labels do not change which questions are tried."""
    of_group: dict[object, Example] = {}
    for case in cases:
        for stretch in (each for each in case.stretches if each.answer == answer):
            of_group.setdefault(case.group, (case, stretch))
    return list(of_group.values())[:EXAMPLES_PER_ANSWER]


def _questions_on(case: Case, stretch: Interval, model: ModelUnderTest) -> list[str]:
    rule, path, region = case.rule, case.label.path, case.scene.region
    middle_s = (stretch.start_s + stretch.end_s) / 2 if case.duration_s else 0

    def ask() -> list[str]:
        try:
            frame = frame_at(case, middle_s)
        except InputError:
            return []
        picture = prepare([frame], region, rule.max_pixels)
        return ask_for_questions(model.client, rule.question, picture)

    try:
        file = file_key(path)
    except InputError:
        return []
    return model.once(["questions", file, middle_s, region, rule.max_pixels, rule.question], ask)


def _smaller_size(case: Case, model: ModelUnderTest) -> int | None:
    """Half the width and height, unless the server would only scale that up again."""
    rule, path, region = case.rule, case.label.path, case.scene.region
    try:
        frame = frame_at(case, 0)
    except InputError:
        return None
    width, height = crop(frame.picture(), region).size
    pixels = min(width * height, model.setup.pixels_for(rule))
    if (smaller := max(pixels // 4, MIN_IMAGE_PIXELS)) > pixels / 2:
        return None

    def count_tokens() -> list[int]:
        pictures = (prepare([frame], region, most) for most in (rule.max_pixels, smaller))
        scores = (model.client.score(rule.question, each) for each in pictures)
        return [each.usage.prompt_tokens if each.usage else 0 for each in scores]

    whole, less = model.once(["tokens", file_key(path), region, pixels], count_tokens)
    return None if 0 < whole <= less else smaller
