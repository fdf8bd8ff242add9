"""The checkpoints on this machine. Nothing here needs a network or a heavy import."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from jetson_kit.catalog.source import Source
from jetson_kit.events import Emit, ignore
from jetson_kit.host.home import Home
from jetson_kit.store.hashing import Digest, chunks_of
from jetson_kit.store.layout import folder_for, lock, staging_for, staging_root
from jetson_kit.store.manifest import MANIFEST_NAME, Manifest, read_manifest, size_on_disk
from jetson_kit.store.meter import Meter
from jetson_kit.store.structure import check_folder, structure_problems

__all__ = ["StoredModel", "check_folder", "find", "folder_for", "remove", "stored", "verify"]


@dataclass(frozen=True)
class StoredModel:
    source: Source
    folder: Path
    size: int
    """Bytes on the disk now."""
    partial: bool
    """The download has not ended, or a file was lost since."""


def find(home: Home, source: Source) -> Path | None:
    """The folder of a whole checkpoint, judged by its manifest and the sizes of its files."""
    folder = folder_for(home, source)
    manifest = read_manifest(folder)
    return folder if manifest and _is_whole(folder, manifest) else None


def stored(home: Home) -> list[StoredModel]:
    models = []
    for root in (home.models, staging_root(home)):
        for path in root.glob(f"*/{MANIFEST_NAME}"):
            folder = path.parent
            manifest = read_manifest(folder)
            # A user's copy under another name is not ours to list or remove.
            if manifest and folder.name == folder_for(home, manifest.source).name:
                whole = root == home.models and _is_whole(folder, manifest)
                models.append(StoredModel(manifest.source, folder, _size(folder), not whole))
    return sorted(models, key=lambda model: (model.source.ref, model.folder))


def remove(home: Home, source: Source) -> int:
    """Delete the checkpoint, whole or partial, and return the bytes freed."""
    folders = (folder_for(home, source), staging_for(home, source))
    if not any(map(os.path.lexists, folders)):
        return 0
    with lock(home, source):
        return sum(map(delete_folder, folders))


def delete_folder(folder: Path) -> int:
    if folder.is_symlink():
        folder.unlink()
    if not folder.exists():
        return 0
    size = _size(folder)
    # The manifest goes last, so that what an interruption leaves is still listed.
    for path in sorted(folder.iterdir(), key=lambda path: path.name == MANIFEST_NAME):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    folder.rmdir()
    return size


def verify(folder: Path, emit: Emit = ignore) -> list[str]:
    """What is wrong with a checkpoint: by full hashes with a manifest, else by structure."""
    had_manifest = (folder / MANIFEST_NAME).is_file()
    manifest = read_manifest(folder) if had_manifest else None
    if manifest is None:
        damage = [f"{MANIFEST_NAME} is damaged, so no hash was checked"] if had_manifest else []
        return damage + structure_problems(folder)
    meter = Meter(f"Verifying {folder.name}", sum(file.size for file in manifest.files), emit)
    problems, done = [], 0
    for file in manifest.files:
        size = size_on_disk(folder / file.path)
        if size is None:
            problems.append(f"{file.path} is missing")
        elif size != file.size:
            problems.append(f"{file.path} has {size:,} bytes instead of {file.size:,}")
        else:
            digest = Digest(file)
            for chunk in chunks_of(folder / file.path):
                digest.add(chunk)
                meter.show(done + digest.size)
            if not digest.matches():
                problems.append(f"{file.path} does not match its checksum")
        done += file.size
    meter.finish()
    return problems


def _is_whole(folder: Path, manifest: Manifest) -> bool:
    return all(size_on_disk(folder / file.path) == file.size for file in manifest.files)


def _size(folder: Path) -> int:
    return sum(
        size_on_disk(Path(parent, name)) or 0
        for parent, _, names in os.walk(folder)
        for name in names
        if name != MANIFEST_NAME
    )
