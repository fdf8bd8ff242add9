"""Keeping a process with many cameras small."""

import ctypes
from contextlib import suppress

from jetson_kit.units import KIB, MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def limit_heap_growth(*, reuse_frames: bool = False) -> None:
    """Call it before the cameras' threads start.

    glibc gives each thread a heap of its own, and keeps in it the largest pictures that the thread
    has ever converted. With these settings threads share one, and pictures go back to the system.
    `reuse_frames` is for frames that come with no decoder's pool: mapping each anew costs more
    processor time than all the rest.
    """
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 8 * MIB if reuse_frames else 256 * KIB)
        if reuse_frames:
            mallopt(_M_TRIM_THRESHOLD, 8 * MIB)


def return_free_memory() -> None:
    """glibc gives back only the end of its heap by itself, so one burst of work stays resident."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
