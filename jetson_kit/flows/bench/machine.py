"""This machine's hardware and power mode, as a report names them."""

import os
import platform
import re
from pathlib import Path

import psutil

from jetson_kit.flows.bench.records import Machine
from jetson_kit.host.telemetry import Telemetry
from jetson_kit.units import GIB

_SYSROOT = "JETSON_COSMOS_SYSROOT"


def this_machine(telemetry: Telemetry) -> Machine:
    memory_gib = round(psutil.virtual_memory().total / GIB, 1)
    return Machine(_hardware(), power_mode(telemetry), memory_gib)


def power_mode(telemetry: Telemetry) -> str | None:
    """From jtop, or else from nvpmodel's own files."""
    reading = telemetry.read()
    if reading and reading.power_mode:
        return reading.power_mode
    status = re.search(r"pmode:(\d+)", _text(_root() / "var/lib/nvpmodel/status"))
    if not status:
        return None
    mode = rf"^\s*<\s*POWER_MODEL\s+ID={int(status[1])}\s+NAME=([^\s>]+)"
    named = re.search(mode, _text(_root() / "etc/nvpmodel.conf"), re.MULTILINE)
    return named[1] if named else f"mode {int(status[1])}"


def _hardware() -> str:
    if board := _text(_root() / "proc/device-tree/model").strip("\0 \n"):
        # A copy of a board's files must not make this machine's figures pass for that board's.
        return f"{board} (as {_SYSROOT} says)" if os.environ.get(_SYSROOT) else board
    processors = _values("model name", Path("/proc/cpuinfo")) or [platform.machine()]
    cards = sorted(Path("/proc/driver/nvidia/gpus").glob("*/information"))
    gpus = [name for card in cards for name in _values("Model", card)]
    return ", ".join([*gpus, processors[0], f"{len(os.sched_getaffinity(0))} cores"])


def _root() -> Path:
    return Path(os.environ.get(_SYSROOT) or "/")


def _values(key: str, path: Path) -> list[str]:
    return re.findall(rf"^{key}\s*:\s*(.+)$", _text(path), re.MULTILINE)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
