"""Whether this machine's clock can be believed. Many Jetsons have no clock battery."""

import ctypes
import time
from datetime import datetime, timezone
from pathlib import Path

from jetson_kit.host.facts import is_own_machine, sysroot

_WRITTEN = datetime(2026, 12, 1, tzinfo=timezone.utc).timestamp()
_TIME_ERROR = 5
_TIMEX_BYTES = 512


def clock_is_trusted() -> bool:
    return clock_doubt() is None


def clock_doubt() -> str | None:
    """Why the time may be wrong, as a sentence."""
    if time.time() < _WRITTEN:
        return f"The clock says {time.strftime('%Y-%m-%d')}, which is before this kit was written."
    if _lost_time_at_boot() and not _is_synchronized():
        return "The board lost the time while it was off, and no time server has set it since."
    return None


def _lost_time_at_boot() -> bool:
    """systemd then starts at the last shutdown, and the hardware clock counts from 1970.

    `timedatectl set-time` also sets the hardware clock.
    """
    times = [_seconds_of(clock) for clock in (sysroot() / "sys/class/rtc").glob("rtc*")]
    return bool(times) and all(each is not None and each < _WRITTEN for each in times)


def _seconds_of(clock: Path) -> int | None:
    try:
        return int((clock / "since_epoch").read_text())
    except (OSError, ValueError):
        return None


def _is_synchronized() -> bool:
    """The kernel's own flag, which timesyncd, chrony and ntpd all keep."""
    if not is_own_machine():
        return (sysroot() / "run/systemd/timesync/synchronized").exists()
    # A request of zeros only reads.
    state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
    return state not in (-1, _TIME_ERROR)
