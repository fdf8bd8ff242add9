"""Frames that wait for the model. Those that have to wait long go to disk."""

import json
import shutil
import threading
import uuid
import weakref
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from jetson_kit.errors import BusyError, InputError
from jetson_kit.host.locks import hold, holder
from jetson_kit.watch.sampling.frames import Frame

FORMAT_VERSION = 1


class HeldFrames:
    """What one check looks at: a frame, and for a `window` the frames that lead up to it.

    The rules of a camera share it. Its file is deleted when the last of them lets go.
    """

    def __init__(
        self, source: str, frame: Frame, read_at: float, window: Sequence[Frame] = ()
    ) -> None:
        self.source, self.read_at = source, read_at
        self.stamp = replace(frame, pixels=b"")
        """The frame's times and header, without its pixels."""
        self._offsets = [each.offset_s for each in (*window, frame)]
        self._stored: tuple[Frame, ...] | Path = (*window, frame)

    @property
    def in_memory(self) -> bool:
        return not isinstance(self._stored, Path)

    def load(self) -> tuple[Frame, ...]:
        """The window's frames, then the frame itself."""
        if not isinstance(stored := self._stored, Path):
            return stored
        try:
            with zipfile.ZipFile(stored) as archive:
                return tuple(
                    replace(self.stamp, pixels=archive.read(f"{index}.jpg"), offset_s=offset_s)
                    for index, offset_s in enumerate(self._offsets)
                )
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"Cannot read a waiting frame from {stored.parent}.") from error

    def compress(self) -> None:
        """A decoder keeps every buffer that it has ever needed, so give its frame back to it."""
        if not isinstance(stored := self._stored, Path):
            self._stored = (*stored[:-1], stored[-1].compressed())

    def write(self, path: Path) -> None:
        about = {
            "version": FORMAT_VERSION,
            "source": self.source,
            "time": self.stamp.time.isoformat(),
        }
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("about.json", json.dumps(about))
            for index, frame in enumerate(self.load()):
                archive.writestr(f"{index}.jpg", frame.jpeg())
        self._stored = path


class Backlog:
    """One watch's folder under `parent`. Nothing is created before the first frame."""

    def __init__(self, parent: Path) -> None:
        self.size = 0
        """Bytes on disk."""
        self._parent, self._folder = parent, parent / uuid.uuid4().hex
        self._writing, self._counting = threading.Lock(), threading.RLock()
        self._claim: ExitStack | None = None
        self._closed = False

    def store(self, frames: HeldFrames) -> None:
        """Raises an `OSError` if the disk does not take them."""
        with self._writing:
            if self._closed or not frames.in_memory:
                return
            if self._claim is None:
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                claim = ExitStack()
                claim.enter_context(hold(self._folder / "lock", BusyError("The folder is in use.")))
                self._claim = claim
            path = self._folder / f"{uuid.uuid4().hex}.zip"
            try:
                frames.write(path)
            except OSError:
                path.unlink(missing_ok=True)
                raise
            size = path.stat().st_size
        with self._counting:
            self.size += size
        weakref.finalize(frames, self._forget, path, size)

    def close(self) -> None:
        with self._writing:
            self._closed = True
            if self._claim:
                shutil.rmtree(self._folder, ignore_errors=True)
                self._claim.close()

    def abandoned(self) -> dict[str, list[datetime]]:
        """Delete what a killed watch left behind, and give each camera's times of it."""
        times = defaultdict(list)
        for lock in self._parent.glob("*/lock"):
            if holder(lock) is None:
                for source, time in _contents(lock.parent):
                    times[source].append(time)
                shutil.rmtree(lock.parent, ignore_errors=True)
        return times

    def _forget(self, path: Path, size: int) -> None:
        with suppress(OSError):
            path.unlink()
        with self._counting:
            self.size -= size


def _contents(folder: Path) -> Iterator[tuple[str, datetime]]:
    for path in folder.glob("*.zip"):
        with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile):
            with zipfile.ZipFile(path) as archive:
                about = json.loads(archive.read("about.json"))
            yield about["source"], datetime.fromisoformat(about["time"])
