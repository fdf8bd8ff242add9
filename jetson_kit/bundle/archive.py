"""A bundle's file: a plain tar that opens with an index of every member's size and SHA-256."""

import hashlib
import json
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from jetson_kit.bundle.contents import RULES, first_steps
from jetson_kit.errors import InputError, UnsupportedError
from jetson_kit.formats import check_version
from jetson_kit.store.manifest import FileEntry, stays_inside
from jetson_kit.units import GIB, MIB

FORMAT = "jetson-cosmos bundle"
VERSION = 2
"""It adds the rules. A bundle without them is of version 1, which every release installs."""
FAT32_LIMIT = 4 * GIB - 1

_INDEX, _INDEX_HASH = "bundle.json", "bundle.sha256"
_LARGEST_INDEX = 16 * MIB
_COPY_AGAIN = "copy the bundle again, or make a new one with jetson-cosmos bundle create"


@dataclass(frozen=True)
class Member:
    path: str
    chunks: Callable[[], Iterable[bytes]]
    size: int
    """For progress and disk space; the image's is an estimate."""


def write_archive(
    file: IO[bytes], contents: Any, parts: Sequence[Member], reached: Callable[[int], None]
) -> list[FileEntry]:
    """One pass. Sizes and hashes are known only afterwards, so room is kept for the index."""
    room = len(_index(contents, [FileEntry(part.path, 10**18, "0" * 64) for part in parts]))

    def write_index(members: list[FileEntry]) -> None:
        index = _index(contents, members).ljust(room)
        file.seek(0)
        _write_member(file, _INDEX, [index], reached)
        _write_member(file, _INDEX_HASH, [hashlib.sha256(index).hexdigest().encode()], reached)

    write_index([])
    members = [_write_member(file, part.path, part.chunks(), reached) for part in parts]
    file.write(bytes(2 * tarfile.BLOCKSIZE))
    file.truncate()
    write_index(members)
    file.flush()
    os.fsync(file.fileno())
    return members


def _index(contents: Any, members: list[FileEntry]) -> bytes:
    listed = [{"path": each.path, "size": each.size, "sha256": each.sha256} for each in members]
    version = VERSION if any(each.path.startswith(RULES) for each in members) else 1
    document = {"format": FORMAT, "version": version, "contents": contents, "members": listed}
    return json.dumps(document, indent=1).encode()


def _write_member(
    file: IO[bytes], path: str, chunks: Iterable[bytes], reached: Callable[[int], None]
) -> FileEntry:
    # In GNU's format a header's length does not depend on the size, even past 8 GiB.
    header, start, digest = tarfile.TarInfo(path), file.tell(), hashlib.sha256()
    file.write(header.tobuf(tarfile.GNU_FORMAT, "utf-8"))
    for chunk in chunks:
        file.write(chunk)
        digest.update(chunk)
        header.size += len(chunk)
        reached(file.tell())
    file.write(bytes(-header.size % tarfile.BLOCKSIZE))
    end = file.tell()
    file.seek(start)
    file.write(header.tobuf(tarfile.GNU_FORMAT, "utf-8"))
    file.seek(end)
    return FileEntry(path, header.size, digest.hexdigest())


class Archive:
    """An open bundle whose index and structure are sound. `read` verifies a member's bytes."""

    def __init__(self, path: Path, tar: tarfile.TarFile) -> None:
        self._path, self._tar = path, tar
        index = self._read_index()
        self.contents: Any = index.get("contents")
        try:
            self.members = [
                FileEntry(str(each["path"]), int(each["size"]), str(each["sha256"]))
                for each in index["members"]
            ]
        except (KeyError, TypeError, ValueError):
            raise self.damaged("Its list of files is malformed.") from None
        self._headers = self._check_structure()

    def read(self, member: FileEntry) -> Iterator[bytes]:
        digest = hashlib.sha256()
        stream = self._tar.extractfile(self._headers[member.path])
        while stream and (chunk := stream.read(MIB)):
            digest.update(chunk)
            yield chunk
        if digest.hexdigest() != member.sha256:
            raise self.damaged(f"{member.path} does not match its checksum.")

    def damaged(self, evidence: str) -> InputError:
        return InputError(f"{self._path} is damaged.", evidence=[evidence], next_step=_COPY_AGAIN)

    def _read_index(self) -> dict[str, Any]:
        raw = self._small_member(_INDEX)
        if raw is None:
            raise _not_a_bundle(self._path)
        try:
            index = dict(json.loads(raw))
            is_ours, version = index["format"] == FORMAT, index["version"]
        except (ValueError, TypeError, KeyError, RecursionError):
            raise self.damaged(f"{_INDEX} cannot be read.") from None
        if not is_ours:
            raise _not_a_bundle(self._path)
        own_kit = f"use the kit inside it: {first_steps(self._path)}"
        check_version(version, VERSION, self._path, error=UnsupportedError, alternative=own_kit)
        if self._small_member(_INDEX_HASH) != hashlib.sha256(raw).hexdigest().encode():
            raise self.damaged(f"{_INDEX} does not match its checksum.")
        return index

    def _small_member(self, name: str) -> bytes | None:
        header = self._tar.next()
        if not (header and header.name == name and header.isreg() and header.size < _LARGEST_INDEX):
            return None
        stream = self._tar.extractfile(header)
        return stream.read() if stream else None

    def _check_structure(self) -> dict[str, tarfile.TarInfo]:
        sizes = {member.path: member.size for member in self.members}
        folders = {str(parent) for path in sizes for parent in Path(path).parents}
        for path in sizes:
            if not stays_inside(path) or path in folders:
                raise self.damaged(f"{path!r} is not a path inside its folder.")
        headers: dict[str, tarfile.TarInfo] = {}
        while header := self._tar.next():
            if header.type != tarfile.REGTYPE:
                raise self.damaged(f"{header.name!r} is a link or another special file.")
            if header.name in headers or sizes.get(header.name) != header.size:
                raise self.damaged(f"{header.name!r} is not as the index lists it.")
            headers[header.name] = header
        if len(headers) != len(self.members):
            raise _truncated(self._path)
        return headers


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    if not path.is_file():
        raise InputError(f"{path} is not a file.", next_step="name the file from bundle create")
    if not is_tar(path):
        raise _not_a_bundle(path)
    try:
        with tarfile.open(path, "r:", encoding="utf-8") as tar:
            yield Archive(path, tar)
    except tarfile.TarError:
        raise _truncated(path) from None


def is_tar(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(262)[257:] == b"ustar"


def _not_a_bundle(path: Path) -> InputError:
    return InputError(
        f"{path} is not a bundle.",
        next_step="name the file from bundle create, and decompress it if you compressed it",
    )


def _truncated(path: Path) -> InputError:
    size = path.stat().st_size
    why = ["That is all that FAT32 can hold in a file."] * (0 <= FAT32_LIMIT - size < 64 * MIB)
    return InputError(
        f"{path} is cut off or damaged.",
        evidence=[f"It has {size:,} bytes.", *why],
        next_step="copy it again, on an ext4 or exFAT disk" if why else _COPY_AGAIN,
    )
