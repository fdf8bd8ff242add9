"""The `[journal]` table of the rules file."""

from jetson_kit.units import MIB
from jetson_kit.watch.settings.values import Bytes, Seconds, Table


class JournalSettings(Table):
    keep: Seconds = 0
    """How long answered frames stay. It is off unless set: these show everything that moved."""
    max_size: Bytes = 2048 * MIB
