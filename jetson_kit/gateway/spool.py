"""A request's pictures and clips, which wait in a temporary file when memory is short."""

import base64
import io
import json
import os
import secrets
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from jetson_kit.gateway.refusals import Json, RefusalError
from jetson_kit.media.source import Source
from jetson_kit.units import KIB

_BLOCK_BYTES = 96 * KIB  # A multiple of 3, so that blocks of base64 can be joined.
_FILE_COST = 256 * KIB
"""Each file counts for at least this, which bounds the number of open files."""


def _folder_on_disk() -> str | None:
    """/tmp may be memory, which /var/tmp never is. None leaves the choice to `tempfile`."""
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else None


class Spool:
    """Keeps count of the media in memory, for all requests."""

    def __init__(self, memory_bytes: int) -> None:
        self.free_bytes = memory_bytes
        # One large upload must leave room for the ordinary frames.
        self.largest_bytes = memory_bytes // 2


class Media:
    """Stands in a payload for a data URL. `hold` is told of each change in size, and may refuse."""

    def __init__(self, media_type: str, spool: Spool, hold: Callable[[int], None]) -> None:
        self.media_type, self.size = media_type, 0
        self._spool, self._hold, self._held = spool, hold, 0
        self._file: IO[bytes] = io.BytesIO()

    def write(self, data: bytes) -> None:
        spool, size = self._spool, self.size + len(data)
        try:
            if isinstance(self._file, io.BytesIO):
                if len(data) <= spool.free_bytes and size <= spool.largest_bytes:
                    spool.free_bytes -= len(data)
                else:
                    # It has no name, so it goes away even if the gateway is killed.
                    file = tempfile.TemporaryFile(dir=_folder_on_disk())  # noqa: SIM115
                    earlier, self._file = self._file.getvalue(), file
                    spool.free_bytes += self.size
                    file.write(earlier)
            self.size = size
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise RefusalError(
                507,
                "no_space",
                f"The server cannot store the upload: {error.strerror}. "
                "Free some space in its temporary folder, or set TMPDIR to another.",
            ) from error
        held = size if isinstance(self._file, io.BytesIO) else max(size, _FILE_COST)
        more, self._held = held - self._held, held
        self._hold(more)

    @property
    def source(self) -> Source:
        """For a decoder, which may be a child process."""
        if isinstance(self._file, io.BytesIO):
            return self._file.getvalue()
        return Path(f"/proc/{os.getpid()}/fd/{self._file.fileno()}")

    def close(self) -> None:
        if self._file.closed:
            return
        if isinstance(self._file, io.BytesIO):
            self._spool.free_bytes += self.size
        with suppress(OSError):
            self._file.close()
        self._hold(-self._held)

    @property
    def url_length(self) -> int:
        return len(self._url_start) + (self.size + 2) // 3 * 4

    def url_blocks(self) -> Iterator[bytes]:
        yield self._url_start
        for offset in range(0, self.size, _BLOCK_BYTES):
            self._file.seek(offset)
            yield base64.b64encode(self._file.read(_BLOCK_BYTES))

    @property
    def _url_start(self) -> bytes:
        return f"data:{self.media_type};base64,".encode()


class EncodedBody:
    """A payload as JSON, with each `Media` written out only as it is sent."""

    def __init__(self, payload: Json) -> None:
        mark = secrets.token_hex(16)
        self._media: list[Media] = []

        def place(media: Media) -> str:
            self._media.append(media)
            return mark

        self._texts = json.dumps(payload, default=place).encode().split(mark.encode())
        self.length = sum(map(len, self._texts)) + sum(each.url_length for each in self._media)

    def content(self) -> bytes | AsyncIterator[bytes]:
        """Anew for each try. An ordinary request is quicker in one piece."""
        return b"".join(self._blocks()) if self.length <= 4 * _BLOCK_BYTES else self._stream()

    def _blocks(self) -> Iterator[bytes]:
        yield self._texts[0]
        for media, text in zip(self._media, self._texts[1:], strict=True):
            yield from media.url_blocks()
            yield text

    async def _stream(self) -> AsyncIterator[bytes]:
        for block in self._blocks():
            yield block
