"""What a sink is. A new one is a module with a class like this, and a line in `registry`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from jetson_kit.watch.settings.outputs import ReceiverSettings

Document = dict[str, Any]

ALERT_EVENTS = ("raised", "cleared")
OUTAGE_EVENTS = ("outage", "recovered", "gap")


@dataclass(frozen=True)
class QueuedEvent:
    """An alert, a clear or other news. The fields are the keys of an outbox's files."""

    alert: Document
    """What `watch --json` prints for it."""
    question: str = ""
    picture: str | None = None

    def read_picture(self) -> bytes | None:
        """None if none was saved, or if it has been deleted since."""
        try:
            return Path(self.picture).read_bytes() if self.picture else None
        except OSError:
            return None


@dataclass(frozen=True)
class Destination:
    """Who a sink sends to. Any part may be secret."""

    address: str
    """All of it. Each address has an outbox of its own."""
    server: str
    recipient: str
    """A path, a chat or a user. An edit that keeps this or `server` has mended the address."""
    part_of: str | None = None
    """The address that names this recipient among others."""


class Sink(Protocol):
    """Only its `DeliveryWorker`'s thread calls it. Any call may raise `Undelivered`."""

    name: str
    """Safe to show."""
    destination: Destination
    settings: ReceiverSettings
    events: tuple[str, ...]
    """The values of `event` that it takes."""
    takes_pictures: bool = True
    most_waiting: int = 10_000

    def send_event(self, event: QueuedEvent) -> None:
        """Events are stored first, and go at least once."""

    def probe(self) -> str:
        """Reach the receiver for `watch --check`, and say what that showed."""

    def takes_check(self, check: Document) -> bool:
        """Whether `send_check` is to get it. This one is called from the outputs' thread."""
        return False

    def send_check(self, check: Document) -> None:
        """Of the checks that have to wait, only each rule's newest goes."""
        return

    def connect(self) -> bool:
        """Called before sending, and once a second. True if it made a new connection."""
        return False

    def close(self) -> None:
        return
