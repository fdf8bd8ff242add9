"""A search: the rule engine over footage, with kept answers, progress and a way to stop."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from itertools import groupby

from jetson_kit.client.api import Client
from jetson_kit.errors import ServerError, UsageError
from jetson_kit.events import Emit, ignore
from jetson_kit.find.findings import Findings, NearMisses
from jetson_kit.find.footage import Footage, journal_footage
from jetson_kit.find.kept import KeptAnswers, KeptPictures
from jetson_kit.find.results import FoundEvent, SearchProgress, SearchResult, SourceCoverage
from jetson_kit.host.home import Home
from jetson_kit.media.addresses import expand
from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.checking.views import View
from jetson_kit.watch.events import CheckResult, Outage
from jetson_kit.watch.history.folders import find_folder
from jetson_kit.watch.replay import replay
from jetson_kit.watch.sampling.frames import Frame, Still
from jetson_kit.watch.settings import CameraSettings, Rule
from jetson_kit.watch.threads import start_thread

_PROGRESS_EVERY_S = 0.5
_FIRST_ESTIMATE_S = 3.0
_SILENCE_S = 120.0
# An engine that restarts takes some minutes, and the gateway says so.
_START_S = 600.0


class _Stopped(Exception):
    pass


def search_journal(
    home: Home,
    name: str,
    rule: Rule,
    cameras: Sequence[CameraSettings] = (),
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    url: str | None = None,
    model: str | None = None,
    on_event: Callable[[FoundEvent], None] = lambda event: None,
    on_progress: Callable[[SearchProgress], None] = lambda progress: None,
    emit: Emit = ignore,
    stop: threading.Event | None = None,
) -> SearchResult:
    """Of one watcher. `cameras` give their regions, and the rule may name which are searched."""
    footage = journal_footage(home, name, rule.cameras, cameras, (since, until))
    search = Search(home, rule, footage, on_event, on_progress, emit, stop)
    search.run(url, model)
    return search.result()


class Search:
    """`result` gives what has been found, also after `run` has raised or was stopped."""

    def __init__(
        self,
        home: Home,
        rule: Rule,
        footage: Sequence[Footage],
        on_event: Callable[[FoundEvent], None],
        on_progress: Callable[[SearchProgress], None],
        emit: Emit,
        stop: threading.Event | None = None,
    ) -> None:
        if rule.alert is None:
            raise UsageError(
                f"The rule {rule.name} writes captions, so it has no events to find.",
                next_step='give a yes-or-no question, such as "Is there a red car?"',
            )
        # A cooldown spares a phone. A search wants every visit.
        self._rule = rule.model_copy(update={"cooldown": 0})
        self._folder, self._footage, self._emit = find_folder(home), footage, emit
        self._on_event, self._on_progress = on_event, on_progress
        self._stop = stop or threading.Event()
        self._pictures, self._misses = KeptPictures(self._folder, emit), NearMisses()
        self._events: list[FoundEvent] = []
        self._coverage: list[SourceCoverage] = []
        self._answers: KeptAnswers | None = None
        self._view: View | None = None
        self._finished = self._frames = 0
        self._is_cut = False
        self._done_s, self._reached_s = 0.0, -math.inf
        self._total_s = sum(each.seconds for each in footage)
        self._began = self._reported_at = time.monotonic()

    def run(self, url: str | None, model: str | None) -> None:
        url, ended = url and expand(url), threading.Event()
        client = Client(url, model=model, timeout=_SILENCE_S, wait=_START_S, emit=self._emit)

        def hang_up_on_a_stop() -> None:
            while not (ended.wait(0.2) or self._stop.is_set()):
                pass
            client.close()

        start_thread(hang_up_on_a_stop, "find")
        try:
            with client, closing(KeptAnswers(self._folder, client, url, self._stop)) as answers:
                self._answers, self._began = answers, time.monotonic()
                for footage in self._footage:
                    self._search(footage)
        except (_Stopped, ServerError):
            if not self._stop.is_set():
                raise
        finally:
            ended.set()

    def result(self) -> SearchResult:
        unreached = [
            coverage
            for footage in self._footage[self._finished :]
            for coverage in self._findings(footage).coverage(-math.inf)
        ]
        parts = [part for footage in self._footage for part in footage.parts]
        return SearchResult(
            self._rule.question,
            self._rule.when,
            self._rule.threshold,
            events=tuple(sorted(self._events, key=lambda e: e.began.timestamp() if e.began else 0)),
            misses=self._misses.found(self._pictures.save),
            coverage=(*self._coverage, *unreached),
            calls=self._answers.calls if self._answers else 0,
            reused=self._answers.reused if self._answers else 0,
            unanswered=self._answers.unanswered if self._answers else 0,
            stopped=self._is_cut or bool(unreached),
            errors=tuple(part.problem for part in parts if part.problem and part.is_damaged),
        )

    def _search(self, footage: Footage) -> None:
        findings = self._findings(footage)
        self._reached_s, self._frames, self._is_cut = -math.inf, 0, True
        try:
            for is_break, unbroken in groupby(footage.frames(), lambda frame: frame is None):
                if not is_break:
                    self._replay(footage, unbroken, findings)
            self._is_cut = False
        finally:
            self._coverage += findings.coverage(self._reached_s if self._is_cut else math.inf)
            self._finished += 1
            self._done_s += footage.seconds

    def _replay(
        self, footage: Footage, frames: Iterator[Frame | Still | None], findings: Findings
    ) -> None:
        try:
            followed = self._followed(footage, frames, findings)
            for event in replay(footage.source, [self._rule], followed, self._answer):
                if isinstance(event, CheckResult):
                    findings.add(event, self._view.frame if self._view else None)
                elif isinstance(event, Outage):
                    findings.add_outage(event)
        finally:
            findings.end(self._reached_s)

    def _answer(self, rule: Rule, view: View) -> Judgement:
        assert self._answers
        self._view = view
        return self._answers.answer(rule, view)

    def _followed(
        self, footage: Footage, frames: Iterator[Frame | Still | None], findings: Findings
    ) -> Iterator[Frame | Still]:
        for number, each in enumerate(filter(None, frames)):
            if self._stop.is_set():
                raise _Stopped
            frame = each.frame if isinstance(each, Still) else each
            if number == 0:
                findings.begin(frame)
            yield each
            until_s = each.until_s if isinstance(each, Still) else frame.offset_s
            self._reached_s = min(until_s, footage.parts[-1].last_s)
            self._frames += 1
            if time.monotonic() > self._reported_at + _PROGRESS_EVERY_S:
                self._report(footage)
        # A file's last frame shows until its end.
        if (part := footage.part_at(self._reached_s)).path and not part.problem:
            self._reached_s = max(self._reached_s, part.last_s)

    def _report(self, footage: Footage) -> None:
        self._reported_at = now = time.monotonic()
        if footage.count:
            within_s = footage.seconds * min(self._frames / footage.count, 1)
        else:
            within_s = min(self._reached_s - footage.parts[0].first_s, footage.seconds)
        done_s, spent_s = self._done_s + max(within_s, 0), now - self._began
        can_tell = done_s and spent_s >= _FIRST_ESTIMATE_S
        left_s = spent_s * (self._total_s - done_s) / done_s if can_tell else None
        calls = self._answers.calls if self._answers else 0
        self._on_progress(SearchProgress(done_s, self._total_s, left_s, calls))

    def _findings(self, footage: Footage) -> Findings:
        return Findings(footage, self._rule, self._misses, self._pictures.save, self._found)

    def _found(self, event: FoundEvent) -> None:
        self._events.append(event)
        self._on_event(event)
