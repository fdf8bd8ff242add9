"""Where a checkpoint lies. It is staged on the same disk, so that one rename publishes it."""

import hashlib
import re
from contextlib import AbstractContextManager
from pathlib import Path

from jetson_kit.catalog.source import Source
from jetson_kit.errors import BusyError
from jetson_kit.host.home import Home
from jetson_kit.host.locks import hold


def folder_for(home: Home, source: Source) -> Path:
    """Where the checkpoint is once it is whole."""
    readable = re.sub(r"[^A-Za-z0-9._]+", "-", source.ref.rpartition("/")[2]).strip(".-")[:80]
    ref = f"{source.ref}@{source.revision}" if source.revision else source.ref
    identity = "\0".join([source.kind, ref, *sorted(source.files)])
    return (
        home.models / f"{readable or 'model'}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    )


def staging_root(home: Home) -> Path:
    return home.models / ".partial"


def staging_for(home: Home, source: Source) -> Path:
    return staging_root(home) / folder_for(home, source).name


def lock(home: Home, source: Source, wait_s: float = 0.5) -> AbstractContextManager[int]:
    busy = BusyError(
        f"Another command is downloading or removing {source.ref}.",
        next_step="wait for it or stop it, then run this command again",
    )
    return hold(home.models / ".locks" / folder_for(home, source).name, busy, wait_s=wait_s)
