"""What must hold before a long step. Each check returns its problems, so all are told at once."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jetson_kit.errors import HostError, KitError
from jetson_kit.units import format_size


@dataclass(frozen=True)
class DiskNeed:
    what: str
    folder: Path
    size: int
    fix: str


def runtime_problems(docker_info: Mapping[str, Any]) -> list[KitError]:
    if "nvidia" in (docker_info.get("Runtimes") or {}):
        return []
    return [
        HostError(
            "Docker has no NVIDIA runtime.",
            next_step="sudo apt install nvidia-container-toolkit && sudo nvidia-ctk runtime "
            "configure --runtime=docker && sudo systemctl restart docker",
        )
    ]


def image_need(docker_info: Mapping[str, Any], size: int) -> DiskNeed:
    # With containerd's image store, layers are not under Docker's own root.
    in_containerd = "io.containerd.snapshotter" in str(docker_info.get("DriverStatus"))
    root = "/var/lib/containerd" if in_containerd else docker_info["DockerRootDir"]
    setting = (
        "root in /etc/containerd/config.toml"
        if in_containerd
        else "data-root in /etc/docker/daemon.json"
    )
    # That store keeps the compressed layers as well.
    size = size * 3 // 2 if in_containerd else size
    return DiskNeed("the image", Path(root), size, f"free space, or set {setting} to the NVMe")


def model_need(folder: Path, size: int) -> DiskNeed:
    return DiskNeed("the model", folder, size, "free space, or set JETSON_COSMOS_HOME to the NVMe")


def disk_problems(needs: Sequence[DiskNeed]) -> list[KitError]:
    by_disk: dict[int, list[DiskNeed]] = {}
    for need in needs:
        by_disk.setdefault(nearest_visible(need.folder).stat().st_dev, []).append(need)
    problems: list[KitError] = []
    for sharing in by_disk.values():
        free = shutil.disk_usage(nearest_visible(sharing[0].folder)).free
        if sum(need.size for need in sharing) > free:
            parts = (f"{n.what} needs {format_size(n.size)} in {n.folder}" for n in sharing)
            problems.append(
                HostError(
                    f"Not enough disk space: {' and '.join(parts)}; {format_size(free)} is free.",
                    next_step="; or ".join(need.fix for need in sharing),
                )
            )
    return problems


def nearest_visible(folder: Path) -> Path:
    """The folder may not exist yet, or may be root's."""
    for path in (folder, *folder.parents):
        try:
            path.stat()
        except OSError:
            continue
        return path
    return Path("/")


def raise_all(problems: Sequence[KitError]) -> None:
    """One error for them all, of the first one's kind."""
    if len(problems) == 1:
        raise problems[0]
    if problems:
        lines = [line for problem in problems for line in str(problem).splitlines()]
        kind = next(each for each in type(problems[0]).__mro__ if KitError in each.__bases__)
        raise kind(f"{len(problems)} things need fixing first.", evidence=lines)
