"""One pass over a log, which keeps what matters of its last start."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from jetson_kit.diagnose.lines import is_calm, is_code, message, unwrapped
from jetson_kit.diagnose.milestones import FIGURES, FRAMES, MILESTONES, Milestone, Stage, figures_in
from jetson_kit.diagnose.phrases import PhraseBook
from jetson_kit.diagnose.rule import FailureRule, Weight
from jetson_kit.diagnose.signs import LASTING, SHELL_KILL, SIGNS, Sign

_EXCEPTION = re.compile(r"[\s|]*[\w.]{0,120}(?:Error|Exception)(?::|$)|\s+Value error, ")
_COMPLAINT = re.compile(r"(?i)error\b|fatal|failed|panic")
# A server that is ready says such things of single requests, so they count only before that.
_MILD_COMPLAINT = re.compile(
    r"\b(?:err|ERR|Err)\b|(?i:denied|\b(?:cannot|can't|unable to|could ?n[o']t|abort|segfault))"
)
_MILD_STEMS = ("err", "denied", "cannot", "n't", "unable", "could not", "abort", "segfault")
_AFTERMATH = re.compile(r"CancelledError|EngineGenerateError|Failed with result")


class Quote(NamedTuple):
    line: str
    place: int = 0


class Trigger(NamedTuple):
    rule: FailureRule
    weight: Weight


@dataclass
class Match:
    rule: FailureRule
    weight: Weight
    quotes: list[Quote]


@dataclass
class Start:
    stage: Stage = Stage.NOTHING
    progress: Quote | None = None
    """The line that shows the stage."""
    whole: bool = False
    """The log began before the model loaded, so a line that it lacks was never printed."""
    frame: Stage | None = None
    figures: dict[str, int] = field(default_factory=dict)
    figure_lines: dict[str, Quote] = field(default_factory=dict)
    signs: dict[Sign, Quote] = field(default_factory=dict)
    failure: Match | None = None
    outlived: Match | None = None
    """A failure after which the start went on, unless two streams were saved out of order."""
    refusal: Match | None = None
    exception: Quote | None = None
    complaint: Quote | None = None
    last_line: Quote | None = None

    def went_on(self) -> None:
        starting = Stage.LOADING < self.stage < Stage.READY
        self.outlived = (self.failure or self.outlived) if starting else None
        self.failure = self.exception = self.complaint = self.frame = None
        if self.signs:
            self.signs = {sign: quote for sign, quote in self.signs.items() if sign in LASTING}


_Meaning = Sign | Milestone | re.Pattern[str] | Stage | Trigger


def _entries(rules: Iterable[FailureRule]) -> Iterator[tuple[str, _Meaning]]:
    """In the order in which the meanings of one line are acted on."""
    whole_line = (Sign.NOISE, Sign.ANSWERED)
    yield from ((phrase, sign) for sign in whole_line for phrase in SIGNS[sign])
    for milestone in MILESTONES:
        yield from ((phrase, milestone) for phrase in milestone.phrases)
    yield from ((phrase, re.compile(pattern)) for phrase, pattern in FIGURES.items())
    yield from FRAMES.items()
    for sign, phrases in SIGNS.items():
        if sign not in whole_line:
            yield from ((phrase, sign) for phrase in phrases)
    for rule in rules:
        yield from ((phrase, Trigger(rule, rule.weight)) for phrase in rule.phrases)
        weak = Trigger(rule, min(rule.weight, Weight.SYMPTOM))
        yield from ((phrase, weak) for phrase in rule.symptoms)


def last_start(lines: Iterable[str], rules: Iterable[FailureRule]) -> Start:
    if isinstance(lines, str):
        lines = [lines]
    book = PhraseBook(_entries(rules))
    scan = _Scan()
    previous = ""
    for line in unwrapped(lines):
        if line == previous:
            continue
        found = book.find(line)
        starting = scan.start.stage is not Stage.READY
        troubled = _may_complain(line) or (starting and _may_complain_mildly(line))
        if found or troubled:
            scan.read(line, previous, found, troubled)
        previous = line
    scan.start.last_line = Quote(previous) if previous else None
    return scan.start


def _may_complain(line: str) -> bool:
    """Much faster than a pattern. Without their first letters, words match in either case."""
    if "rror" in line or "ailed" in line or "xception" in line or "atal" in line:
        return True
    return "ERROR" in line or "FAILED" in line or "FATAL" in line or "anic" in line


def _may_complain_mildly(line: str) -> bool:
    lowered = line.lower()
    return any(word in lowered for word in _MILD_STEMS)


class _Scan:
    def __init__(self) -> None:
        self.start = Start()

    def read(
        self, line: str, previous: str, found: list[tuple[_Meaning, int]], troubled: bool
    ) -> None:
        if found and found[0][0] is Sign.NOISE:
            return
        if found and found[0][0] is Sign.ANSWERED:
            self._answer(line)
            return
        text = message(line)
        code = is_code(text, previous)
        best: tuple[Trigger, int] | None = None
        explained = False
        for meaning, place in found:
            if isinstance(meaning, Stage):
                if self.start.frame is None and not is_calm(line, place):
                    self.start.frame = meaning
            elif isinstance(meaning, Sign):
                # `docker inspect` indents its keys as a traceback does a string.
                if not code or meaning is Sign.OOM_KILL:
                    explained |= self._note(meaning, Quote(line, place), text)
            elif code:
                continue
            elif isinstance(meaning, Milestone):
                if not _EXCEPTION.match(text):
                    self._reach(meaning, Quote(line, place))
            elif isinstance(meaning, Trigger):
                heavier = best is None or meaning.weight > best[0].weight
                if heavier and self._counts(meaning, line, place):
                    best = meaning, place
            else:
                for name, value in figures_in(line, meaning).items():
                    self.start.figures[name] = value
                    self.start.figure_lines.setdefault(name, Quote(line, place))
        if best:
            self._find(best[0], Quote(line, best[1]))
        elif troubled and not code and not explained:
            self._complain(line, text)

    def _counts(self, trigger: Trigger, line: str, place: int) -> bool:
        if trigger.weight <= Weight.REQUEST:
            return True
        vague = trigger.weight < Weight.CAUSE and not trigger.rule.while_serving
        return not (vague and self.start.stage is Stage.READY) and not is_calm(line, place)

    def _reach(self, milestone: Milestone, quote: Quote) -> None:
        if milestone.once and milestone.stage <= self.start.stage:
            self.start = Start()
        start = self.start
        if milestone.rehearsed and start.whole and start.stage is Stage.PROFILING:
            return
        if milestone.stage > start.stage:
            start.whole = start.whole or milestone.stage < Stage.LOADING
            start.stage, start.progress, start.refusal = milestone.stage, quote, None
            start.went_on()

    def _answer(self, line: str) -> None:
        if self.start.stage is not Stage.READY:
            self.start.stage, self.start.progress = Stage.READY, Quote(line)
        self.start.went_on()

    def _note(self, sign: Sign, quote: Quote, text: str) -> bool:
        if sign is Sign.HARMLESS_END:
            if serving := self.start.stage is Stage.READY:
                self.start.complaint = None
            return serving
        if sign is Sign.KILLED_WORD:
            if not SHELL_KILL.search(text):
                return False
            sign = Sign.KILL
        self.start.signs.setdefault(sign, quote)
        return sign is not Sign.LLAMA_CPP

    def _find(self, trigger: Trigger, quote: Quote) -> None:
        rule, weight = trigger
        if weight <= Weight.REQUEST:
            held = self.start.refusal
            if held is None or weight >= held.weight:
                self.start.refusal = Match(rule, weight, [quote])
            if weight is Weight.REQUEST:
                self.start.exception = self.start.complaint = None
            return
        if rule.early and self._is_over(trigger):
            self.start = Start()
        held = self.start.failure
        if held and held.rule.kind == rule.kind:
            held.weight = max(held.weight, weight)
            if len(held.quotes) < 3:
                held.quotes.append(quote)
            else:
                held.quotes[-1] = quote
        elif held is None or weight > held.weight:
            self.start.failure = Match(rule, weight, [quote])

    def _is_over(self, trigger: Trigger) -> bool:
        start = self.start
        if Sign.EXIT in start.signs or Sign.KILL in start.signs:
            return True
        if start.stage is Stage.READY:
            return trigger.weight >= Weight.CAUSE
        if start.failure is None or start.failure.rule is trigger.rule:
            return False
        return Sign.DEATH in start.signs or trigger.weight >= Weight.CAUSE

    def _mild_complaint(self, line: str) -> re.Match[str] | None:
        is_first = self.start.complaint is None and self.start.stage is not Stage.READY
        return _MILD_COMPLAINT.search(line) if is_first else None

    def _complain(self, line: str, text: str) -> None:
        offset = len(line) - len(text)
        if _AFTERMATH.search(text):
            return
        if _EXCEPTION.match(text):
            # What fails while a dead engine is cleared away is not why it died.
            late = Sign.DEATH in self.start.signs and self.start.exception
            if not late and not is_calm(line, offset):
                self.start.exception = Quote(line)
        elif complaint := _COMPLAINT.search(line) or self._mild_complaint(line):
            place = max(offset, complaint.end())
            if not is_calm(line, place) and not text.startswith("Traceback"):
                self.start.complaint = Quote(line, complaint.start())
