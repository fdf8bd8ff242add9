"""The rules that are switched off, which stay so across a restart."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from jetson_kit.events import Emit, WarningEvent
from jetson_kit.host.files import read_record, write_record


@dataclass(frozen=True)
class _Stored:
    off: list[str]


class Switches:
    """Another watch of the same name may have other rules, whose switches are left as they are."""

    def __init__(self, path: Path, emit: Emit) -> None:
        self._path, self._emit = path, emit
        self._ours: frozenset[str] = frozenset()

    def load(self, rules: Collection[str]) -> frozenset[str]:
        self._ours = self._read().intersection(rules)
        return self._ours

    def save(self, off: frozenset[str]) -> None:
        if off == self._ours:
            return
        try:
            write_record(self._path, _Stored(sorted(self._read() - self._ours | off)))
        except OSError as error:
            text = f"The switch will not last past a restart: {self._path}: {error.strerror}."
            self._emit(WarningEvent(text))
        else:
            self._ours = off

    def _read(self) -> frozenset[str]:
        try:
            stored = read_record(self._path, _Stored, emit=self._emit)
        except OSError:
            stored = None
        return frozenset(stored.off if stored else ())
