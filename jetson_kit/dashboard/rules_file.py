"""The user's rules file: what the page may see of it, saving an edit, and undoing one."""

import hashlib
import json
import os
import re
import secrets
import stat
import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from jetson_kit.dashboard.addresses import has_login, shown_address
from jetson_kit.errors import BusyError, KitError, UsageError
from jetson_kit.host.files import write_atomically
from jetson_kit.text import read_text
from jetson_kit.tomlfile import parse_toml, validated
from jetson_kit.watch.settings import CameraSettings, WatchSettings, read_settings
from jetson_kit.watch.settings.file import FORMAT_VERSION
from jetson_kit.watch.settings.regions import WHOLE
from jetson_kit.watch.settings.reload import SettingsFile
from jetson_kit.watch.settings.sources import BROWSER, find_sources

Kind = Literal["camera", "rule"]
Apply = Callable[[WatchSettings], None]

_NEW_FILE = f"# Cameras and rules, for the dashboard and for watch.\nversion = {FORMAT_VERSION}\n"
_MOST_UNDONE = 20
_PLACE = re.compile(r"^(rule|camera)\.(\d+)\.")


@dataclass(frozen=True)
class Contents:
    """The file at one moment."""

    text: str
    tables: dict[str, Any]
    settings: WatchSettings
    shown: dict[Kind, list[dict[str, Any]]]
    """Each table as the page sees it, which is with no secret."""

    def named_cameras(self) -> list[CameraSettings]:
        """Each under the name that the page and the history know it by."""
        tables = zip(self.settings.camera, self.shown["camera"], strict=True)
        return [camera.model_copy(update={"name": shown["name"]}) for camera, shown in tables]

    def index_of(self, kind: Kind, revision: str) -> int:
        """An edit names the `revision` of the table that it started from."""
        for index, table in enumerate(self.shown[kind]):
            if table["revision"] == revision:
                return index
        raise changed_meanwhile()


@dataclass(frozen=True)
class Edit:
    summary: str
    text: str
    renamed: str | None = None
    """The file with a new name and no other change. The engine knows a rename only by itself."""


@dataclass(frozen=True)
class _Saved:
    id: str
    edit: Edit
    before: str

    def document(self) -> dict[str, Any]:
        return {"id": self.id, "summary": self.edit.summary}


class RulesFile:
    def __init__(self, path: Path, url: str | None) -> None:
        self.path, self._url = path, url
        self.edits = SettingsFile(path, self.load)
        self._lock = threading.Lock()
        self._saved: deque[_Saved] = deque(maxlen=_MOST_UNDONE)
        self._last_good = self._parse("")

    def load(self) -> WatchSettings:
        exists = self.path.exists()
        settings = read_settings(self.path, complete=False) if exists else WatchSettings()
        return self._with_url(settings)

    def contents(self) -> Contents:
        """As it is now. A file with a mistake in it takes no edit."""
        try:
            return self._read()
        except KitError as error:
            raise UsageError(
                error.message, evidence=_causes(error), next_step="correct the file first"
            ) from None

    def view(self) -> tuple[Contents, KitError | None]:
        """The last contents that were right, and why the newest do not run."""
        try:
            contents, problem = self._read(), self.edits.error
        except KitError as error:
            contents, problem = self._last_good, error
        return contents, problem and UsageError(
            problem.message, evidence=_causes(problem), next_step=problem.next_step
        )

    def save(self, make: Callable[[Contents], Edit], apply: Apply) -> dict[str, Any]:
        with self._lock:
            before = self.contents()
            edit = make(before)
            self._replace(before, edit, apply)
            self._saved.append(_Saved(secrets.token_hex(8), edit, before.text))
            return self._saved[-1].document()

    def last_change(self) -> dict[str, Any] | None:
        """Only while nobody has changed the file since."""
        last = [*self._saved][-1:]
        return last[0].document() if last and last[0].edit.text == self._last_good.text else None

    def undo(self, change_id: str, apply: Apply) -> None:
        with self._lock:
            now = self.contents()
            if (self.last_change() or {}).get("id") != change_id:
                raise BusyError("The file has changed since, so this can no longer be undone.")
            last = self._saved[-1]
            self._replace(now, replace(last.edit, text=last.before), apply)
            self._saved.pop()

    def _replace(self, before: Contents, edit: Edit, apply: Apply) -> None:
        """The engine takes it first, so that what it refuses is not written."""
        after = self._parse(edit.text)
        between = [self._parse(edit.renamed).settings] if edit.renamed else []
        try:
            for settings in (*between, after.settings):
                apply(settings)
            if self._text() != before.text:
                raise changed_meanwhile()
            self._write(edit.text)
        except BaseException:
            for settings in (*between, before.settings):
                apply(settings)
            raise
        self._last_good = after

    def _write(self, text: str) -> None:
        target = Path(os.path.realpath(self.path))
        # A camera's address may hold a password.
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600
        write_atomically(target, text, mode=mode)

    def _text(self) -> str:
        return read_text(self.path) if self.path.exists() else _NEW_FILE

    def _read(self) -> Contents:
        contents = self._last_good
        if (text := self._text()) != contents.text:
            contents = self._last_good = self._parse(text)
        return contents

    def _with_url(self, settings: WatchSettings) -> WatchSettings:
        return settings.model_copy(update={"url": self._url}) if self._url else settings

    def _parse(self, text: str) -> Contents:
        tables = parse_toml(text, self.path)
        settings = validated(WatchSettings, tables | {"version": FORMAT_VERSION}, self.path)
        sources = find_sources(settings.camera, self.path.parent, (BROWSER,))
        # By table, since an edit goes by the table's place, and a folder gives many sources.
        given = Counter(id(each.settings) for each in sources)
        names = {id(each.settings): each.name for each in sources if given[id(each.settings)] == 1}
        cameras = [
            {
                "name": camera.name or names.get(id(camera), camera.source),
                "is_named": camera.name is not None,
                "address": shown_address(camera.source),
                "has_login": has_login(camera.source),
                "region": None if camera.region == WHOLE else camera.region,
            }
            for camera in settings.camera
        ]
        rules = [rule.model_dump(mode="json", by_alias=True) for rule in settings.rule]
        shown: dict[Kind, list[dict[str, Any]]] = {
            "camera": [*map(_with_revision, cameras)],
            "rule": [*map(_with_revision, rules)],
        }
        return Contents(text, tables, self._with_url(settings), shown)


def changed_meanwhile() -> BusyError:
    return BusyError(
        "This was changed elsewhere while you were editing, so nothing was saved.",
        next_step="open it again, and repeat your change",
    )


def _with_revision(shown: dict[str, Any]) -> dict[str, Any]:
    """Made of what the page sees anyway, so it gives no secret away, and outlasts a restart."""
    digest = hashlib.sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()
    return {"revision": digest[:16], **shown}


def _causes(error: KitError) -> list[str]:
    """The evidence about a line that is no TOML quotes that line, with any password in it."""
    if "not valid TOML" not in error.message:
        return [_PLACE.sub(_place_in_words, line) for line in error.evidence]
    return [re.sub(r': .* = ".*', ".", line) for line in error.evidence[1:]]


def _place_in_words(found: re.Match[str]) -> str:
    return f"In {found[1]} number {int(found[2]) + 1}, "
