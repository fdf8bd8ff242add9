"""Asking the model about labelled files, through the code that `watch` runs."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path

from jetson_kit.errors import InputError
from jetson_kit.evaluation.cases import Case, Scene
from jetson_kit.evaluation.labels import Truth
from jetson_kit.evaluation.model import ModelUnderTest, TimedAnswer
from jetson_kit.media.frames import with_aspect
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.watch.checking import checks
from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.checking.verdicts import Verdict
from jetson_kit.watch.checking.views import View, with_close_ups
from jetson_kit.watch.sampling.blindness import DESCRIPTIONS, BlindnessDetector
from jetson_kit.watch.sampling.change import FINE, Shrinker, watched_cells
from jetson_kit.watch.sampling.frames import SAMPLE_S, Frame, RecentFrames
from jetson_kit.watch.sampling.places import PlaceFinder, holds
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import WHOLE, Corners

_ROUNDING_S = 1e-3


@dataclass(frozen=True, eq=False)
class ScoredFrame:
    case: Case
    offset_s: float
    truth: Truth
    judgement: Judgement
    calls: tuple[TimedAnswer, ...] = ()

    @property
    def score(self) -> float | None:
        return self.judgement.score

    def answer_at(self, threshold: float) -> Verdict:
        if self.score is None:
            return self.judgement.verdict
        return checks.scored(self.score, threshold).verdict


def file_key(path: Path) -> list[object]:
    """Changes with the file."""
    try:
        found = path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return [str(path.resolve()), found.st_size, found.st_mtime_ns]


def frames_of(case: Case) -> Generator[Frame, None, None]:
    """Every frame of its file, in the shape that its camera's settings give."""
    with closing(recorded_frames(case.label.path)) as frames:
        for pixels, offset_s in frames:
            shaped = with_aspect(pixels, case.scene.aspect)
            yield Frame(shaped, datetime.now(timezone.utc), offset_s)


def frame_at(case: Case, offset_s: float) -> Frame:
    """The first frame from that time, or else the last one."""
    with closing(frames_of(case)) as frames:
        for frame in frames:
            if frame.offset_s >= offset_s:
                break
    return frame


def score_file(
    cases: Sequence[Case], model: ModelUnderTest, every_s: float
) -> Iterator[ScoredFrame]:
    """The cases are of one file. A frame's rules are asked back to back, as in `watch`."""
    file = [*file_key(cases[0].label.path), cases[0].scene.aspect]
    watched = watched_cells(WHOLE, next(filter(None, (case.scene.ignore for case in cases)), ()))
    shrinker, detector = Shrinker(), BlindnessDetector(watched, live=False)
    recent = RecentFrames(max(case.rule.window or 0 for case in cases))
    places = _Places(cases)

    def follow(frame: Frame) -> None:
        places.see(frame)
        if recent.seconds:
            recent.add(frame)

    for frame, due in _due_frames(cases, every_s, follow):
        blindness = detector.see(shrinker.cells(frame.video()), frame.offset_s, digest=int)
        moment = _Moment(model, file, frame, recent)
        for case in due:
            truth = case.truth_at(frame.offset_s)
            if blindness and case.scene.detect_blindness:
                # `watch` would not ask either.
                blind = Judgement("unknown", None, f"It {DESCRIPTIONS[blindness]}.")
                yield ScoredFrame(case, frame.offset_s, truth, blind)
            else:
                judgement, calls = moment.judge(case, places.of(case))
                places.note(case, judgement)
                yield ScoredFrame(case, frame.offset_s, truth, judgement, calls)


class _Places:
    """Where each rule with `zoom` looks closely, as a clip goes by."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._finders = {
            scene: PlaceFinder(watched_cells(scene.region, scene.ignore, FINE), scene.sensitivity)
            for scene in {case.scene for case in cases if case.rule.zoom}
        }
        self._found: dict[Scene, tuple[Corners, ...]] = {}
        self._trouble_at: dict[Case, Corners | None] = {}
        self._shrinker, self._seen_s = Shrinker(FINE), -math.inf

    def see(self, frame: Frame) -> None:
        if self._finders and frame.offset_s >= self._seen_s + 0.95 * SAMPLE_S:
            cells, self._seen_s = self._shrinker.cells(frame.video()), frame.offset_s
            self._found = {k: each.see(cells, frame.offset_s) for k, each in self._finders.items()}

    def of(self, case: Case) -> tuple[Corners, ...]:
        found = self._found.get(case.scene, ()) if case.rule.zoom else ()
        known = self._trouble_at.get(case)
        return found if not known or any(holds(each, known) for each in found) else (known, *found)

    def note(self, case: Case, judgement: Judgement) -> None:
        """A close-up that alerts is repeated until it no longer does."""
        self._trouble_at[case] = judgement.close_up if judgement.verdict == case.rule.when else None


class _Moment:
    """One frame's checks. Each question's answer is kept by itself, whichever rules share it."""

    def __init__(
        self, model: ModelUnderTest, file: object, frame: Frame, recent: RecentFrames
    ) -> None:
        self._model, self._file, self._frame, self._recent = model, file, frame, recent
        self._views: dict[object, View] = {}
        self._sent: set[object] = set()
        self._answers: dict[object, TimedAnswer] = {}

    def judge(
        self, case: Case, places: Sequence[Corners]
    ) -> tuple[Judgement, tuple[TimedAnswer, ...]]:
        """Every close-up is asked about, so that the score holds for any threshold."""
        calls: list[TimedAnswer] = []
        looks = {place: self._look(case, place, calls) for place in (None, *places)}
        if any(each.score is None for each in looks.values()):
            return with_close_ups(case.rule, places, looks.__getitem__), tuple(calls)
        most_alarming = max if case.rule.when == "yes" else min
        place = most_alarming(looks, key=lambda each: looks[each].score or 0)
        return replace(looks[place], close_up=place), tuple(calls)

    def _look(self, case: Case, place: Corners | None, calls: list[TimedAnswer]) -> Judgement:
        rule = case.rule
        scores: list[float] = []
        for question in (rule.question, *(clue.question for clue in rule.clues)):
            calls.append(self._answer(case, place, question))
            if (judgement := calls[-1].judgement).score is None:
                return Judgement("unknown", reason="A clue got no score.") if scores else judgement
            scores.append(judgement.score)
        return checks.from_scores(rule, scores)

    def _answer(self, case: Case, place: Corners | None, question: str) -> TimedAnswer:
        rule = case.rule
        shown = case.scene.region, rule.window, rule.max_pixels

        def ask() -> Judgement:
            if shown not in self._views:
                frames = [*(self._recent.last(rule.window) if rule.window else ()), self._frame]
                self._views[shown] = View(frames, case.scene.region, rule.max_pixels)
            self._sent.add((shown, place))
            alone = Rule(name=rule.name, alert=question, think=rule.think)
            return checks.judge(self._model.client, alone, self._views[shown].media(place))

        if (check := (shown, place, question, rule.think)) not in self._answers:
            key = [self._file, self._frame.offset_s, *check]
            self._answers[check] = self._model.answer(key, ask, (shown, place) not in self._sent)
        return self._answers[check]


def _due_frames(
    cases: Sequence[Case], every_s: float, follow: Callable[[Frame], None]
) -> Iterator[tuple[Frame, list[Case]]]:
    """`follow` gets every frame, due or not."""
    due_s = [case.first_check_s() for case in cases]
    frame = None
    with closing(frames_of(cases[0])) as frames:
        for frame in frames:
            follow(frame)
            now_s = frame.offset_s + _ROUNDING_S
            if due := [index for index, at_s in enumerate(due_s) if at_s <= now_s]:
                for index in due:
                    due_s[index] += every_s * (1 + (now_s - due_s[index]) // every_s)
                yield frame, [cases[index] for index in due]
    # A clip that is shorter than a rule's window is asked about once, whole.
    unasked = [
        case for case, at_s in zip(cases, due_s, strict=True) if at_s == case.first_check_s()
    ]
    if frame and unasked:
        yield frame, unasked
