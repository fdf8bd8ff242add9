"""Download a checkpoint. It becomes visible only when it is whole and verified."""

import errno
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from jetson_kit.catalog.source import Source
from jetson_kit.errors import BusyError, HostError
from jetson_kit.events import Emit, Note
from jetson_kit.host.checks import nearest_visible
from jetson_kit.host.home import Home
from jetson_kit.store import hub, ngc, staging
from jetson_kit.store.download import FileDownload
from jetson_kit.store.failures import DownloadCancelledError, disk_full
from jetson_kit.store.layout import lock, staging_for
from jetson_kit.store.library import find
from jetson_kit.store.listing import choose
from jetson_kit.store.manifest import Manifest, read_manifest
from jetson_kit.store.meter import Meter
from jetson_kit.store.ngc_key import NgcCredentials, find_credentials
from jetson_kit.store.remote import Remote
from jetson_kit.store.transfer import Lister, Transfer
from jetson_kit.units import MIB, format_size

__all__ = ["DownloadCancelledError", "Remote", "describe", "fetch"]

_SPARE_BYTES = 16 * MIB
_LOCK_POLL_S = 0.2


def describe(
    home: Home,
    source: Source,
    *,
    credentials: NgcCredentials | None = None,
    cancel: threading.Event | None = None,
) -> Remote:
    """Check access and list the files. Nothing is written."""
    lister: Lister
    if source.kind == "ngc":
        lister = partial(ngc.list_version, source.ref, credentials or find_credentials(home))
    else:
        lister = partial(hub.list_repository, source.ref, revision=source.revision)
    transfer = Transfer(lister, cancel or threading.Event())
    listing = transfer.listing
    return Remote(home, Manifest(source, listing.revision, choose(source, listing.files)), transfer)


def fetch(
    home: Home,
    source: Source,
    emit: Emit,
    cancel: threading.Event | None = None,
    remote: Remote | None = None,
    *,
    credentials: NgcCredentials | None = None,
) -> Path:
    """The checkpoint's folder, after downloading whatever it lacks.

    Setting `cancel` raises DownloadCancelledError, and keeps what has arrived.
    """
    if folder := find(home, source):
        return folder
    cancel = cancel or threading.Event()
    remote = remote or describe(home, source, credentials=credentials, cancel=cancel)
    try:
        with _our_turn(home, source, emit, cancel):
            return find(home, source) or _download(home, remote, emit, cancel)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(home.models, source.ref, remote.remaining_bytes, _free(home)) from None
        if error.errno == errno.EFBIG:
            raise HostError(
                f"{home.models} cannot hold a file as large as the weights of {source.ref}.",
                next_step="set JETSON_COSMOS_HOME to a folder on an ext4 disk",
            ) from None
        raise


@contextmanager
def _our_turn(home: Home, source: Source, emit: Emit, cancel: threading.Event) -> Iterator[None]:
    """Hold the checkpoint's lock. While another command has it, show that one's progress."""
    meter = None
    with ExitStack() as held:
        while True:
            if cancel.is_set():
                raise DownloadCancelledError
            try:
                held.enter_context(lock(home, source, _LOCK_POLL_S))
                break
            except BusyError:
                theirs = read_manifest(staging_for(home, source))
            if theirs:
                total = sum(file.size for file in theirs.files)
                meter = meter or Meter(f"Waiting for another download of {source.ref}", total, emit)
                meter.show(staging.bytes_at_hand(home, theirs))
        if meter:
            meter.finish()
        yield


def _download(home: Home, remote: Remote, emit: Emit, cancel: threading.Event) -> Path:
    ref = remote.manifest.source.ref
    folder, begun = staging.prepare(home, remote.manifest)
    remaining, free = remote.remaining_bytes, _free(home)
    if remaining and remaining + _SPARE_BYTES > free:
        raise disk_full(home.models, ref, remaining + _SPARE_BYTES, free)
    if remaining < remote.total_bytes:
        emit(Note(f"Resuming {ref}: {format_size(remaining)} to go."))
    if not all(file.sha256 or file.git_sha1 for file in remote.files):
        emit(Note(f"{ref} lacks checksums, so sizes and the weights' structure are checked."))
    meter = Meter(f"Downloading {ref}", remote.total_bytes, emit)
    files, done = [], 0

    def reached(position: int) -> None:
        meter.show(done + position)

    reached(0)
    for file in remote.files:
        download = FileDownload(file, folder / file.path, remote.transfer, emit, cancel, reached)
        files.append(download.run(begun.get(file.path)))
        done += file.size
    published = staging.publish(home, replace(remote.manifest, files=tuple(files)))
    meter.finish()
    return published


def _free(home: Home) -> int:
    return shutil.disk_usage(nearest_visible(home.models)).free
