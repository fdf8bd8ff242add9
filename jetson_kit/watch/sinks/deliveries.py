"""Everything that a watch sends: from the engine's events to one worker for each receiver."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from jetson_kit.errors import KitError
from jetson_kit.events import Emit, WarningEvent, ignore
from jetson_kit.host.home import Home
from jetson_kit.watch.events import (
    AlertCleared,
    AlertExplained,
    AlertRaised,
    CheckResult,
    Gap,
    Outage,
    RulesApplied,
    RuleSwitched,
    WatchEvent,
)
from jetson_kit.watch.history.folders import watcher_folder
from jetson_kit.watch.history.running import Figures
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.sinks import messages
from jetson_kit.watch.sinks.base import Document, QueuedEvent
from jetson_kit.watch.sinks.delivery import DeliveryWorker
from jetson_kit.watch.sinks.discovery import Controls, Entity, Overview
from jetson_kit.watch.sinks.failures import Undelivered
from jetson_kit.watch.sinks.outboxes import Outboxes
from jetson_kit.watch.sinks.registry import sinks_for


def check_outputs(settings: WatchSettings, folder: Path) -> None:
    """Raises for an address that cannot be used. It connects to nothing."""
    sinks_for(settings, "check", folder, Controls(), ignore)


def probe_receivers(
    settings: WatchSettings, name: str, folder: Path
) -> Iterator[tuple[str, bool, str]]:
    """For `watch --check`: each receiver's name, whether it works, and what was seen."""
    for sink in sinks_for(settings, name, folder, Controls(), ignore):
        with closing(sink):
            try:
                yield sink.name, True, sink.probe()
            except Undelivered as error:
                yield sink.name, False, str(error)


class Deliveries:
    """One thread calls it, and any may read its `figures`. Only `close` waits for a receiver.

    Nothing is sent before the first `RulesApplied`. Relative paths start from `folder`.
    """

    def __init__(
        self,
        settings: WatchSettings,
        name: str,
        folder: Path,
        emit: Emit,
        switch_rule: Callable[[str, bool], None] | None = None,
    ) -> None:
        self._name, self._folder, self._emit = name, folder, emit
        self._home = Home.current()
        self._controls = Controls(lambda: self._overview, switch_rule)
        self._overview = Overview()
        self._outboxes = Outboxes(watcher_folder(self._home, name) / "outbox", name, emit)
        self._workers: list[DeliveryWorker] = []
        self._replaced: list[DeliveryWorker] = []
        self._status_at = float("-inf")
        try:
            self._use(settings)
        except BaseException:
            self._outboxes.close()
            raise

    def post(self, event: WatchEvent, picture: Path | None = None) -> None:
        """`picture` goes with a raised alert."""
        match event:
            case CheckResult():
                self._post_check(event.document())
            case AlertRaised(check=check):
                raised = QueuedEvent(check.document(), check.rule.question, _text(picture))
                self._post_event(raised, sentence_follows=True)
            case AlertExplained(check=check, sentence=sentence):
                document = messages.explanation(check, sentence) if sentence else None
                explained = QueuedEvent(document, check.rule.question) if document else None
                for worker in self._workers:
                    worker.post_sentence(check.id or "", explained)
            case AlertCleared(check=check):
                self._post_event(QueuedEvent(check.document(), check.rule.question))
            case Outage():
                self._post_event(QueuedEvent(messages.outage(event)))
            case Gap():
                self._post_event(QueuedEvent(messages.gap(event)))
            case RuleSwitched(rule=rule, on=on) if rule in self._overview.switched_on:
                self._overview = replace(
                    self._overview, switched_on={**self._overview.switched_on, rule: on}
                )
            case RulesApplied():
                self._apply(event)

    def post_summary(self, title: str, body: str, picture: Path | None = None) -> None:
        self._post_event(QueuedEvent(messages.digest(title, body), picture=_text(picture)))

    def update(self, figures: Figures) -> None:
        """Takes the figures of `status`, about once a second."""
        health = messages.health(figures)
        known = {source: health.get(source, old) for source, old in self._overview.health.items()}
        self._overview = replace(self._overview, health=known)
        every_s = self._settings.webhook and self._settings.webhook.status_every
        if every_s and figures["cameras"] and time.monotonic() >= self._status_at + every_s:
            self._status_at = time.monotonic()
            self._post_check(messages.status(figures, self._home))

    def figures(self) -> list[Document]:
        return [worker.figures() for worker in self._workers]

    def close(self, timeout_s: float | None) -> None:
        """With None, it waits for the last try."""
        deadline = time.monotonic() + (timeout_s or 0)
        for worker in self._workers:
            worker.finish()
        for worker in self._workers:
            worker.close(None if timeout_s is None else max(0, deadline - time.monotonic()))
        self._workers = []
        self._outboxes.close()

    def _apply(self, applied: RulesApplied) -> None:
        entities = tuple(Entity(s, rule.name, bool(rule.alert)) for s, rule in applied.pairs)
        old, former = self._overview, {new: old for old, new in applied.renamed_rules.items()}
        sources = dict.fromkeys([*(entity.source for entity in entities), None])
        rules = [entity.rule for entity in entities] if self._controls.switch_rule else []
        self._overview = Overview(
            entities,
            {source: old.health.get(source, {"ok": None}) for source in sources},
            {rule: old.switched_on.get(former.get(rule, rule), True) for rule in rules},
        )
        if _tables(applied.settings) != _tables(self._settings):
            try:
                self._use(applied.settings)
            except KitError as error:
                self._emit(WarningEvent(f"{error}\n  The outputs stay as they were."))
        for worker in self._workers:
            server = worker.sink.destination.server
            worker.start(after=[w for w in self._replaced if w.sink.destination.server == server])
        self._replaced.clear()

    def _use(self, settings: WatchSettings) -> None:
        sinks = sinks_for(settings, self._name, self._folder, self._controls, self._emit)
        outboxes = self._outboxes.of(sinks)
        old = {(w.sink.name, w.sink.destination, w.sink.settings): w for w in self._workers}
        self._workers = [
            old.get((sink.name, sink.destination, sink.settings))
            or DeliveryWorker(sink, outbox, self._name, self._emit)
            for sink, outbox in zip(sinks, outboxes, strict=True)
        ]
        for worker in old.values():
            if worker not in self._workers:
                worker.finish(replaced=True)
                self._replaced.append(worker)
        self._settings = settings

    def _post_event(self, event: QueuedEvent, *, sentence_follows: bool = False) -> None:
        for worker in self._workers:
            worker.post_event(event, sentence_follows=sentence_follows)

    def _post_check(self, check: Document) -> None:
        for worker in self._workers:
            worker.post_check(check)


def _tables(settings: WatchSettings) -> tuple[object, ...]:
    return settings.mqtt, settings.webhook, settings.notify


def _text(path: Path | None) -> str | None:
    return str(path) if path else None
