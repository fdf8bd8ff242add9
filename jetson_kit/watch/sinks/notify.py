"""Alerts to phones, chats and mail, through Apprise."""

import re
from collections.abc import Iterator
from datetime import datetime

from jetson_kit.events import Emit, WarningEvent
from jetson_kit.media.addresses import expand
from jetson_kit.watch.settings.outputs import NotifySettings
from jetson_kit.watch.sinks.apprise_targets import Target, targets_of
from jetson_kit.watch.sinks.base import OUTAGE_EVENTS, QueuedEvent, Sink

_TITLES = {
    "raised": "Alert",
    "cleared": "Cleared",
    "explained": "More on the alert",
    "gap": "Frames were not checked",
}
_TYPES = {"raised": "warning", "cleared": "success", "recovered": "success"}
_TYPES |= {"explained": "info", "digest": "info"}
# Chats act on @everyone, <!channel>, <#channel>, <https://address|label> and [label](address).
_ACTIVE_IN_CHATS = re.compile(r"@|<(?=[!#]|\w+:)|\](?=\()")


def notifiers(settings: NotifySettings, watcher: str, emit: Emit) -> Iterator["Notifier"]:
    for number, typed in enumerate(settings.urls, 1):
        targets = targets_of(expand(typed).strip(), number)
        for place, target in enumerate(targets, 1):
            # Any part of the URL may be its secret, even the host.
            which = f", recipient {place}" if len(targets) > 1 else ""
            name = f"notify URL {number} ({target.service_name}{which})"
            yield Notifier(settings, target, name, watcher, emit)


class Notifier(Sink):
    """One recipient, so that one who cannot be reached does not make another get copies."""

    # Nobody wants thousands of old messages on a phone.
    most_waiting = 100

    def __init__(
        self, settings: NotifySettings, target: Target, name: str, watcher: str, emit: Emit
    ) -> None:
        self.name, self.destination, self.settings = name, target.destination, settings
        self.events = (
            *("raised", "digest"),
            *(["cleared"] if settings.cleared else []),
            *(OUTAGE_EVENTS if settings.outages else []),
        )
        self._target, self._watcher, self._emit = target, watcher, emit
        self._shortfall: str | None = None

    def send_event(self, event: QueuedEvent) -> None:
        title, body = describe(event, self._watcher)
        kind = _TYPES.get(event.alert["event"], "failure")
        shortfall = self._target.notify(title, body, kind, event.read_picture())
        if shortfall and shortfall != self._shortfall:
            self._shortfall = shortfall
            self._emit(WarningEvent(f"{self.name} took a message only in part: {shortfall}."))

    def probe(self) -> str:
        self._target.notify(f"Test from {self._watcher}", "Alerts will arrive here.", "info", None)
        return "a test message was sent"


def describe(event: QueuedEvent, watcher: str) -> tuple[str, str]:
    """A title and a body for a person to read."""
    fields = event.alert
    kind, source = fields["event"], fields.get("source")
    if kind == "digest":
        return _inert(fields["title"]), _inert(fields["message"])
    if kind in _TITLES:
        title = f"{_TITLES[kind]}: {fields['rule']} on {source}"
    else:
        what = f"Camera {source}" if source else "The model server"
        title = f"{what} {'works again' if kind == 'recovered' else 'is not working'}"
    time = datetime.fromisoformat(fields["time"]).astimezone()
    facts = [f"{time:%Y-%m-%d %H:%M:%S %Z}", watcher]
    if fields.get("score") is not None:
        facts.append(f"score {fields['score']:.2f}")
    if fields.get("late"):
        facts.append("found late")
    said = fields.get("reason") or (fields.get("message") if kind != "recovered" else None)
    body = "\n".join(filter(None, [event.question, said, ", ".join(facts)]))
    return " ".join(_inert(title).split()), _inert(body)


def _inert(text: str) -> str:
    """A model may repeat what a visitor holds up. A space of no width keeps that plain text."""
    return _ACTIVE_IN_CHATS.sub("\\g<0>\u200b", text.encode(errors="replace").decode())
