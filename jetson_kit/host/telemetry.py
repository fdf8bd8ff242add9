"""Power mode, load and temperatures from jetson-stats, where its service runs."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from types import TracebackType
from typing import Any

JTOP_SOCKET = Path("/run/jtop.sock")
_SENSOR_OFFLINE = -256


@dataclass(frozen=True)
class Reading:
    power_mode: str | None = None
    gpu_load_percent: float | None = None
    power_w: float | None = None
    temperatures_c: dict[str, float] = field(default_factory=dict)


class Telemetry:
    """A connection to the jtop service. Without one, every call answers None or False."""

    def __init__(self) -> None:
        self._jtop: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> "Telemetry":
        if JTOP_SOCKET.exists():
            try:
                from jtop import jtop

                client = jtop()
                client.start()
                self._jtop = client
            # Not installed, no group, another version: all mean that there is no telemetry.
            except Exception:
                self._jtop = None
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._jtop is not None:
            self._jtop.close()

    def read(self) -> Reading | None:
        if self._jtop is None:
            return None
        try:
            with self._lock:
                return _reading(self._jtop)
        except Exception:
            return None

    def drop_caches(self) -> bool:
        """Ask the service, which is root. It confirms nothing."""
        if self._jtop is None:
            return False
        try:
            self._jtop.memory.clear_cache()
        except Exception:
            return False
        return True


def _reading(board: Any) -> Reading:
    loads = [gpu["status"]["load"] for _, gpu in board.gpu.items()]
    milliwatts = board.power.get("tot", {}).get("power")
    return Reading(
        power_mode=board.nvpmodel.name if board.nvpmodel is not None else None,
        gpu_load_percent=max(loads, default=None),
        power_w=milliwatts / 1000 if milliwatts is not None else None,
        temperatures_c={
            name: sensor["temp"]
            for name, sensor in board.temperature.items()
            if sensor["temp"] != _SENSOR_OFFLINE
        },
    )
