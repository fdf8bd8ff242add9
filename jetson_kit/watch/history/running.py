"""Which watches run now, and their latest figures. `status` imports this, so it stays light."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jetson_kit.errors import BusyError
from jetson_kit.host.home import Home
from jetson_kit.host.locks import hold, holder, last_published, publish
from jetson_kit.watch.history.folders import watcher_folders

FORMAT_VERSION = 1
UPDATE_EVERY_S = 1.0

_STALE_AFTER_S = 15.0

Figures = dict[str, Any]


@contextmanager
def status_file(folder: Path, run_id: str) -> Iterator[Callable[[Figures], None]]:
    """Gives a function that stores the figures. The file's lock shows that the watch lives."""
    path = _path(folder, run_id)
    for other in path.parent.glob("*.status"):
        with suppress(OSError):
            # An empty one may be that of a watch that is starting.
            if last_published(other) and not holder(other):
                other.unlink()
    with hold(path, BusyError(f"{path} is in use.")) as descriptor:

        def store(figures: Figures) -> None:
            publish(descriptor, {"version": FORMAT_VERSION, "updated": time.monotonic(), **figures})

        try:
            yield store
        finally:
            path.unlink(missing_ok=True)


def is_running(folder: Path, run_id: str) -> bool:
    return holder(_path(folder, run_id)) is not None


def running_runs(folder: Path) -> list[str]:
    return [path.stem for path in (folder / "running").glob("*.status") if holder(path)]


def running_watches(home: Home, name: str | None = None) -> list[Figures]:
    """Every running watch, unless one is named. One that hangs has no cameras, not old ones."""
    watches: list[Figures] = []
    for folder in watcher_folders(home, name):
        for path in sorted((folder / "running").glob("*.status")):
            if pid := holder(path):
                figures = last_published(path) or {}
                is_ours = figures.pop("version", None) == FORMAT_VERSION
                fresh = is_ours and time.monotonic() - figures.pop("updated") < _STALE_AFTER_S
                heading = {"name": figures.get("name", folder.name), "pid": pid}
                watches.append(heading | {"responding": fresh, "cameras": []})
                watches[-1] |= figures if fresh else {}
    return watches


def killed_watches(home: Home, name: str | None = None) -> dict[str, Path]:
    """The status file of each watch of live cameras that never stopped, and has no successor."""
    killed = {}
    for folder in watcher_folders(home, name):
        paths = sorted((folder / "running").glob("*.status"))
        if not any(map(holder, paths)):
            for path in paths:
                figures = last_published(path) or {}
                if not all(camera["is_file"] for camera in figures.get("cameras", ())):
                    killed[figures["name"]] = path
    return killed


def _path(folder: Path, run_id: str) -> Path:
    return folder / "running" / f"{run_id}.status"
