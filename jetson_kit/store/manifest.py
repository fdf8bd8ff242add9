"""The record, inside a checkpoint's folder, of where it came from and what it must hold."""

import stat
from dataclasses import dataclass
from pathlib import Path

from jetson_kit.catalog.source import Source
from jetson_kit.host.files import read_record, write_record

MANIFEST_NAME = ".jetson-cosmos.json"
_VERSION = 1
_LONGEST_NAME = 255


@dataclass(frozen=True)
class FileEntry:
    path: str
    size: int
    sha256: str | None = None
    git_sha1: str | None = None
    """The only hash that Hugging Face gives for small files."""


@dataclass(frozen=True)
class Manifest:
    source: Source
    revision: str
    """The commit on Hugging Face, the version on NGC."""
    files: tuple[FileEntry, ...]


def stays_inside(path: str) -> bool:
    """Whether a path from outside names an ordinary file below a checkpoint's folder."""
    return (
        path.isprintable()
        and "\\" not in path
        and not path.startswith(MANIFEST_NAME)
        and all(
            name not in ("", ".", "..") and len(name.encode()) <= _LONGEST_NAME
            for name in path.split("/")
        )
    )


def read_manifest(folder: Path) -> Manifest | None:
    manifest = read_record(folder / MANIFEST_NAME, Manifest, version=_VERSION)
    if manifest and manifest.files and all(stays_inside(file.path) for file in manifest.files):
        return manifest
    return None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_record(folder / MANIFEST_NAME, manifest, version=_VERSION)


def size_on_disk(path: Path) -> int | None:
    """The size of a regular file. A link counts as absent: a container could not follow it."""
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
