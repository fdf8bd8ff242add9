"""How a board is set up: power mode, GPU, swap and desktop. It is all read under the sysroot."""

import os
import re
import subprocess
from dataclasses import dataclass, field

from jetson_kit.host import memory_users
from jetson_kit.host.facts import is_own_machine, read_text, sysroot
from jetson_kit.units import KIB

_MODE = re.compile(r"^\s*<\s*POWER_MODEL\s+ID=(\d+)\s+NAME=([^\s>]+)", re.MULTILINE)
_CORE_MASK = re.compile(r"^\s*\w+_POWER_GATING\s+\w+_PG_MASK\s+(\d+)", re.MULTILINE)
_DISPLAY_MANAGERS = ("gdm", "gdm3", "lightdm", "sddm")
_UNITS = "etc/systemd/system"


@dataclass(frozen=True)
class Power:
    modes: dict[int, str]
    current: int | None
    gpu_cores: dict[int, str] = field(default_factory=dict)
    """Each mode's mask of the GPU's cores. nvpmodel can change it only by a reboot."""


@dataclass(frozen=True)
class Swap:
    zram_bytes: int
    disk_bytes: int
    zram_at_boot: bool


@dataclass(frozen=True)
class Desktop:
    running: bool
    at_boot: bool


def read_power() -> Power:
    _, *parts = _MODE.split(read_text("etc/nvpmodel.conf"))
    modes, gpu_cores = {}, {}
    for number, name, settings in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        modes[int(number)] = name
        gpu_cores[int(number)] = " ".join(_CORE_MASK.findall(settings))
    status = re.search(r"pmode:(\d+)", read_text("var/lib/nvpmodel/status"))
    return Power(modes, int(status[1]) if status else None, gpu_cores)


def gpu_failed_to_start() -> bool:
    """Orin's driver makes a power node at once, and the others when the GPU's firmware runs."""
    has_driver = _exists("dev/nvhost-power-gpu") or _exists("dev/nvgpu/igpu0/power")
    return has_driver and not (_exists("dev/nvhost-ctrl-gpu") or _exists("dev/nvgpu/igpu0/ctrl"))


def missing_gpu_groups() -> list[str]:
    """CUDA and the video decoder need both, outside a container."""
    nodes = {"video": "dev/nvmap", "render": "dev/dri/renderD128"}
    return [
        group
        for group, node in nodes.items()
        if _exists(node) and not os.access(sysroot() / node, os.R_OK | os.W_OK, effective_ids=True)
    ]


def read_swap() -> Swap | None:
    """None where a copy of a board's files lacks /proc/swaps."""
    if not (text := read_text("proc/swaps")):
        return None
    areas = re.findall(r"^(/\S+)\s.*?(?:file|partition)\s+(\d+)", text, re.MULTILINE)
    zram = sum(int(kib) for name, kib in areas if name.startswith("/dev/zram"))
    disk = sum(int(kib) for _, kib in areas) - zram
    at_boot = _exists(f"{_UNITS}/multi-user.target.wants/nvzramconfig.service")
    return Swap(zram * KIB, disk * KIB, at_boot)


def read_desktop() -> Desktop:
    # systemd keeps such a link for each unit that is active.
    running = any(_exists(f"run/systemd/units/invocation:{n}.service") for n in _DISPLAY_MANAGERS)
    if not running and is_own_machine():
        running = memory_users.has_desktop(memory_users.resident_by_program())
    default = sysroot() / _UNITS / "default.target"
    # Without that link, the default is graphical.
    graphical = not default.is_symlink() or default.readlink().name == "graphical.target"
    return Desktop(running, graphical and _exists(f"{_UNITS}/display-manager.service"))


def mig_is_on() -> bool:
    if not is_own_machine():
        return False
    query = ["nvidia-smi", "--query-gpu=mig.mode.current", "--format=csv,noheader"]
    try:
        return "Enabled" in subprocess.run(query, capture_output=True, text=True, timeout=20).stdout
    except (OSError, subprocess.SubprocessError):
        return False


def _exists(relative: str) -> bool:
    return os.path.lexists(sysroot() / relative)
