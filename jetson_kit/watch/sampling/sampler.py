"""From one camera's frames to those that deserve a check. Five a second are compared. Pure."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

import numpy as np
from av import VideoFrame

from jetson_kit.media.frames import is_stretched, with_aspect
from jetson_kit.watch.sampling.blindness import Blindness, BlindnessDetector
from jetson_kit.watch.sampling.change import FINE, Cells, Shrinker, watched_cells
from jetson_kit.watch.sampling.frames import SAMPLE_S, Frame, HeldFrames, RecentFrames
from jetson_kit.watch.sampling.picker import ChangePicker, IntervalPicker, SelectedFrame, Trigger
from jetson_kit.watch.sampling.places import PlaceFinder
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import WHOLE, Corners, Region
from jetson_kit.watch.settings.sources import WatchedSource

JOURNAL = 0
"""The key under which frames are selected for the journal. Rules have higher ones."""
STALE_S = 5.0
"""Without a frame for this long, no answer counts as current."""

_JOURNAL_HEARTBEAT_S = 600.0
_REPEAT_LEVELS, _LONGEST_REPEAT_S = 4, 0.9

_Shot = tuple[HeldFrames, tuple[Corners, ...]]


@dataclass(frozen=True)
class Watch:
    """What the monitor wants of a camera. The same key again changes that."""

    camera: int
    source: WatchedSource
    rules: Mapping[int, Rule]
    keeps: bool = False
    """Whether to select frames for the journal too."""
    compresses: bool = False
    """Whether the frames that it holds become JPEGs, which trades time for memory."""


@dataclass(frozen=True)
class LookAgain:
    """Select a frame for a rule by then, changed or not. Without a time, start afresh."""

    camera: int
    rule: int
    offset_s: float | None


@dataclass(frozen=True)
class Selection:
    rule: int
    frames: HeldFrames
    trigger: Trigger
    novelty: float = 0.0
    unchanged_s: float = -math.inf
    places: tuple[Corners, ...] = ()


@dataclass(frozen=True)
class Sampled:
    """A frame was compared."""

    camera: int
    time: datetime
    offset_s: float
    read_at: float
    selections: tuple[Selection, ...] = ()
    unchanged_s: Mapping[int, float] = field(default_factory=dict)
    """For each rule: until then, the scene was as in the frame that it last selected."""
    blindness: Blindness | None = None
    size: tuple[int, int] | None = None
    is_stretched: bool = False
    interval_s: float = 0.0
    """The usual time between a live camera's frames."""


class _Selector:
    """Selects for one rule, or for the journal, which keeps all that a rule would notice."""

    def __init__(self, key: int, watch: Watch) -> None:
        camera, rule = watch.source.settings, watch.rules.get(key)
        self.key, self.rule, self.sight = key, rule, _sight(key, watch)
        self.window = rule.window if rule else None
        regions, self.zooms = self.sight
        fineness = FINE if self.zooms else 1
        watched = np.logical_or.reduce([watched_cells(r, camera.ignore, fineness) for r in regions])
        heartbeat_s = camera.heartbeat if rule else _JOURNAL_HEARTBEAT_S
        self.picker: IntervalPicker[_Shot] | ChangePicker[_Shot] = (
            IntervalPicker(camera.every)
            if camera.every
            else ChangePicker(watched, heartbeat_s, camera.sensitivity, self.window)
        )
        self._places = PlaceFinder(watched, camera.sensitivity) if rule and self.zooms else None

    def see(self, frames: HeldFrames, cells: Cells) -> Selection | None:
        offset_s = frames.frame.offset_s
        places = self._places.see(cells, offset_s) if self._places else ()
        return self._selection(self.picker.see((frames, places), offset_s, cells))

    def finish(self) -> Selection | None:
        return self._selection(self.picker.finish())

    def keep_step(self) -> Selection | None:
        return self._selection(self.picker.keep_step())

    def _selection(self, picked: SelectedFrame[_Shot] | None) -> Selection | None:
        if picked is None:
            return None
        frames, places = picked.frame
        return Selection(
            self.key, frames, picked.trigger, picked.novelty, picked.unchanged_s, places
        )


class Sampler:
    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.shown: Frame | None = None
        """The frame just sampled, unless it looks like one of the last second."""
        self._selectors: dict[int, _Selector] = {}
        self._shrinker, self._fine_shrinker = Shrinker(), Shrinker(FINE)
        self._recent = RecentFrames(0)
        self._due_s = -math.inf
        self._distinct: tuple[float, Cells] | None = None
        self._detector = self._new_detector()
        self._is_blind = False
        self.obey(watch)

    def obey(self, order: Watch | LookAgain) -> None:
        if isinstance(order, Watch):
            self._follow(order)
        elif selector := self._selectors.get(order.rule):
            if order.offset_s is None:
                self._restart(selector)
            else:
                selector.picker.check_again(order.offset_s)

    def is_due(self, offset_s: float) -> bool:
        """A fixed interval may ask for a frame between two samples."""
        pickers = (each.picker for each in self._seeing())
        return offset_s >= self._due_s or any(
            isinstance(picker, IntervalPicker) and picker.is_due(offset_s) for picker in pickers
        )

    def shaped(self, frame: Frame) -> Frame:
        aspect = self.watch.source.settings.aspect_ratio
        return replace(frame, pixels=with_aspect(frame.video(), aspect)) if aspect else frame

    def sample(self, frame: Frame, read_at: float) -> Sampled:
        frame, offset_s = self.shaped(frame), frame.offset_s
        self._due_s = offset_s + 0.95 * SAMPLE_S
        video = frame.video()
        cells, detector = self._shrinker.cells(video), self._detector
        blindness = detector.see(cells, offset_s, partial(_digest, video)) if detector else None
        self.shown = None if self._is_repeat(cells, offset_s) else frame
        unchanged_s = self._unchanged_s()
        selections = []
        if blindness and not self._is_blind:
            blinded = [each for each in self._selectors.values() if not _sees_blind(each)]
            selections += [found for each in blinded if (found := each.finish())]
            for selector in blinded:
                self._restart(selector)
        self._is_blind = blindness is not None
        selections += self._select(frame, video, read_at, cells)
        return Sampled(
            *(self.watch.camera, frame.time, offset_s, read_at, tuple(selections)),
            unchanged_s if blindness else self._unchanged_s(),
            blindness,
            (video.width, video.height),
            is_stretched(video),
        )

    def finish(self) -> tuple[Selection, ...]:
        """The changes that were under way when the frames stopped."""
        return tuple(found for each in self._selectors.values() if (found := each.finish()))

    def restart(self) -> None:
        """Later frames are a new scene."""
        self._recent.clear()
        for selector in list(self._selectors.values()):
            self._restart(selector)

    def _follow(self, watch: Watch) -> None:
        """A rule that has changed selects the next frame, so that new settings show at once."""
        before, self.watch = self.watch, watch
        if before.source.settings != watch.source.settings:
            self._selectors, self._detector = {}, self._new_detector()
        wanted: dict[int, Rule | None] = {**watch.rules, **({JOURNAL: None} if watch.keeps else {})}
        self._selectors = {
            key: known
            if (known := self._selectors.get(key))
            and (_asked(known.rule), known.sight) == (_asked(rule), _sight(key, watch))
            else _Selector(key, watch)
            for key, rule in wanted.items()
        }
        self._recent.seconds = max((each.window or 0 for each in watch.rules.values()), default=0)

    def _new_detector(self) -> BlindnessDetector | None:
        source = self.watch.source
        if not source.settings.detect_blindness:
            return None
        return BlindnessDetector(watched_cells(WHOLE, source.settings.ignore), live=source.is_live)

    def _restart(self, selector: _Selector) -> None:
        self._selectors[selector.key] = _Selector(selector.key, self.watch)

    def _seeing(self) -> list[_Selector]:
        return [
            each for each in self._selectors.values() if _sees_blind(each) or not self._is_blind
        ]

    def _unchanged_s(self) -> dict[int, float]:
        return {key: each.picker.unchanged_s for key, each in self._selectors.items()}

    def _select(
        self, frame: Frame, video: VideoFrame, read_at: float, cells: Cells
    ) -> list[Selection]:
        if self._recent.seconds:
            self._recent.add(frame)
        else:
            self._recent.clear()
        selectors = self._seeing()
        held = {
            window: HeldFrames((*(self._recent.last(window) if window else ()), frame), read_at)
            for window in {each.window for each in selectors}
        }
        fine = self._fine_shrinker.cells(video) if any(each.zooms for each in selectors) else cells
        seen = (each.see(held[each.window], fine if each.zooms else cells) for each in selectors)
        selections = [each for each in seen if each]
        selections += _keep_journal_in_step(selectors, selections)
        if self.watch.compresses:
            candidates = (shot[0] for each in selectors if (shot := each.picker.candidate))
            for frames in {*candidates, *(each.frames for each in selections)}:
                frames.compress()
        return selections

    def _is_repeat(self, cells: Cells, offset_s: float) -> bool:
        if self._distinct:
            since_s, before = self._distinct
            is_recent = 0 <= offset_s - since_s < _LONGEST_REPEAT_S
            if is_recent and np.abs(cells.astype(np.int16) - before).max() <= _REPEAT_LEVELS:
                return True
        self._distinct = offset_s, cells
        return False


def _keep_journal_in_step(
    selectors: list[_Selector], selections: list[Selection]
) -> list[Selection]:
    """In steady motion it would pick the frames between a rule's, and those have no scores."""
    rules = (each for each in selectors if each.rule and each.rule.alert and not each.window)
    journal, leader = next((s for s in selectors if s.key == JOURNAL), None), next(rules, None)
    if not (journal and leader and any(each.rule == leader.key for each in selections)):
        return []
    return [found] if (found := journal.keep_step()) else []


def _sight(key: int, watch: Watch) -> tuple[set[Region], bool]:
    """The regions in which a change counts, and whether a small one does."""
    own = watch.source.settings.region
    rules = watch.rules.values() if key == JOURNAL else [watch.rules[key]]
    regions = {rule.region or own for rule in rules} | ({own} if key == JOURNAL else set())
    return regions, any(rule.zoom for rule in rules)


def _sees_blind(selector: _Selector) -> bool:
    """Captions go on for a blind camera."""
    return selector.rule is not None and selector.rule.alert is None


def _asked(rule: Rule | None) -> Rule | None:
    """Without what has no bearing on its answers."""
    return rule and rule.model_copy(update={"name": "", "cameras": None, "fitted": None})


def _digest(video: VideoFrame) -> int:
    """Of the first plane, without the padding of its rows, which a decoder leaves undefined."""
    plane = video.planes[0]
    rows = np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)
    width = plane.width * (1 if video.format.is_planar else video.format.padded_bits_per_pixel // 8)
    return zlib.crc32(np.ascontiguousarray(rows[:, :width]).data)
