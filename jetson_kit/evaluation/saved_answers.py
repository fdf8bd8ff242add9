"""The model's recent answers on disk, so that an interrupted run goes on where it stopped."""

import hashlib
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from jetson_kit import __version__
from jetson_kit.client.connection import Connection
from jetson_kit.client.errors import RefusedError
from jetson_kit.errors import HostError
from jetson_kit.formats import check_version
from jetson_kit.watch.checking.checks import Judgement

FORMAT_VERSION = 1
KEPT_S = 24 * 3600

_CHANGING_KEYS = ("created", "permission")


def model_entry(url: str | None, model: str) -> dict[str, Any]:
    """What the server says of the model. Empty if it lists none."""
    with closing(Connection(url, None, 30.0, None)) as connection:
        try:
            entries = connection.models()
        except RefusedError:
            return {}
    # A server with one model may take names that it does not list.
    entry = next((each for each in entries if each["id"] == model), entries[0] if entries else {})
    return {key: value for key, value in entry.items() if key not in _CHANGING_KEYS}


def server_identity(url: str | None, model: str) -> str:
    """Changes with the address, the model, and whatever the server says of it, such as limits."""
    return json.dumps([url, model, [model_entry(url, model)]], sort_keys=True)


class SavedAnswers:
    """`server` names the model that answers. With `fresh`, answers are saved but not reused."""

    def __init__(
        self, path: Path, server: str, *, fresh: bool = False, kept_s: float = KEPT_S
    ) -> None:
        self.reused = 0
        self._path, self._server, self._fresh = path, server, fresh
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database: sqlite3.Connection | None = None
        if version := self._run("PRAGMA user_version")[0][0]:
            check_version(version, FORMAT_VERSION, path, alternative="remove that file")
        self._run("PRAGMA journal_mode = WAL")
        self._run("PRAGMA synchronous = NORMAL")
        self._run("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, time REAL, json TEXT)")
        self._run(f"PRAGMA user_version = {FORMAT_VERSION}")
        self._run("DELETE FROM answers WHERE abs(time - ?) > ?", time.time(), kept_s)

    def get(self, check: object) -> Judgement | None:
        if (fields := self.recall(check)) is None:
            return None
        self.reused += 1
        return Judgement(*fields[:3])

    def put(self, check: object, judgement: Judgement) -> None:
        self.remember(check, [judgement.answer, judgement.score, judgement.reason])

    def recall(self, key: object) -> list[Any] | None:
        rows = self._run("SELECT json FROM answers WHERE key = ?", self._key(key))
        return None if self._fresh or not rows else list(json.loads(rows[0][0]))

    def remember(self, key: object, fields: list[Any]) -> None:
        row = self._key(key), time.time(), json.dumps(fields)
        self._run("REPLACE INTO answers VALUES (?, ?, ?)", *row)

    def forget(self) -> None:
        """All of them, since a key does not show which server gave its answer."""
        self._run("DELETE FROM answers")

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _key(self, check: object) -> str:
        return hashlib.sha256(json.dumps([__version__, self._server, check]).encode()).hexdigest()

    def _run(self, statement: str, *values: object) -> list[tuple[str, ...]]:
        try:
            self._database = self._database or sqlite3.connect(self._path, 30, isolation_level=None)
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise HostError(
                f"Cannot keep the model's answers in {self._path}: {error}.",
                next_step="check the disk's free space, or remove that file",
            ) from error
