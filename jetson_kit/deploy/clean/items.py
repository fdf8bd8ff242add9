"""One thing that the kit created, and the kinds that a user picks from."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

KINDS = {
    "service": "the systemd units and their key files",
    "sudo-rule": "the rule that lets serve drop the page cache",
    "images": "Docker images that the kit downloaded",
    "volumes": "the engines' caches and builds",
    "models": "downloaded models",
    "environments": "Python packages of the WebUI and of local engines",
    "history": "alerts, their pictures, and those not yet delivered",
    "journal": "the frames that watch keeps for find, and those that wait for a check",
    "searches": "the answers and pictures that find keeps",
    "benchmarks": "recorded runs and their reports",
    "state": "logs and learned memory plans",
    "keys": "the stored NGC key, API key, passwords and certificates",
    "program": "the copy of jetson-cosmos that a bundle installed",
}
"""In the order of removal: what uses something goes before it."""


@dataclass(frozen=True)
class Item:
    kind: str
    name: str
    size: int
    remove: Callable[[], object]
    paths: tuple[Path, ...] = ()


@dataclass(frozen=True)
class KeptItem:
    """Something that a user may expect to go, and why it stays."""

    name: str
    reason: str


def files_item(kind: str, name: str, paths: Iterable[Path]) -> Iterator[Item]:
    """An item of those paths that exist, if any does."""
    found = tuple(dict.fromkeys(path for path in paths if os.path.lexists(path)))
    if found:
        yield Item(kind, name, size_of(found), lambda: _delete(found), found)


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    """Links are not followed, since what they lead to may be the user's."""
    for path in paths:
        if path.is_symlink() or not path.is_dir():
            yield path
        else:
            yield from (Path(top, name) for top, _, names in os.walk(path) for name in names)


def size_of(paths: Iterable[Path]) -> int:
    size = 0
    for file in files_under(paths):
        # A running server replaces its files.
        with suppress(FileNotFoundError):
            size += file.lstat().st_size
    return size


def _delete(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
