"""A watcher's outboxes, one for each address. Waiting events follow an address that is mended."""

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from jetson_kit.errors import BusyError, KitError
from jetson_kit.events import Emit, WarningEvent
from jetson_kit.host.files import read_record, write_record
from jetson_kit.host.locks import hold
from jetson_kit.watch.sinks.base import Sink
from jetson_kit.watch.sinks.outbox import Outbox

_LABEL = "receiver.json"


@dataclass(frozen=True)
class _Label:
    """Whose an outbox is. It holds digests, since any part of an address may be secret."""

    name: str
    kind: str
    server: str
    recipient: str
    beside: list[list[str]]
    """The server and recipient of each other sink. Those got their own copy of every event."""


class Outboxes:
    def __init__(self, folder: Path, watcher: str, emit: Emit) -> None:
        self._folder, self._watcher, self._emit = folder, watcher, emit
        self._open: dict[str, tuple[Outbox, ExitStack]] = {}
        self._labels: dict[str, _Label] = {}

    def of(self, sinks: Sequence[Sink]) -> list[Outbox]:
        """One for each sink. The outboxes of other addresses are handed on, or left."""
        names = [_digest(sink.destination.address) for sink in sinks]
        pairs = list(zip(names, sinks, strict=True))
        outboxes = [self._held(name, sink.name, sink.most_waiting) for name, sink in pairs]
        for name, sink in pairs:
            self._label(name, sink, sinks)
        known = {*self._open, *(path.name for path in self._folder.glob("*") if path.is_dir())}
        for name in sorted(known - set(names)):
            # A busy one belongs to another watch of this name.
            with suppress(BusyError):
                self._hand_on(name, sinks)
        return outboxes

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][1].close()

    def _held(self, name: str, shown: str, most: int = 10_000, wait_s: float = 0.5) -> Outbox:
        if name not in self._open:
            busy = BusyError(
                f"Another watch named {self._watcher} already sends to {shown}.",
                next_step="stop it, or give this one another --name",
            )
            lock, folder = ExitStack(), self._folder / name
            # If the folder cannot be written, the outbox says so, and uses memory.
            with suppress(OSError):
                lock.enter_context(hold(folder / "lock", busy, wait_s=wait_s))
            self._open[name] = Outbox(folder, self._emit, most), lock
        return self._open[name][0]

    def _label(self, name: str, sink: Sink, sinks: Sequence[Sink]) -> None:
        server, recipient = _marks(sink)
        beside = [_marks(other) for other in sinks if other is not sink]
        label = _Label(sink.name, type(sink).__name__, server, recipient, beside)
        if label != self._label_of(name):
            with suppress(OSError):
                write_record(self._folder / name / _LABEL, label, mode=0o600)
        self._labels[name] = label

    def _label_of(self, name: str) -> _Label | None:
        with suppress(OSError, KitError):
            return self._labels.get(name) or read_record(self._folder / name / _LABEL, _Label)
        return None

    def _hand_on(self, name: str, sinks: Sequence[Sink]) -> None:
        old, label = self._held(name, "", wait_s=0), self._label_of(name)
        count, whose = len(old), label.name if label else "an earlier address"
        parts = [sink for sink in sinks if _digest(sink.destination.part_of or "") == name]
        heirs = parts or (_mended(label, sinks) if label else [])
        if count and not heirs:
            self._emit(
                WarningEvent(
                    f"Alerts that wait for {whose}: {count}. The settings have no such receiver, "
                    "so they are not sent.\n"
                    f"  Next: put that address back to deliver them, or delete {old.folder}"
                )
            )
        elif count:
            for number in old.numbers():
                if event := old.read(number):
                    for heir in heirs:
                        self._open[_digest(heir.destination.address)][0].add(event)
                old.remove(number)
            if not parts:
                self._emit(
                    WarningEvent(
                        f"The address of {whose} has changed. Its waiting alerts ({count}) go to "
                        f"the new address{'' if heirs[0].name == whose else f', {heirs[0].name}'}."
                    )
                )
        if not len(old) and not old.dropped:
            shutil.rmtree(old.folder, ignore_errors=True)
        self._open.pop(name)[1].close()


def _mended(label: _Label, sinks: Sequence[Sink]) -> list[Sink]:
    """The one sink that took the place of `label`'s, and kept its server or its recipient."""

    def likeness(sink: Sink) -> int:
        server, recipient = _marks(sink)
        if type(sink).__name__ != label.kind or [server, recipient] in label.beside:
            return 0
        # With a mended login, everybody's address changes. Each keeps to their own alerts.
        is_anothers = any(recipient == other != label.recipient for _, other in label.beside)
        return 0 if is_anothers else 2 * (recipient == label.recipient) + (server == label.server)

    best = max(map(likeness, sinks), default=0)
    alike = [sink for sink in sinks if best and likeness(sink) == best]
    return alike if len(alike) == 1 else []


def _marks(sink: Sink) -> list[str]:
    return [_digest(sink.destination.server), _digest(sink.destination.recipient)]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
