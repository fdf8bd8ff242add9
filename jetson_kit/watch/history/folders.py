"""Where each watcher keeps its files."""

from pathlib import Path

from jetson_kit.host.home import Home
from jetson_kit.watch.names import slug

DATABASE_NAME = "history.sqlite3"


def watch_folder(home: Home) -> Path:
    return home.state / "watch"


def watcher_folder(home: Home, name: str) -> Path:
    return watch_folder(home) / slug(name)


def watcher_folders(home: Home, name: str | None) -> list[Path]:
    """Those of every watcher, unless one is named."""
    return [watcher_folder(home, name)] if name else sorted(watch_folder(home).glob("*"))


def evidence_folder(home: Home, name: str) -> Path:
    return watch_folder(home) / "evidence" / slug(name)


def journal_folder(home: Home, name: str) -> Path:
    return watcher_folder(home, name) / "journal"


def find_folder(home: Home) -> Path:
    """The answers and pictures that `find` keeps."""
    return home.state / "find"
