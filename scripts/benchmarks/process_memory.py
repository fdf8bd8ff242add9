"""A process's peak memory, which psutil does not report on Linux."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path


def peak_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def peak_mib_of(command: list, env: dict) -> float:
    """Of a command from its start to its end. A child's own figure begins at its parent's size."""
    process, peak = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL), 0.0
    while process.poll() is None:
        with suppress(OSError, IndexError):
            peak = peak_mib(process.pid)
        time.sleep(0.02)
    assert process.returncode == 0
    return peak
