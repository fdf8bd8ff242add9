"""Asking the model about labelled files, through the code that `watch` runs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from av import VideoFrame

from jetson_kit.client.api import Client, PreparedMedia
from jetson_kit.evaluation.labels import Label, Truth
from jetson_kit.evaluation.saved_answers import SavedAnswers
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.watch.checking import checks
from jetson_kit.watch.checking.verdicts import Verdict
from jetson_kit.watch.sampling.blindness import DESCRIPTIONS, BlindnessDetector
from jetson_kit.watch.sampling.change import Shrinker, watched_cells
from jetson_kit.watch.sampling.frames import Frame, RecentFrames
from jetson_kit.watch.settings import CameraSettings, Rule
from jetson_kit.watch.settings.regions import WHOLE, Region

_ROUNDING_S = 1e-3


@dataclass(frozen=True)
class Case:
    """One rule on one file."""

    rule: Rule
    label: Label
    region: Region
    duration_s: float | None
    """None for a picture."""
    camera: CameraSettings | None = None

    def first_check_s(self) -> float:
        return self.rule.window or 0

    def expected_checks(self, every_s: float) -> int:
        return max(1, math.ceil(((self.duration_s or 0) - self.first_check_s()) / every_s))


@dataclass(frozen=True)
class ScoredFrame:
    case: Case
    offset_s: float
    truth: Truth
    answer: Verdict
    score: float | None
    reason: str

    def answer_at(self, threshold: float) -> Verdict:
        return self.answer if self.score is None else checks.scored(self.score, threshold).verdict


def score_file(
    path: Path, cases: Sequence[Case], client: Client, every_s: float, saved: SavedAnswers | None
) -> Iterator[ScoredFrame]:
    """A frame's rules are asked back to back with the same bytes, as in `watch`."""
    found = path.stat()
    file = [str(path.resolve()), found.st_size, found.st_mtime_ns]
    camera = next(filter(None, (case.camera for case in cases)), None)
    watched = watched_cells(WHOLE, camera.ignore if camera else ())
    shrinker, detector = Shrinker(), BlindnessDetector(watched, live=False)
    for frame, recent, due in _due_frames(path, cases, every_s):
        assert isinstance(frame.pixels, VideoFrame)
        blindness = detector.see(shrinker.cells(frame.pixels), frame.offset_s, digest=int)
        prepared: dict[tuple[Region, float | None], PreparedMedia] = {}
        for case in due:
            rule, view = case.rule, (case.region, case.rule.window)
            check = [file, frame.offset_s, view, rule.question, rule.think]
            if blindness and (camera is None or camera.detect_blindness):
                # `watch` would not ask either.
                judgement = checks.Judgement("unknown", None, f"It {DESCRIPTIONS[blindness]}.")
            elif saved and (known := saved.get(check)):
                judgement = known
            else:
                if view not in prepared:
                    frames = recent.last(rule.window) if rule.window else [frame]
                    prepared[view] = checks.prepare(frames, case.region)
                judgement = checks.judge(client, rule, prepared[view])
                if saved and judgement.verdict != "unknown":
                    saved.put(check, judgement)
            truth = case.label.answer_at(frame.offset_s, rule.window or 0)
            yield ScoredFrame(
                case, frame.offset_s, truth, judgement.verdict, judgement.score, judgement.reason
            )


def _due_frames(
    path: Path, cases: Sequence[Case], every_s: float
) -> Iterator[tuple[Frame, RecentFrames, list[Case]]]:
    recent = RecentFrames(max(case.rule.window or 0 for case in cases))
    due_s = [case.first_check_s() for case in cases]
    frame = None
    with closing(recorded_frames(path)) as frames:
        for pixels, offset_s in frames:
            frame, now_s = (
                Frame(pixels, datetime.now(timezone.utc), offset_s),
                offset_s + _ROUNDING_S,
            )
            if recent.seconds:
                recent.add(frame)
            if due := [index for index, at_s in enumerate(due_s) if at_s <= now_s]:
                for index in due:
                    due_s[index] += every_s * (1 + (now_s - due_s[index]) // every_s)
                yield frame, recent, [cases[index] for index in due]
    # A clip that is shorter than a rule's window is asked about once, whole.
    unasked = [
        case for case, at_s in zip(cases, due_s, strict=True) if at_s == case.first_check_s()
    ]
    if frame and unasked:
        yield frame, recent, unasked
