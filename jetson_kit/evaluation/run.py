"""Testing rules on labels. The command line, the dashboard and a retest all come through here."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jetson_kit.errors import InputError
from jetson_kit.evaluation.cases import Case, case_of, with_duration
from jetson_kit.evaluation.fitted import with_record
from jetson_kit.evaluation.improving import Search, search
from jetson_kit.evaluation.labels import Label, is_turned_for, labels_for
from jetson_kit.evaluation.model import ModelUnderTest
from jetson_kit.evaluation.offers import StandingOffer
from jetson_kit.evaluation.results import RuleResult, summarize
from jetson_kit.evaluation.scoring import ScoredFrame, score_file
from jetson_kit.evaluation.trials import trials_for
from jetson_kit.events import Emit, Note, Progress, WarningEvent, ignore
from jetson_kit.media.clips import probe_clip
from jetson_kit.media.kinds import kind_of
from jetson_kit.media.recordings import check_recording
from jetson_kit.watch.settings import CameraSettings, Rule


@dataclass(frozen=True)
class TestedRule:
    result: RuleResult
    fitted: Rule | None
    """With the recommended threshold. None for a rule that was not shown to work."""
    search: Search | None
    """Only if a better rule was looked for."""


@dataclass(frozen=True)
class Evaluation:
    model: str
    every_s: float
    """The longest interval between two checks of a clip."""
    rules: list[TestedRule]
    skipped: dict[Path, str]
    """The files that could not be read, and why."""
    are_wordings: bool

    @property
    def winner(self) -> int | None:
        """The index of the best of several wordings, if any is better than chance."""
        merits = {
            n: (each.result.expected.balanced_accuracy, each.result.auc or 0)
            for n, each in enumerate(self.rules)
            if each.result.better_than_chance
        }
        is_a_contest = self.are_wordings and len(self.rules) > 1
        return max(merits, key=merits.__getitem__, default=None) if is_a_contest else None


def cases_for(
    labels: Sequence[Label],
    rules: Sequence[Rule],
    cameras: Sequence[CameraSettings] = (),
    *,
    are_wordings: bool = True,
    emit: Emit = ignore,
) -> list[list[Case]]:
    """Each rule's. `are_wordings` says that the rules may be ways to ask one question."""
    found = []
    for rule in rules:
        own = labels_for(rule, labels, () if are_wordings else rules)
        cases = [case_of(rule, each, cameras, turned=is_turned_for(each, rule)) for each in own]
        if rule.fitted and any(case.turned for case in cases):
            emit(Note(f'The labels of {rule.name} are read as answers to "{rule.fitted.question}"'))
        if not cases:
            raise nothing_labelled(rule)
        found.append(cases)
    return found


def evaluate(
    cases: Sequence[Sequence[Case]],
    model: ModelUnderTest,
    *,
    every_s: float = 1.0,
    most_frames: int | None = None,
    tries: Sequence[str] | None = None,
    emit: Emit = ignore,
) -> Evaluation:
    """Ask each rule about each picture, and about a frame of each clip every `every_s`.

    A clip that would give over `most_frames` is checked at a multiple of that interval.
    With `tries`, even an empty list, a better rule is looked for. To stop, raise from `emit`.
    """
    files = _Files(emit)
    opened = files.opened(cases)
    trials = [[] if tries is None else trials_for(each, tries, model, emit) for each in opened]
    variants = [
        replace(case, rule=trial.rule)
        for own, its_trials in zip(opened, trials, strict=True)
        for trial in its_trials
        for case in own
    ]
    # All of a picture's questions go together, so that the server works on it only once.
    every = [*(case for own in opened for case in own), *variants]
    frames, longest_s = files.scored(every, model, every_s, most_frames)
    tested = []
    for own, its_trials in zip(opened, trials, strict=True):
        rule = own[0].rule
        if all(each.truth == "unsure" for each in frames[id(rule)]):
            raise nothing_labelled(rule)
        result = summarize(rule, frames[id(rule)])
        found = None
        if tries is not None:
            scored = {trial: frames[id(trial.rule)] for trial in its_trials}
            found = search(result, scored, [frame for each in frames.values() for frame in each])
        readable = [case for case in own if case.label.path not in files.skipped]
        tested.append(_recorded(result, found, readable, model, longest_s))
    shares_labels = len({frozenset(case.label for case in own) for own in opened}) == 1
    return Evaluation(model.name, longest_s, tested, files.skipped, shares_labels)


def _recorded(
    result: RuleResult,
    found: Search | None,
    cases: list[Case],
    model: ModelUnderTest,
    every_s: float,
) -> TestedRule:
    """Gives the rules that are offered their record of what they were fitted on."""
    fitted = None
    if result.better_than_chance:
        threshold = result.rule.threshold if result.threshold is None else result.threshold
        rule, right = result.rule.model_copy(update={"threshold": threshold}), result.expected
        fitted = with_record(rule, cases, model, every_s=every_s, right=right.balanced_accuracy)
    if found and (best := found.best):
        standing = StandingOffer(model.saved, cases, best.rule.question)
        if best.beats_chance or standing.holds():
            standing.keep()
            share = best.held_out.balanced_accuracy
            rule = with_record(
                best.rule, cases, model, every_s=every_s, right=share, turned=best.turned
            )
            found = replace(found, best=replace(best, rule=rule), is_offered=True)
    return TestedRule(result, fitted, found)


class _Files:
    """Reads the labelled files, and leaves out those that are damaged."""

    def __init__(self, emit: Emit) -> None:
        self.skipped: dict[Path, str] = {}
        self._emit = emit

    def opened(self, cases: Sequence[Sequence[Case]]) -> list[list[Case]]:
        wanted = [
            [case for case in own if case.label.answer != "unsure" or case.label.intervals]
            for own in cases
        ]
        paths = dict.fromkeys(case.label.path for own in wanted for case in own)
        durations: dict[Path, float | None] = {}
        for number, path in enumerate(paths, 1):
            try:
                durations[path] = _duration(path)
            except InputError as error:
                self._skip(path, error)
            self._emit(Progress("Files", number, len(paths), in_bytes=False))
        found = [
            [with_duration(c, durations[c.label.path]) for c in own if c.label.path in durations]
            for own in wanted
        ]
        for own, readable in zip(cases, found, strict=True):
            if not readable:
                raise nothing_labelled(own[0].rule)
        return found

    def scored(
        self, cases: Sequence[Case], model: ModelUnderTest, every_s: float, most_frames: int | None
    ) -> tuple[dict[int, list[ScoredFrame]], float]:
        """The frames by the `id` of their rule, and the longest interval between two checks."""
        of_file: dict[Path, list[Case]] = defaultdict(list)
        for case in cases:
            of_file[case.label.path].append(case)
        steps_s = {path: _step_s(each[0], every_s, most_frames) for path, each in of_file.items()}
        total = sum(case.expected_checks(steps_s[case.label.path]) for case in cases)
        frames: list[ScoredFrame] = []
        for path, its_cases in of_file.items():
            try:
                for frame in score_file(its_cases, model, steps_s[path]):
                    frames.append(frame)
                    self._emit(Progress("Checks", min(len(frames), total - 1), total, False))
            except InputError as error:
                self._skip(path, error)
        self._emit(Progress("Checks", len(frames), len(frames), in_bytes=False))
        of_rule: dict[int, list[ScoredFrame]] = defaultdict(list)
        for frame in (each for each in frames if each.case.label.path not in self.skipped):
            of_rule[id(frame.case.rule)].append(frame)
        return of_rule, max(steps_s.values())

    def _skip(self, path: Path, error: InputError) -> None:
        self.skipped[path] = error.message
        self._emit(WarningEvent(f"{error.message} It is left out."))


def _step_s(case: Case, every_s: float, most_frames: int | None) -> float:
    frames = (case.duration_s or every_s) / every_s
    return every_s * math.ceil(frames / most_frames) if most_frames else every_s


def _duration(path: Path) -> float | None:
    if kind_of(path) == "clip":
        return probe_clip(path).duration_s
    check_recording(path)
    return None


def nothing_labelled(rule: Rule) -> InputError:
    return InputError(
        f"No readable picture or frame is labelled yes or no for: {rule.question}",
        next_step="check the labels and their files",
    )
