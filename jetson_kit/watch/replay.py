"""The rule engine on frames of the past: the real sampler and monitor, with no thread."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.checking.views import View
from jetson_kit.watch.clock import Now, utc_now
from jetson_kit.watch.events import AlertCleared, AlertRaised, WatchEvent
from jetson_kit.watch.monitor.messages import Answered, Check, Edit, Message
from jetson_kit.watch.monitor.monitor import Monitor
from jetson_kit.watch.sampling.feeds import Ended, Interrupted
from jetson_kit.watch.sampling.frames import SAMPLE_S, Frame, Still
from jetson_kit.watch.sampling.sampler import LookAgain, Sampler, Watch
from jetson_kit.watch.settings import Rule, WatchSettings
from jetson_kit.watch.settings.sources import WatchedSource

Answer = Callable[[Rule, View], Judgement]

_SETTLES_S = 1.5
# Hours begin on a minute, and the offsets of the journal are POSIX times.
_MINUTE_S = 60


def replay(
    source: WatchedSource,
    rules: Sequence[Rule],
    frames: Iterable[Frame | Still | None],
    answer: Answer,
) -> Iterator[WatchEvent]:
    """`source` must be a file's. None among the frames is a time in which nothing was seen.

    An alert or a clear is followed by its check. No sentence is asked for.
    """
    player = _Player(source, rules, answer)
    yield from player.start()
    for frame in frames:
        if frame is None:
            yield from player.interrupt()
        elif isinstance(frame, Still):
            yield from player.hold(frame)
        else:
            yield from player.show(frame)
    yield from player.end()


class _Player:
    _sampler: Sampler

    def __init__(self, source: WatchedSource, rules: Sequence[Rule], answer: Answer) -> None:
        self._source, self._answer = source, answer
        self._rules = [rule.model_copy(update={"cameras": None}) for rule in rules]
        self._has_hours = any(rule.hours for rule in rules)
        self._shown_s = 0.0
        self._now = Now(0, utc_now())
        self._monitor = Monitor(self._now, explains=False)
        self._again_s: dict[int, float] = {}
        self._known: dict[str, tuple[object, Judgement]] = {}

    def start(self) -> Iterator[WatchEvent]:
        settings = WatchSettings(rule=self._rules)
        return self._send(Edit(settings, [self._source]))

    def show(self, frame: Frame) -> Iterator[WatchEvent]:
        if self._sampler.is_due(frame.offset_s):
            yield from self._send(self._sampler.sample(frame, 0))

    def hold(self, still: Still) -> Iterator[WatchEvent]:
        """It is shown until its change has settled, and then only when a rule asks for it."""
        first = replace(still.frame, pixels=still.frame.video())
        at_s = first.offset_s
        while True:
            self._shown_s = at_s
            later = first.time + timedelta(seconds=at_s - first.offset_s)
            yield from self._send(
                self._sampler.sample(replace(first, time=later, offset_s=at_s), 0)
            )
            if at_s >= still.until_s:
                break
            asked_s = min(
                (each for each in self._again_s.values() if each > at_s), default=math.inf
            )
            if self._has_hours:
                asked_s = min(asked_s, (at_s // _MINUTE_S + 1) * _MINUTE_S)
            is_settled = at_s > first.offset_s + _SETTLES_S
            at_s = min(max(asked_s if is_settled else 0, at_s + SAMPLE_S), still.until_s)
        # The frame was selected once already, so it must not be passed over for the next.
        yield from self._send(Interrupted(self._sampler.watch.camera, self._sampler.finish()))

    def interrupt(self) -> Iterator[WatchEvent]:
        camera = self._sampler.watch.camera
        yield from self._send(Interrupted(camera, self._sampler.finish()))
        yield from self._send(Interrupted(camera, is_break=True))
        self._sampler.restart()

    def end(self) -> Iterator[WatchEvent]:
        return self._send(Ended(self._sampler.watch.camera, self._sampler.finish()))

    def _send(self, message: Message) -> Iterator[WatchEvent]:
        messages = deque([message])
        while messages:
            for effect in self._monitor.handle(messages.popleft(), self._now):
                if isinstance(effect, Check):
                    messages.append(Answered(effect, self._judge(effect)))
                elif isinstance(effect, Watch):
                    self._sampler = Sampler(effect)
                elif isinstance(effect, LookAgain):
                    self._sampler.obey(effect)
                    self._again_s[effect.rule] = effect.offset_s or self._shown_s + SAMPLE_S
                elif isinstance(effect, WatchEvent):
                    yield effect
                    if isinstance(effect, AlertRaised | AlertCleared):
                        yield effect.check

    def _judge(self, check: Check) -> Judgement:
        """A still that is shown again is not asked about again."""
        rule, pixels = check.rule, check.view.frame.pixels
        seen, known = self._known.get(rule.name, (None, None))
        if known is None or seen is not pixels or rule.window or known.answer == "unknown":
            known = self._answer(rule, check.view)
        self._known[rule.name] = pixels, known
        return known
