"""The size caps of a rules file, remembered so that a trial under the same name keeps to them."""

from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from jetson_kit.host.files import read_record, write_record
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.history import EvidenceSettings, HistorySettings


@dataclass(frozen=True)
class Caps:
    history: int
    evidence: int


_DEFAULT = Caps(HistorySettings().max_size, EvidenceSettings().max_size)


def settle_caps(folder: Path, settings: WatchSettings, *, unattended: bool) -> Caps:
    """With the default caps, a trial would delete the past of a service that allows more."""
    own, path = Caps(settings.history.max_size, settings.evidence.max_size), folder / "caps.json"
    with suppress(OSError):
        last = read_record(path, Caps) or _DEFAULT
        if not unattended:
            sizes = zip(astuple(own), astuple(last), astuple(_DEFAULT), strict=True)
            return Caps(*(max(size, was) if size == usual else size for size, was, usual in sizes))
        if own != last:
            write_record(path, own)
    return own
