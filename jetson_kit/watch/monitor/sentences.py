"""The model's sentence for each alert. It is fetched when no check waits, and gives way to one."""

import math
from collections import deque
from dataclasses import dataclass, replace

from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.checking.views import View
from jetson_kit.watch.events import AlertExplained, CheckResult
from jetson_kit.watch.monitor.messages import Effect, Explain, Explained, GiveWay
from jetson_kit.watch.monitor.streams import RuleStream
from jetson_kit.watch.sampling.frames import HeldFrames

MOST_WAITING = 32

# Visitors come in groups, and a sentence that must give way at once has only wasted the model.
_QUIET_S = 0.5
_LONGEST_WAIT_S = 600.0
_MOST_TRIES = 2


@dataclass
class _Wanted:
    stream: RuleStream
    check: CheckResult
    frames: HeldFrames
    judgement: Judgement
    since: float
    tries: int = 0


class Sentences:
    def __init__(self, *, wanted: bool) -> None:
        self._are_wanted = wanted
        self._waiting: deque[_Wanted] = deque()
        self._running: tuple[Explain, _Wanted] | None = None
        self._quiet_from = -math.inf

    def __len__(self) -> int:
        return len(self._waiting) + (self._running is not None)

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def ask_for(
        self,
        stream: RuleStream,
        check: CheckResult,
        frames: HeldFrames | None,
        judgement: Judgement | None,
        now: float,
    ) -> list[Effect]:
        if not (self._are_wanted and frames and judgement) or judgement.score is None:
            return [AlertExplained(check, None)]
        self._waiting.append(_Wanted(stream, check, frames, judgement, now))
        self._quiet_from = now + _QUIET_S
        if len(self._waiting) > 2 * MOST_WAITING:
            return [AlertExplained(self._waiting.popleft().check, None)]
        return []

    def start(self, now: float, *, at_once: bool = False) -> list[Effect]:
        if self._running or not self._waiting or not (at_once or now >= self._quiet_from):
            return []
        wanted = self._waiting.popleft()
        rule = wanted.check.rule
        view = View(wanted.frames.frames, wanted.stream.region, rule.max_pixels)
        self._running = Explain(rule, view, wanted.judgement), wanted
        return [self._running[0]]

    def give_way(self, now: float) -> list[Effect]:
        self._quiet_from = now + _QUIET_S
        if self._running is None:
            return []
        (request, wanted), self._running = self._running, None
        self._waiting.appendleft(wanted)
        return [GiveWay(request)]

    def finish(self, outcome: Explained) -> list[Effect]:
        if self._running is None or self._running[0] is not outcome.request:
            return []
        wanted, self._running = self._running[1], None
        wanted.tries += 1
        if outcome.sentence is None and wanted.tries < _MOST_TRIES:
            self._waiting.append(wanted)
            return []
        sentence = None if outcome.sentence == wanted.check.reason else outcome.sentence
        if sentence and (raised := wanted.stream.raised) and raised.id == wanted.check.id:
            wanted.stream.raised = replace(raised, reason=sentence)
        return [AlertExplained(wanted.check, sentence)]

    def expire(self, now: float) -> list[Effect]:
        """A file's alerts can wait, since nobody is told of them as they happen."""
        old = [w for w in self._waiting if now - w.since > _LONGEST_WAIT_S and not w.check.is_file]
        for wanted in old:
            self._waiting.remove(wanted)
        return [AlertExplained(wanted.check, None) for wanted in old]
