"""What FILE may be in one question: a file, a pipe, `-` or a camera."""

import stat
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from jetson_kit.client.api import Client, Media
from jetson_kit.client.inputs import check_readable, refuse_address
from jetson_kit.errors import InputError, UsageError
from jetson_kit.events import Emit, Note
from jetson_kit.media.cameras import Camera, find_camera, is_camera
from jetson_kit.units import GIB, MIB

STANDARD_INPUT = "-"
_MAX_PIPED_BYTES = 2 * GIB
_PATIENCE_S = 3.0


@contextmanager
def opened(sources: Sequence[str], client: Client, emit: Emit) -> Iterator[tuple[Media, ...]]:
    """Files are checked now, so that a wrong name does not wait for a starting server."""
    if sources.count(STANDARD_INPUT) > 1:
        raise UsageError("Standard input can be read only once.", next_step="give - once")
    if [find_camera(source) for source in sources if is_camera(source)]:
        # The server's start comes first, so that the frame is fresh.
        _ = client.model
    with tempfile.TemporaryDirectory(prefix="jetson-cosmos-") as folder:
        yield tuple(_open(source, Path(folder), emit) for source in sources)


def local_path(source: str, folder: Path = Path()) -> Path:
    refuse_address(source)
    return folder / (Path.home() / source[2:] if source.startswith("~/") else source)


def _open(source: str, spool: Path, emit: Emit) -> Media:
    if is_camera(source):
        return _grabbed(find_camera(source), emit)
    if source == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("Nothing is piped in.", next_step="add < PICTURE, or name a file")
        return _spooled(sys.stdin.buffer, spool / "stdin", "Standard input")
    path = local_path(source)
    if path.exists() and stat.S_ISFIFO(path.stat().st_mode):
        with path.open("rb") as pipe:
            return _spooled(pipe, spool / f"pipe-{path.stat().st_ino}", source)
    check_readable(path)
    return path


def _grabbed(camera: Camera, emit: Emit) -> Media:
    """It says why, if the picture takes long."""
    done = threading.Event()

    def explain() -> None:
        while not done.wait(_PATIENCE_S):
            if reason := camera.hold_up:
                emit(Note(f"Waiting for {camera.name}. {reason}"))
                return

    threading.Thread(target=explain, daemon=True).start()
    try:
        return camera.grab()
    finally:
        done.set()


def _spooled(pipe: BinaryIO, path: Path, name: str) -> Path:
    """A clip must be seekable, and may be larger than memory."""
    with path.open("wb") as file:
        while block := pipe.read(MIB):
            file.write(block)
            if file.tell() > _MAX_PIPED_BYTES:
                raise InputError(f"{name} is over 2 GiB.", next_step="save it, and name the file")
    try:
        check_readable(path)
    except InputError as error:
        message = error.message.replace(str(path), name)
        raise InputError(message, next_step="pipe in one whole picture or clip") from error
    return path
