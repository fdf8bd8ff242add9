"""Whether a board keeps up with a rules file: checks a second, needed and managed."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from jetson_kit.host.home import Home
from jetson_kit.watch.history.reader import History
from jetson_kit.watch.history.records import Load, Record
from jetson_kit.watch.settings import WatchSettings

_DAYS = 7


@dataclass(frozen=True)
class Pace(Record):
    needed_per_s: float | None
    """At the cameras' busiest. None if they have not been watched here."""
    managed_per_s: float | None
    most_per_s: float
    """With motion on every camera at once."""

    def in_words(self) -> str:
        needed = self.most_per_s if self.needed_per_s is None else self.needed_per_s
        need = (
            f"With motion on every camera, these rules need up to {needed:.1f} checks a second."
            if self.needed_per_s is None
            else f"At their busiest this week, these cameras needed {needed:.1f} checks a second."
        )
        if self.managed_per_s is None:
            return f"{need} What this board manages shows here once watch has run for a minute."
        late = ", so alerts come late at such times" if needed > self.managed_per_s else ""
        return f"{need} This board has managed {self.managed_per_s:.1f}{late}."


def recent_load(history: History) -> Load | None:
    """Of several watchers, that with the slowest checks."""
    loads = history.load(datetime.now(timezone.utc) - timedelta(days=_DAYS))
    return min(loads, key=lambda load: load.managed_per_s, default=None)


def pace_of(home: Home, name: str, settings: WatchSettings) -> Pace:
    own = recent_load(History(home, name))
    board = own or recent_load(History(home))
    pairs = [camera for camera in settings.camera for rule in settings.rule if rule.covers(camera)]
    # Constant motion selects about one frame a second.
    most_per_s = round(sum(1 / (camera.every or 1) for camera in pairs), 3)
    return Pace(
        own.needed_per_s if own else None, board.managed_per_s if board else None, most_per_s
    )
