"""What became of each fitted rule when another model or engine began to answer."""

from dataclasses import dataclass
from pathlib import Path

from jetson_kit.host.files import read_record, write_record
from jetson_kit.host.home import Home
from jetson_kit.watch.history.folders import watcher_folder
from jetson_kit.watch.names import slug

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Retest:
    rule: str
    digest: str
    """Of the rule, so that an edited one is tested anew."""
    setup: str
    worse: str | None
    """A sentence, if the rule got worse."""


class Retests:
    """A file for each rule, since several watches may share a name."""

    def __init__(self, home: Home, watcher: str) -> None:
        self._folder = watcher_folder(home, watcher) / "retests"

    def problems(self) -> dict[str, str]:
        """A sentence for each rule that got worse."""
        found = map(_read, sorted(self._folder.glob("*.json")))
        return {each.rule: each.worse for each in found if each and each.worse}

    def of(self, rule: str) -> Retest | None:
        return _read(self._path(rule))

    def put(self, retest: Retest) -> None:
        write_record(self._path(retest.rule), retest, version=FORMAT_VERSION)

    def remove(self, rule: str) -> None:
        self._path(rule).unlink(missing_ok=True)

    def _path(self, rule: str) -> Path:
        return self._folder / f"{slug(rule)}.json"


def _read(path: Path) -> Retest | None:
    return read_record(path, Retest, version=FORMAT_VERSION)
