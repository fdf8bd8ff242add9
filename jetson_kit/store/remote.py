"""A checkpoint at its source, before it is downloaded."""

import threading
from contextlib import closing
from dataclasses import dataclass, field

from jetson_kit.errors import DownloadError
from jetson_kit.events import ignore
from jetson_kit.host.home import Home
from jetson_kit.store.hashing import Digest
from jetson_kit.store.manifest import FileEntry, Manifest
from jetson_kit.store.staging import bytes_at_hand
from jetson_kit.store.transfer import Transfer
from jetson_kit.units import MIB, format_size

_LARGEST_READ = 32 * MIB


@dataclass(frozen=True)
class Remote:
    home: Home
    manifest: Manifest
    transfer: Transfer = field(repr=False)

    @property
    def files(self) -> tuple[FileEntry, ...]:
        """The files that a fetch takes."""
        return self.manifest.files

    @property
    def total_bytes(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def remaining_bytes(self) -> int:
        return self.total_bytes - bytes_at_hand(self.home, self.manifest)

    def read(self, path: str) -> bytes:
        """A small file, such as config.json. Nothing is stored."""
        ref = self.manifest.source.ref
        file = next((file for file in self.files if file.path == path), None)
        if file is None or file.size > _LARGEST_READ:
            raise DownloadError(
                f"{ref} has no {path}" + (f" under {format_size(_LARGEST_READ)}." if file else "."),
                next_step="choose a model in the Hugging Face format: see jetson-cosmos models",
            )
        with closing(self.transfer.chunks(file, 0, ignore, threading.Event())) as chunks:
            content = b"".join(chunks)
        digest = Digest(file)
        digest.add(content)
        if not digest.matches():
            raise DownloadError(
                f"{path} of {ref} arrived corrupt.", next_step="run the command again"
            )
        return content
