"""Following the edits to a settings file."""

from collections.abc import Callable
from pathlib import Path

from jetson_kit.errors import KitError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.units import MIB
from jetson_kit.watch.settings import WatchSettings


class SettingsFile:
    """`load` reads the file, and lays the command's flags over it. Make this before the first."""

    def __init__(self, path: Path, load: Callable[[], WatchSettings]) -> None:
        self.path, self.load = path, load
        self.error: KitError | None = None
        """Why the last edit does not run."""
        self._handled = self._seen = self._content()

    @property
    def problem(self) -> str | None:
        return self.error.message if self.error else None

    def poll(self, apply: Callable[[WatchSettings], None], emit: Emit) -> None:
        """An edit counts once two polls agree, so that a file is not read while half saved."""
        before, self._seen = self._seen, self._content()
        if self._seen != before or self._seen == self._handled:
            return
        self._handled = self._seen
        try:
            apply(self.load())
        except KitError as error:
            self.error = error
            emit(WarningEvent(f"{error}\n  The old rules keep running."))
        else:
            self.error = None
            emit(Note(f"Applied the changes in {self.path}."))

    def _content(self) -> bytes | None:
        try:
            # A pipe can be read only once, and that is for `load`.
            if not self.path.is_file():
                return None
            with self.path.open("rb") as file:
                return file.read(MIB + 1)
        except OSError:
            return None
