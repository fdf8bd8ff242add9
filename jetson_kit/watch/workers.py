"""The threads that ask the model. They decide nothing: each outcome goes back to the monitor."""

import queue
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from jetson_kit.client.api import Client
from jetson_kit.client.errors import BrokenReplyError, ServerFullError, ServerUnavailableError
from jetson_kit.client.protocol import ALERT_PRIORITY, PRIORITY_HEADER
from jetson_kit.errors import AccessError, KitError, UsageError
from jetson_kit.watch.checking.checks import explain
from jetson_kit.watch.checking.views import examine
from jetson_kit.watch.monitor.messages import (
    Answered,
    Check,
    Explain,
    Explained,
    Failed,
    Fault,
    WorkerOrder,
)
from jetson_kit.watch.threads import start_thread

_SILENCE_S = 120.0


class Server:
    """Checks under way finish on their clients, which close when they are collected."""

    def __init__(self, url: str | None, model: str | None) -> None:
        self.address = url, model
        self.client = partial(Client, url, model=model, timeout=_SILENCE_S)
        self.urgent = self.client(headers={PRIORITY_HEADER: ALERT_PRIORITY})
        self.patient = self.client()


class Workers:
    """There is one for each check that runs. `obey` never blocks."""

    def __init__(
        self, server: Server, post: Callable[[Answered | Failed | Explained], None]
    ) -> None:
        self.server, self._post = server, post
        self._checks: queue.SimpleQueue[Check | None] = queue.SimpleQueue()
        self._idle: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._started = 0
        self._explaining: Client | None = None

    def obey(self, order: WorkerOrder) -> None:
        if isinstance(order, Check):
            if self._idle.empty():
                self._started += 1
                start_thread(self._work, "checks")
            else:
                self._idle.get()
            self._checks.put(order)
        elif isinstance(order, Explain):
            self._explaining = self.server.client()
            start_thread(partial(self._explain, self._explaining, order), "sentence")
        elif self._explaining:
            self._explaining.close()

    def close(self) -> None:
        for _ in range(self._started):
            self._checks.put(None)
        for client in filter(None, (self.server.urgent, self.server.patient, self._explaining)):
            client.close()

    def _work(self) -> None:
        while check := self._checks.get():
            outcome = self._ask(check)
            self._idle.put(None)
            self._post(outcome)
            if isinstance(outcome, Answered) and outcome.judgement.verdict == check.rule.when:
                # It may be kept a while, for its evidence and its sentence.
                check.frames.compress()
            del check, outcome

    def _ask(self, check: Check) -> Answered | Failed:
        server = self.server
        client = server.urgent if check.is_urgent else server.patient
        try:
            return Answered(check, examine(client, check.rule, check.view), client.sequences)
        except KitError as error:
            retry_after_s = getattr(error, "retry_after", None)
            # Its traceback would keep the frame in memory until the next collection.
            error.__cause__ = error.__context__ = None
            return Failed(check, error.with_traceback(None), _fault(error), retry_after_s)

    def _explain(self, client: Client, order: Explain) -> None:
        sentence = None
        with client, suppress(KitError):
            media = order.view.media(order.judgement.close_up)
            sentence = explain(client, order.rule, media, order.judgement)
        self._post(Explained(order, sentence))


def _fault(error: KitError) -> Fault:
    if isinstance(error, AccessError | UsageError):
        return "mistake"
    if isinstance(error, ServerFullError):
        return "full"
    if isinstance(error, BrokenReplyError):
        return "broken"
    return "away" if isinstance(error, ServerUnavailableError) else "failed"
