"""The threads that ask the model: as many as the server has sequences."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from jetson_kit.backoff import Backoff
from jetson_kit.client.api import Client, PreparedMedia
from jetson_kit.client.errors import BrokenReplyError, ServerUnavailableError
from jetson_kit.client.protocol import ALERT_PRIORITY, PRIORITY_HEADER
from jetson_kit.errors import AccessError, KitError, UsageError
from jetson_kit.events import WarningEvent
from jetson_kit.watch.checking.checks import Judgement, explain, judge, prepare
from jetson_kit.watch.journal.backlog import HeldFrames
from jetson_kit.watch.monitor.coordinator import Coordinator
from jetson_kit.watch.monitor.reports import DraftLine
from jetson_kit.watch.monitor.results import ResultRecorder
from jetson_kit.watch.monitor.scheduler import ScheduledCheck
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import Region
from jetson_kit.watch.settings.rules import DEFAULT_THRESHOLD

FIRST_CONTACT_S = 15.0
"""How long files wait for a server that has never answered and is not starting."""
MOST_WORKERS = 8

_SILENCE_S = 120.0
# A frame that brings the engine down must not do so for ever.
_MOST_BROKEN_REPLIES = 3


class InferenceWorkers:
    def __init__(
        self,
        shared: Coordinator,
        results: ResultRecorder,
        spawn: Callable[[Callable[[], None]], object],
        *,
        unattended: bool,
    ) -> None:
        self.answered = self.failed = 0
        self.last_error: KitError | None = None
        self._shared, self._results, self._spawn = shared, results, spawn
        self._unattended = unattended
        self._server: tuple[str | None, str | None] = None, None
        self._clients: dict[bool, Client] = {}
        self._workers = self._broken_replies = 0
        self._backoff = Backoff(0.25, 5.0, factor=1.5)
        self._down_since = self._retry_at = 0.0
        self._warned_of = ""
        self._without_scores: set[str] = set()

    def connect(self, url: str | None, model: str | None) -> None:
        """Checks under way finish on the old clients, which close when they are collected."""
        urgent = {PRIORITY_HEADER: ALERT_PRIORITY}
        self._clients = {
            is_urgent: Client(url, model=model, timeout=_SILENCE_S, headers=headers)
            for is_urgent, headers in ((True, urgent), (False, None))
        }
        self._server = url, model

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def grow(self, sequences: int) -> None:
        self._shared.sequences = min(sequences, MOST_WORKERS)
        while self._workers < self._shared.sequences:
            self._workers += 1
            self._spawn(self._work)

    def _work(self) -> None:
        while self._run_next():
            self._shared.reporter.flush()
            self._shared.store_backlog()

    def _run_next(self) -> bool:
        if (check := self._take()) is None:
            return False
        shared, rule = self._shared, check.stream.rule
        client = self._clients[bool(rule.alert) and not check.late]
        started = shared.clock()
        try:
            if check.media.prepared is None:
                check.media.prepared = _prepare(check.entry.frames, check.stream.region)
            judgement = judge(client, rule, check.media.prepared)
            sequences, seconds = client.sequences, shared.clock() - started
        except KitError as error:
            with shared.lock:
                lines = self._fail(check, error)
        else:
            with shared.lock:
                check.media.is_cached = True
                self._succeed(sequences, seconds)
                self._warn_of_an_unused_threshold(rule, judgement)
                self._wait_for_turn(check)
                lines = self._results.record(check, judgement)
        if lines is not None:
            explained = [self._explain(client, check, line) for line in lines]
            with shared.lock:
                if not shared.stopped:
                    self._results.publish(check, explained)
        return True

    def _take(self) -> ScheduledCheck | None:
        shared = self._shared
        with shared.lock:
            while not shared.stopped:
                pause_s = self._retry_at - shared.clock()
                has_room = len(shared.scheduler.running) < shared.sequences
                if pause_s <= 0 and has_room and (check := shared.scheduler.take()):
                    return check
                shared.lock.wait(pause_s if pause_s > 0 else None)
        return None

    def _wait_for_turn(self, check: ScheduledCheck) -> None:
        """Lines about files come out in the order in which their checks were taken."""
        shared, scheduler = self._shared, self._shared.scheduler
        shared.lock.wait_for(
            lambda: shared.stopped or not scheduler.in_order or scheduler.running[0] is check
        )

    def _succeed(self, sequences: int, seconds: float) -> None:
        if self._results.end_outage():
            self._shared.note("The server answers.")
        self.answered += 1
        self._broken_replies, self._warned_of = 0, ""
        self._backoff.reset()
        self._shared.load.count_answer(self._shared.clock(), seconds)
        self.grow(sequences)
        self._shared.lock.notify_all()

    def _warn_of_an_unused_threshold(self, rule: Rule, judgement: Judgement) -> None:
        is_by_prose = judgement.score is None and judgement.verdict != "unknown"
        is_affected = rule.alert and not rule.think and rule.threshold != DEFAULT_THRESHOLD
        if is_by_prose and is_affected and rule.name not in self._without_scores:
            self._without_scores.add(rule.name)
            text = f"The server gives no scores, so the threshold of {rule.name} has no effect."
            self._shared.reporter.post(WarningEvent(text))

    def _explain(
        self, client: Client, check: ScheduledCheck, line: DraftLine
    ) -> tuple[DraftLine, Frame | None]:
        """An alert goes out even if its reason or its picture cannot be had."""
        frame, judgement = None, line.entry.judgement
        with suppress(KitError):
            frame = line.frames.load()[-1] if line.frames else None
            if frame and judgement and judgement.score is not None:
                own = check.media.prepared if line.entry is check.entry else None
                media = own or _prepare(line.frames, check.stream.region)
                reason = explain(client, line.check.rule, media, judgement)
                line = replace(line, check=replace(line.check, reason=reason))
        return line, frame

    def _fail(self, check: ScheduledCheck, error: KitError) -> list[DraftLine] | None:
        if self._shared.stopped:
            return None
        self._broken_replies += isinstance(error, BrokenReplyError) and not self._is_a_repeat()
        is_outage = isinstance(error, ServerUnavailableError | AccessError | UsageError)
        if is_outage and self._broken_replies < _MOST_BROKEN_REPLIES:
            self._sit_out(check, error)
            return None
        self.failed += 1
        self.last_error, self._broken_replies = error, 0
        self._wait_for_turn(check)
        return self._results.record_failure(check, _in_one_line(error))

    def _is_a_repeat(self) -> bool:
        """One crash breaks every check that was under way."""
        return self._shared.clock() < self._retry_at

    def _sit_out(self, check: ScheduledCheck, error: KitError) -> None:
        now = self._shared.clock()
        if self._shared.server_error is None:
            self._down_since = now
        self._results.put_back(check, _in_one_line(error))
        self._retry_at = now + self._backoff.next_pause()
        if self._is_a_mistake(error, now - self._down_since):
            raise error
        if error.message != self._warned_of:
            self._warned_of = error.message
            self._shared.reporter.post(WarningEvent(f"{error}\n  Waiting for the server."))
        if isinstance(error, AccessError):
            # A server that started after us may have made its key since.
            self.connect(*self._server)

    def _is_a_mistake(self, error: KitError, down_s: float) -> bool:
        """Somebody at a terminal is better told of a wrong key, URL or model than kept waiting."""
        if self._unattended or self.answered:
            return False
        if not isinstance(error, ServerUnavailableError):
            return True
        only_files = self._shared.scheduler.in_order
        return only_files and error.retry_after is None and down_s > FIRST_CONTACT_S


def _prepare(held: HeldFrames | None, region: Region) -> PreparedMedia:
    assert held is not None
    *window, frame = held.load()
    return prepare(window or [frame], region)


def _in_one_line(error: KitError) -> str:
    return " ".join([error.message, *error.evidence])
