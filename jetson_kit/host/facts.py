"""Reading the files that identify this machine, or a copy of another's."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from jetson_kit.errors import HostError
from jetson_kit.planning.detect import Gpu, HostFacts, Memory
from jetson_kit.text import decoded
from jetson_kit.units import KIB, MIB

SYSROOT_VARIABLE = "JETSON_COSMOS_SYSROOT"

_RELEASE_LINE = re.compile(r"R(\d+) \(release\), REVISION: (\d+(?:\.\d+)?)")
_CORE_PACKAGE = re.compile(r"^Package: nvidia-l4t-core\n(?:.+\n)*?Version: (\d+\.\d+\.\d+)", re.M)


def sysroot() -> Path:
    return Path(os.environ.get(SYSROOT_VARIABLE) or "/").expanduser()


def is_own_machine() -> bool:
    return sysroot() == Path("/")


def read_text(relative: str) -> str:
    """A file under the sysroot, or nothing if it cannot be read."""
    try:
        with (sysroot() / relative).open("rb") as file:
            return "".join(decoded(file, errors="replace"))
    except OSError:
        return ""


def read_facts() -> HostFacts:
    release_file = read_text("etc/nv_tegra_release")
    compatible = tuple(read_text("proc/device-tree/compatible").replace("\0", " ").split())
    is_tegra = bool(release_file) or any("tegra" in entry for entry in compatible)
    return HostFacts(
        memory=read_memory(),
        model=read_text("proc/device-tree/model").replace("\0", "").strip(),
        compatible=compatible,
        l4t=_l4t(release_file) if is_tegra else None,
        has_release_file=bool(release_file),
        kernel=read_text("proc/sys/kernel/osrelease").strip(),
        gpus=() if is_tegra else read_gpus(),
        has_docker=bool(shutil.which("docker") or os.environ.get("DOCKER_HOST")),
    )


def read_meminfo() -> dict[str, int]:
    lines = re.findall(r"^(\w+):\s*(\d+) kB", read_text("proc/meminfo"), re.M)
    return {name: int(kib) * KIB for name, kib in lines}


def read_memory() -> Memory:
    meminfo = read_meminfo()
    if meminfo.get("MemTotal") and "MemAvailable" in meminfo:
        return Memory(meminfo["MemTotal"], meminfo["MemAvailable"])
    if not is_own_machine():
        raise HostError(
            f"{sysroot() / 'proc/meminfo'} is missing, or has no MemTotal and MemAvailable.",
            next_step=f"copy the board's /proc/meminfo there, or unset {SYSROOT_VARIABLE}",
        )
    import psutil

    memory = psutil.virtual_memory()
    return Memory(memory.total, memory.available)


def read_gpus() -> tuple[Gpu, ...]:
    query = ["--query-gpu=name,memory.total,memory.free", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(
            ["nvidia-smi", *query], capture_output=True, text=True, timeout=20, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ()
    rows = [[cell.strip() for cell in line.rsplit(",", 2)] for line in listing.splitlines()]
    return tuple(_gpu(*row) for row in rows if len(row) == 3)


def _gpu(name: str, total_mib: str, free_mib: str) -> Gpu:
    if not (total_mib.isdigit() and free_mib.isdigit()):
        return Gpu(name, None)
    return Gpu(name, Memory(int(total_mib) * MIB, int(free_mib) * MIB, shared=False))


def _l4t(release_file: str) -> str | None:
    if line := _RELEASE_LINE.search(release_file):
        return f"{line[1]}.{line[2]}"
    package = _CORE_PACKAGE.search(read_text("var/lib/dpkg/status"))
    return package[1] if package else None
