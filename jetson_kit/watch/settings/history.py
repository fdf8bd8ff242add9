"""The tables of the rules file that say what is kept of alerts."""

from pathlib import Path

from jetson_kit.units import MIB
from jetson_kit.watch.settings.values import Bytes, Table


class EvidenceSettings(Table):
    folder: Path | None = None
    max_size: Bytes = 500 * MIB


class HistorySettings(Table):
    max_size: Bytes = 50 * MIB
    clips: bool = True
