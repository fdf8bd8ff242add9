"""Evaluating rules on labels. The command line and the dashboard both start here."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jetson_kit.client.api import Client
from jetson_kit.errors import InputError, UsageError
from jetson_kit.evaluation.labels import Label, labels_for
from jetson_kit.evaluation.results import RuleResult, as_document, summarize
from jetson_kit.evaluation.saved_answers import SavedAnswers
from jetson_kit.evaluation.scoring import Case, ScoredFrame, score_file
from jetson_kit.events import Emit, Progress, WarningEvent, ignore
from jetson_kit.media.clips import probe_clip
from jetson_kit.media.kinds import kind_of
from jetson_kit.media.recordings import check_recording
from jetson_kit.watch.settings import CameraSettings, Rule
from jetson_kit.watch.settings.regions import WHOLE, Region

FORMAT_VERSION = 1
_TASK = "Checks"


@dataclass(frozen=True)
class Evaluation:
    model: str
    every_s: float
    """The longest interval between two checks of a clip."""
    rules: list[RuleResult]
    skipped: dict[Path, str]
    """The files that could not be read, and why."""

    def document(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "model": self.model,
            "every_s": self.every_s,
            "rules": [as_document(each) for each in self.rules],
            "skipped": [{"file": str(path), "error": why} for path, why in self.skipped.items()],
        }


def evaluate(
    labels: Sequence[Label],
    rules: Sequence[Rule],
    client: Client,
    *,
    cameras: Sequence[CameraSettings] = (),
    are_wordings: bool = True,
    every_s: float = 1.0,
    most_frames: int | None = None,
    saved: SavedAnswers | None = None,
    emit: Emit = ignore,
) -> Evaluation:
    """Ask each rule about each picture, and about a frame of each clip every `every_s`.

    A clip that would give over `most_frames` is checked at a multiple of that interval.
    `are_wordings` says that the rules may be ways to ask one question.
    `cameras` give their regions to rules that have none. To stop early, raise from `emit`.
    """
    skipped: dict[Path, str] = {}

    def skip(path: Path, error: InputError) -> None:
        skipped[path] = error.message
        emit(WarningEvent(f"{error.message} It is left out."))

    wanted: dict[Path, list[Case]] = defaultdict(list)
    for rule in rules:
        for label in labels_for(rule, labels, () if are_wordings else rules):
            if label.answer != "unsure" or label.intervals:
                region, camera = _region(rule, label, cameras), _camera(rule, label, cameras)
                wanted[label.path].append(Case(rule, label, region, None, camera))
    cases: dict[Path, list[Case]] = {}
    for number, (path, parts) in enumerate(wanted.items(), 1):
        try:
            duration_s = _duration(path)
            cases[path] = [_checked(replace(part, duration_s=duration_s)) for part in parts]
        except InputError as error:
            skip(path, error)
        emit(Progress("Files", number, len(wanted), in_bytes=False))

    steps_s = {path: _step_s(each[0], every_s, most_frames) for path, each in cases.items()}
    total = sum(case.expected_checks(steps_s[path]) for path in cases for case in cases[path])
    frames: list[ScoredFrame] = []
    for path, of_file in cases.items():
        try:
            for frame in score_file(path, of_file, client, steps_s[path], saved):
                frames.append(frame)
                emit(Progress(_TASK, min(len(frames), total - 1), total, in_bytes=False))
        except InputError as error:
            skip(path, error)
    emit(Progress(_TASK, len(frames), len(frames), in_bytes=False))
    frames = [each for each in frames if each.case.label.path not in skipped]
    longest_s = max(steps_s.values(), default=every_s)
    return Evaluation(client.model, longest_s, [_result(rule, frames) for rule in rules], skipped)


def _step_s(case: Case, every_s: float, most_frames: int | None) -> float:
    frames = (case.duration_s or every_s) / every_s
    return every_s * math.ceil(frames / most_frames) if most_frames else every_s


def _duration(path: Path) -> float | None:
    if kind_of(path) == "clip":
        return probe_clip(path).duration_s
    check_recording(path)
    return None


def _checked(case: Case) -> Case:
    path, length_s = case.label.path, case.duration_s
    for interval in case.label.intervals:
        if length_s is None:
            raise UsageError(
                f"{path} is a picture, but its label has times.",
                next_step="leave start and end empty for pictures",
            )
        if interval.start_s >= length_s:
            raise UsageError(
                f"{path} lasts {length_s:.1f} s, but a label starts at {interval.start_s:g} s.",
                evidence=[
                    "A spreadsheet may turn 1:30 into 01:30:00, which is an hour and a half."
                ],
                next_step="write the times in seconds",
            )
    return case


def _region(rule: Rule, label: Label, cameras: Sequence[CameraSettings]) -> Region:
    if rule.region or not cameras:
        return rule.region or WHOLE
    covered = [each for each in cameras if rule.covers(each)]
    regions = {each.region for each in covered if label.camera in (None, each.name)}
    if len(regions) == 1:
        return regions.pop()
    if {each.region for each in covered} <= {WHOLE}:
        return WHOLE
    raise UsageError(
        f"The rule {rule.name} needs to know which camera took {label.path.name}, for its region.",
        evidence=[f"The cameras are: {', '.join(each.name or '(no name)' for each in covered)}."],
        next_step="add --camera NAME",
        alternatives=["give the labels file a camera column"],
    )


def _camera(rule: Rule, label: Label, cameras: Sequence[CameraSettings]) -> CameraSettings | None:
    """The one that took the file, where that is known."""
    possible = [each for each in cameras if rule.covers(each) and label.camera in (None, each.name)]
    return possible[0] if len(possible) == 1 else None


def _result(rule: Rule, frames: Sequence[ScoredFrame]) -> RuleResult:
    own = [each for each in frames if each.case.rule is rule]
    if all(each.truth == "unsure" for each in own):
        raise InputError(
            f"No readable picture or frame is labelled yes or no for: {rule.question}",
            next_step="check the labels and their files",
        )
    return summarize(rule, own)
