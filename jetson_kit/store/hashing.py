"""Hashes that grow with a file."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from jetson_kit.store.manifest import FileEntry
from jetson_kit.units import MIB


class Digest:
    """The hashes of the bytes seen so far, to compare with a file's entry."""

    def __init__(self, entry: FileEntry) -> None:
        self.size = 0
        self._entry = entry
        self._sha256 = hashlib.sha256()
        self._git_sha1 = (
            hashlib.sha1(b"blob %d\0" % entry.size, usedforsecurity=False)
            if entry.git_sha1
            else None
        )

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._sha256.update(chunk)
        if self._git_sha1:
            self._git_sha1.update(chunk)

    @property
    def sha256(self) -> str:
        return self._sha256.hexdigest()

    def matches(self) -> bool:
        """Whether the size, and every hash that the entry has, are right."""
        return (
            self.size == self._entry.size
            and self._entry.sha256 in (None, self.sha256)
            and (not self._git_sha1 or self._git_sha1.hexdigest() == self._entry.git_sha1)
        )


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(MIB):
            yield chunk
