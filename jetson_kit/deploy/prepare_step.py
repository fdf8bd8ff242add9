"""The first step of the Compose and Kubernetes exports, which runs on each board."""

import json
import os
import secrets
from pathlib import Path

from jetson_kit import __version__
from jetson_kit.deploy.changes import Changes
from jetson_kit.deploy.stack import KIT_USER
from jetson_kit.errors import InputError, UsageError
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import Home
from jetson_kit.planning.checkpoint import CONFIG_FILES
from jetson_kit.prepare import jobs
from jetson_kit.prepare.checkpoints import find_checkpoint
from jetson_kit.store.library import check_folder


def prepare(home: Home, weights: Path, view: Path, changes: Path, key_file: Path | None) -> None:
    """Make `view` the checkpoint with its changes. An engine may be running on it meanwhile."""
    if view.resolve().is_relative_to(weights.resolve()):
        raise UsageError(
            f"{view} is inside the model's folder, which the kit never changes.",
            next_step="name a folder outside it",
        )
    wanted = _read_changes(changes)
    check_folder(weights, mounted=False)
    files = wanted.files
    if wanted.rules:
        files = wanted.rules.files_for(find_checkpoint(home, jobs.catalog_of(home), str(weights)))
    kept = {entry.name: entry for entry in weights.absolute().iterdir() if entry.name not in files}
    view.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(view / name, json.dumps(content, indent=2) + "\n")
    for entry in list(view.iterdir()):
        if entry.is_symlink():
            if entry.readlink() != kept.get(entry.name):
                entry.unlink()
        elif entry.name in CONFIG_FILES and entry.name not in files:
            entry.unlink()
    for name, entry in kept.items():
        if not (view / name).is_symlink():
            (view / name).symlink_to(entry)
    if key_file and not key_file.exists():
        # The gateway is another user. On the board, the volume is closed to all but root.
        write_atomically(key_file, secrets.token_urlsafe(32), mode=0o444)


def prepare_watch_home(folder: Path) -> None:
    """A new volume belongs to root, and the rules do not run as root."""
    os.chown(folder, KIT_USER, KIT_USER)
    folder.chmod(0o700)


def _read_changes(path: Path) -> Changes:
    from pydantic import TypeAdapter, ValidationError

    try:
        changes = TypeAdapter(Changes).validate_json(path.read_bytes())
    except ValidationError:
        changes = None
    if changes is None or any(Path(name).name != name for name in changes.files):
        raise InputError(
            f"{path} was not exported by a version that jetson-cosmos {__version__} can read.",
            next_step="export again, and build the kit's image from the same version",
        )
    return changes
