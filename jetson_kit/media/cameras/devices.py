"""The cameras that are plugged into this machine, from the kernel's list. None is opened."""

import grp
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

# Tegra's video input names a sensor "vi-output, imx219 9-0010".
_CSI = "vi-output"


@dataclass(frozen=True)
class LocalCamera:
    source: str
    """What to type."""
    kind: Literal["usb", "csi", "v4l2"]
    name: str
    device: str
    stable_source: str | None
    """Stays the same after a reboot, when /dev/videoN may not."""
    accessible: bool


def local_cameras(root: Path = Path("/")) -> list[LocalCamera]:
    cameras: list[LocalCamera] = []
    links = [*sorted(root.glob("dev/v4l/by-id/*")), *sorted(root.glob("dev/v4l/by-path/*"))]
    nodes = root.glob("sys/class/video4linux/video[0-9]*")
    for node in sorted(nodes, key=lambda node: (len(node.name), node.name)):
        name, device = _text(node / "name"), f"/dev/{node.name}"
        accessible = os.access(root / device[1:], os.R_OK | os.W_OK)
        if name.startswith(_CSI):
            source = f"csi://{sum(each.kind == 'csi' for each in cameras)}"
            name = name.removeprefix(_CSI).lstrip(", ")
            cameras.append(LocalCamera(source, "csi", name, device, None, accessible))
        # A USB camera's nodes come in pairs, and the second carries only metadata.
        elif not (_text(node / "index") or "0").endswith(tuple("13579")):
            is_usb = "/usb" in os.path.realpath(node).removeprefix(os.path.realpath(root))
            own = (link for link in links if link.resolve().name == node.name)
            stable = next((f"/{link.relative_to(root)}" for link in own), None)
            cameras.append(
                LocalCamera(device, "usb" if is_usb else "v4l2", name, device, stable, accessible)
            )
    return cameras


def lacks_groups() -> bool:
    """Whether this user is outside a group that NVIDIA's camera and video devices belong to."""
    mine = {os.getegid(), *os.getgroups()}
    for name in ("video", "render"):
        with suppress(KeyError):
            if os.geteuid() and grp.getgrnam(name).gr_gid not in mine:
                return True
    return False


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
