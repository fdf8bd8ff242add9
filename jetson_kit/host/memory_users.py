"""Who holds this machine's memory."""

import os
from collections import Counter

from jetson_kit.units import MIB

DESKTOPS = ("gnome-shell", "Xorg", "Xwayland", "gdm3", "lightdm", "sddm", "xfce4-session")
_WORTH_NAMING = 20 * MIB


def resident_by_program() -> Counter[str]:
    import psutil

    resident: Counter[str] = Counter()
    for process in psutil.process_iter(["name", "memory_info"]):
        if process.pid != os.getpid() and (memory := process.info["memory_info"]):
            resident[process.info["name"]] += memory.rss
    return resident


def largest(resident: Counter[str], count: int = 3) -> list[tuple[str, int]]:
    return [(name, size) for name, size in resident.most_common(count) if size >= _WORTH_NAMING]


def has_desktop(resident: Counter[str]) -> bool:
    return any(name in resident for name in DESKTOPS)
