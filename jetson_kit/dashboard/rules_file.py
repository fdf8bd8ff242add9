"""The page's edits to the user's TOML file. Comments and edits made by hand are kept."""

import hmac
import json
import os
import re
import secrets
import stat
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import tomlkit
from tomlkit.items import Comment, Table, Whitespace

from jetson_kit.errors import BusyError, KitError, UsageError
from jetson_kit.host.files import write_atomically
from jetson_kit.media.cameras.devices import local_cameras
from jetson_kit.text import read_text
from jetson_kit.tomlfile import parse_toml, validated
from jetson_kit.watch.settings import Rule, WatchSettings, read_settings
from jetson_kit.watch.settings.file import FORMAT_VERSION
from jetson_kit.watch.settings.reload import SettingsFile

BROWSER = "browser://"
Kind = Literal["camera", "rule"]

_NEW_FILE = f"# Cameras and rules, for the dashboard and for watch.\nversion = {FORMAT_VERSION}\n"
# Not a file, a GStreamer pipeline or a variable: whoever has the page must not read the board.
_SOURCES = re.compile(
    r"(?i:(rt[sm]ps?|https?)(\+\w+)*)://\S.*|csi://\d+|/dev/video\d+|browser://[\w-]*|ros://\S+"
)
_REMOVED = "removed-by-the-dashboard"
_REMOVED_TABLE = re.compile(
    rf"(?m)^[ \t]*\[\[.*\n((?:[ \t]*(?:#.*)?\r?\n)*)[ \t]*{_REMOVED} = 0.*\n?"
)
_RULE_KEYS = {field.alias or name for name, field in Rule.model_fields.items()}


class RulesFile:
    """Each table has a `revision`. An edit names the one that it started from."""

    def __init__(self, path: Path, url: str | None) -> None:
        self.path, self._url = path, url
        self.edits = SettingsFile(path, self.load)
        self._lock = threading.Lock()
        # A plain hash of a camera's table would let the browser guess its password.
        self._key = secrets.token_bytes(16)
        self._view: tuple[str | None, dict[str, Any]] = None, {"cameras": [], "rules": []}

    def load(self) -> WatchSettings:
        exists = self.path.exists()
        return self._with_url(read_settings(self.path, complete=False) if exists else None)

    def view(self) -> dict[str, Any]:
        """What the page may see. It holds no camera's address."""
        text, last = self._view
        try:
            if (now := self._text()) != text:
                self._view = now, self._describe(parse_toml(now, self.path))
        except KitError as error:
            # The evidence quotes the file, passwords too.
            return {**last, "problem": error.message}
        return self._view[1] | ({"problem": self.edits.problem} if self.edits.problem else {})

    def add_camera(self, name: str, source: str, apply: Callable[[WatchSettings], None]) -> None:
        source = source.strip()
        is_listed = source in {each.stable_source for each in local_cameras()}
        if "${" in source or not (is_listed or _SOURCES.fullmatch(source)):
            raise UsageError(
                "The page takes only a camera's address, such as rtsp://HOST/PATH or /dev/video0.",
                next_step=f"write a file, a pipeline or a variable into {self.path.name} by hand",
            )
        self._edit(lambda document: _append(document, "camera", name=name, source=source), apply)

    def save_rule(
        self,
        revision: str | None,
        changes: Mapping[str, Any],
        apply: Callable[[WatchSettings], None],
    ) -> None:
        """Without a revision the rule is new. A value of None removes its key."""
        if unknown := sorted(changes.keys() - _RULE_KEYS):
            raise UsageError(f"A rule has no key {unknown[0][:40]}.")

        def change(document: Any) -> None:
            if revision is None:
                _append(document, "rule", **{k: v for k, v in changes.items() if v is not None})
                return
            table = document["rule"][self._find(document, "rule", revision)]
            with _without_following_comments(table):
                for key, value in changes.items():
                    if value is None:
                        table.pop(key, None)
                    else:
                        table[key] = value

        self._edit(change, apply)

    def remove(self, kind: Kind, revision: str, apply: Callable[[WatchSettings], None]) -> None:
        def change(document: Any) -> None:
            index = self._find(document, kind, revision)
            name = document[kind][index].get("name")
            for rule in self.load().rule if kind == "camera" else ():
                if name in (rule.cameras or ()):
                    raise UsageError(
                        f"The rule {rule.name} names this camera.",
                        next_step="change or delete that rule first",
                    )
            if isinstance(table := document[kind][index], Table):
                # Deleting it would take the comments below it too, so only its own lines go.
                with _without_following_comments(table):
                    for key in list(table):
                        del table[key]
                    table[_REMOVED] = 0
            else:
                del document[kind][index]

        self._edit(change, apply)

    def _edit(self, change: Callable[[Any], None], apply: Callable[[WatchSettings], None]) -> None:
        with self._lock:
            before = self._text()
            try:
                old = self.load()
            except KitError as error:
                raise UsageError(error.message, next_step="correct the file first") from None
            document = tomlkit.parse(before)
            change(document)
            after = _REMOVED_TABLE.sub(r"\1", tomlkit.dumps(document))
            tables = parse_toml(after, self.path) | {"version": FORMAT_VERSION}
            apply(self._with_url(validated(WatchSettings, tables, Path("The change"))))
            try:
                if self._text() != before:
                    raise _changed_meanwhile()
                self._write(after)
            except BaseException:
                apply(old)
                raise

    def _write(self, text: str) -> None:
        target = Path(os.path.realpath(self.path))
        # A camera's address may hold a password.
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600
        write_atomically(target, text, mode=mode)

    def _text(self) -> str:
        return read_text(self.path) if self.path.exists() else _NEW_FILE

    def _with_url(self, settings: WatchSettings | None) -> WatchSettings:
        settings = settings or WatchSettings()
        return settings.model_copy(update={"url": self._url}) if self._url else settings

    def _find(self, document: Any, kind: Kind, revision: str) -> int:
        for index, table in enumerate(document.unwrap().get(kind, [])):
            if self._revision(table) == revision:
                return index
        raise _changed_meanwhile()

    def _revision(self, table: Mapping[str, Any]) -> str:
        content = json.dumps(table, sort_keys=True, default=str).encode()
        return hmac.digest(self._key, content, "sha256").hex()[:16]

    def _describe(self, tables: dict[str, Any]) -> dict[str, Any]:
        settings = validated(WatchSettings, tables | {"version": FORMAT_VERSION}, self.path)
        cameras = zip(tables.get("camera", []), settings.camera, strict=True)
        rules = zip(tables.get("rule", []), settings.rule, strict=True)
        return {
            "file": str(self.path),
            "cameras": [
                {
                    "revision": self._revision(table),
                    "name": camera.name,
                    "in_browser": camera.source.startswith(BROWSER),
                }
                for table, camera in cameras
            ],
            "rules": [
                {"revision": self._revision(table), **rule.model_dump(mode="json", by_alias=True)}
                for table, rule in rules
            ],
        }


@contextmanager
def _without_following_comments(table: Any) -> Iterator[None]:
    """tomlkit counts the comments above the next table as this one's last lines."""
    body, following = table.value.body if isinstance(table, Table) else [], []
    while body and isinstance(body[-1][1], Comment | Whitespace):
        following.append(body.pop())
    yield
    body.extend(reversed(following))


def _append(document: Any, kind: Kind, /, **values: Any) -> None:
    if kind not in document:
        document[kind] = tomlkit.aot()
    document[kind].append(values)


def _changed_meanwhile() -> BusyError:
    return BusyError(
        "This was changed elsewhere while you were editing, so nothing was saved.",
        next_step="open it again, and repeat your change",
    )
