"""The threads that ask the model. They decide nothing: each outcome goes back to the monitor."""

import queue
from collections.abc import Callable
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
    GiveWay,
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
        self.spare: list[Client] = []
        """Prose has a client to itself, so that closing it ends that question alone."""


class Workers:
    """There is one for each question that runs. `obey` never blocks."""

    def __init__(
        self, server: Server, post: Callable[[Answered | Failed | Explained], None]
    ) -> None:
        self.server, self._post = server, post
        self._orders: queue.SimpleQueue[tuple[Check | Explain, Server, Client] | None] = (
            queue.SimpleQueue()
        )
        self._idle: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._started = 0
        self._prose: dict[Check | Explain, Client] = {}

    def obey(self, order: WorkerOrder) -> None:
        server = self.server
        if isinstance(order, GiveWay):
            if asking := self._prose.pop(order.request, None):
                asking.close()
            return
        if isinstance(order, Check) and order.rule.alert:
            client = server.urgent if order.is_urgent else server.patient
        else:
            client = self._prose[order] = server.spare.pop() if server.spare else server.client()
        if self._idle.empty():
            self._started += 1
            start_thread(self._work, "model")
        else:
            self._idle.get()
        self._orders.put((order, server, client))

    def close(self) -> None:
        for _ in range(self._started):
            self._orders.put(None)
        server = self.server
        for client in (server.urgent, server.patient, *server.spare, *self._prose.copy().values()):
            client.close()

    def _work(self) -> None:
        while self._do(self._orders.get()):
            pass

    def _do(self, work: tuple[Check | Explain, Server, Client] | None) -> bool:
        """A function of its own, so that an idle worker holds no frame."""
        if work is None:
            return False
        order, server, client = work
        outcome = _ask(client, order) if isinstance(order, Check) else _explain(client, order)
        if self._prose.pop(order, None):
            server.spare.append(client)
        self._idle.put(None)
        self._post(outcome)
        if isinstance(outcome, Answered) and outcome.judgement.verdict == order.rule.when:
            # It may be kept a while, for its evidence and its sentence.
            outcome.check.frames.compress()
        return True


def _ask(client: Client, check: Check) -> Answered | Failed:
    try:
        return Answered(check, examine(client, check.rule, check.view), client.sequences)
    except KitError as error:
        retry_after_s = getattr(error, "retry_after", None)
        # Its traceback would keep the frame in memory until the next collection.
        error.__cause__ = error.__context__ = None
        return Failed(check, error.with_traceback(None), _fault(error), retry_after_s)


def _explain(client: Client, order: Explain) -> Explained:
    try:
        media = order.view.media(order.judgement.close_up)
        return Explained(order, explain(client, order.rule, media, order.judgement))
    except KitError:
        return Explained(order, None)


def _fault(error: KitError) -> Fault:
    if isinstance(error, AccessError | UsageError):
        return "mistake"
    if isinstance(error, ServerFullError):
        return "full"
    if isinstance(error, BrokenReplyError):
        return "broken"
    return "away" if isinstance(error, ServerUnavailableError) else "failed"
