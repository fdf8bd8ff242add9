"""The folder in which a checkpoint grows. Its manifest says what the bytes there belong to."""

import os
from dataclasses import replace
from pathlib import Path

from jetson_kit.host.home import Home
from jetson_kit.store.layout import folder_for, staging_for
from jetson_kit.store.library import delete_folder
from jetson_kit.store.manifest import (
    FileEntry,
    Manifest,
    read_manifest,
    size_on_disk,
    write_manifest,
)


def bytes_at_hand(home: Home, wanted: Manifest) -> int:
    """How much of a checkpoint needs no download, unless it proves corrupt."""
    folder = folder_for(home, wanted.source)
    if not folder.exists():
        folder = staging_for(home, wanted.source)
    return sum(size_on_disk(folder / path) or 0 for path in _reusable(folder, wanted))


def prepare(home: Home, wanted: Manifest) -> tuple[Path, dict[str, FileEntry]]:
    """The staging folder, and for each file that was begun, what it must come to."""
    folder, staging = folder_for(home, wanted.source), staging_for(home, wanted.source)
    staging.parent.mkdir(parents=True, exist_ok=True)
    if folder.exists():
        # It has lost a file. The others are kept.
        delete_folder(staging)
        folder.rename(staging)
    elif folder.is_symlink():
        folder.unlink()
    staging.mkdir(exist_ok=True)
    begun, earlier = _reusable(staging, wanted), read_manifest(staging)
    for file in (*wanted.files, *(earlier.files if earlier else ())):
        if file.path not in begun:
            _discard(staging / file.path)
    files = tuple(begun.get(file.path, file) for file in wanted.files)
    write_manifest(staging, replace(wanted, files=files))
    return staging, begun


def publish(home: Home, whole: Manifest) -> Path:
    folder, staging = folder_for(home, whole.source), staging_for(home, whole.source)
    write_manifest(staging, whole)
    # Whatever the umask, a container's user must be able to read it.
    for file in whole.files:
        (staging / file.path).chmod(0o644)
    for inner in {parent for file in whole.files for parent in Path(file.path).parents}:
        (staging / inner).chmod(0o755)
        _sync(staging / inner)
    staging.rename(folder)
    _sync(folder.parent)
    return folder


def _reusable(folder: Path, wanted: Manifest) -> dict[str, FileEntry]:
    earlier = read_manifest(folder)
    known = {file.path: file for file in earlier.files} if earlier else {}
    same_revision = earlier is not None and earlier.revision == wanted.revision
    reusable = {}
    for file in wanted.files:
        size, before = size_on_disk(folder / file.path), known.get(file.path)
        if size is None or size > file.size:
            continue
        if file.sha256:
            if before is None or before.sha256 in (None, file.sha256):
                reusable[file.path] = file
        elif file.git_sha1:
            if before is None or before.git_sha1 in (None, file.git_sha1):
                reusable[file.path] = file
        elif before and same_revision and before.size == file.size:
            # The source gives no hash, but an earlier download may have recorded one.
            reusable[file.path] = before
    return reusable


def _discard(path: Path) -> None:
    if path.is_dir():
        delete_folder(path)
    elif os.path.lexists(path):
        path.unlink()


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
