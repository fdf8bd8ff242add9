"""What the kit's other programs take beside the server. The planner is handed only the sizes.

docs/performance.md has the measurements.
"""

import math
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from jetson_kit.catalog.schema import Catalog
from jetson_kit.errors import KitError
from jetson_kit.host.facts import read_facts, read_memory, sysroot
from jetson_kit.planning.detect import DECODER_PLUGIN, HostFacts
from jetson_kit.planning.target import Reservation, Target, choose_target
from jetson_kit.planning.tokens import Size
from jetson_kit.tomlfile import read_toml
from jetson_kit.units import GIB, MIB

Command = Literal["watch", "dashboard", "ros"]

SUB_STREAM: Size = (1280, 720)
"""Assumed for a camera that has not been opened yet."""

# The measured peaks, with an alert's clip being encoded.
_WITH_ONE_SUB_STREAM = {"watch": 132 * MIB, "dashboard": 155 * MIB, "ros": 210 * MIB}
# Frames are converted one at a time, so only the largest camera pays for the working copies.
_LARGEST_BYTES_PER_PIXEL = 27
_FURTHER_BYTES_PER_PIXEL = 11
_HELPER_BYTES, _NOTIFY_BYTES = 21 * MIB, 26 * MIB
_WEBUI_BYTES, _WEBUI_BYTES_PER_PIXEL = 142 * MIB, 10
_GSTREAMER_SOURCE = re.compile(r"\s*(gst:|csi://)", re.IGNORECASE)
_STREAM_SOURCE = re.compile(r"\s*rt[sm]ps?((?:\+\w+)*)://", re.IGNORECASE)
_SMALL_BOARD_BYTES = 8 * GIB


def webui_bytes(max_image_pixels: int = 0) -> int:
    """With a webcam, or an RTSP camera of up to 1080p. It refuses what the plan has no room for."""
    larger_by = max(0, min(max_image_pixels, 1920 * 1080) - 640 * 480)
    return _WEBUI_BYTES + math.ceil(_WEBUI_BYTES_PER_PIXEL * larger_by / MIB) * MIB


def camera_bytes(command: Command, frames: Iterable[Size] = ()) -> int:
    """The peak of the whole process, with cameras of these frame sizes."""
    usual = SUB_STREAM[0] * SUB_STREAM[1]
    largest, *further = sorted((wide * high for wide, high in frames), reverse=True) or [usual]
    return (
        _WITH_ONE_SUB_STREAM[command]
        + _LARGEST_BYTES_PER_PIXEL * max(0, largest - usual)
        + _FURTHER_BYTES_PER_PIXEL * sum(further)
    )


def extra_bytes(sources: Iterable[str], *, notifies: bool) -> int:
    """For Apprise, and for the helper process of each camera that GStreamer reads or decodes."""
    helpers = sum(_has_helper(os.path.expandvars(source)) for source in sources)
    return helpers * _HELPER_BYTES + notifies * _NOTIFY_BYTES


def _has_helper(source: str) -> bool:
    if not (stream := _STREAM_SOURCE.match(source)):
        return bool(_GSTREAMER_SOURCE.match(source))
    options = stream[1].lower().split("+")
    if "software" in options or not (sysroot() / DECODER_PLUGIN).exists():
        return False
    return "hardware" in options or read_memory().total > _SMALL_BOARD_BYTES


def for_cameras(
    command: Command, sources: Sequence[str] = (), *, notifies: bool = False
) -> Reservation:
    size = camera_bytes(command, [SUB_STREAM] * len(sources))
    return Reservation(command, size + extra_bytes(sources, notifies=notifies))


def target_here(catalog: Catalog, profile: str | None, facts: HostFacts | None = None) -> Target:
    """This machine, with the `watch` or dashboard that an installed service starts on it."""
    target = choose_target(facts or read_facts(), catalog, profile)
    return reserving(target, None if target.assumed else installed_reservation())


def reserving(target: Target, reservation: Reservation | None) -> Target:
    """The target with this reservation in place of the one that it has."""
    before = target.reservation.resident if target.reservation else 0
    if reservation and before:
        # What an installed one holds now is not available, but will be the new one's.
        reservation = replace(reservation, resident=min(before, reservation.size))
    # It has its own row, so what it holds must not count twice.
    held = (reservation.resident if reservation else 0) - before if target.memory.shared else 0
    page = max(webui_bytes(target.profile.max_image_pixels), camera_bytes("dashboard"))
    has_page = reservation is not None and reservation.name == "dashboard"
    return replace(
        target,
        memory=replace(target.memory, available=target.memory.available + held),
        reservation=reservation,
        spare_wanted=0 if has_page else page,
    )


def installed_reservation() -> Reservation | None:
    """Read from the unit itself, so that units of earlier releases count too."""
    root = sysroot()
    commands: tuple[Command, ...] = ("dashboard", "watch")
    for command in commands:
        name = f"jetson-cosmos-{command}.service"
        with suppress(OSError):
            unit = (root / "etc/systemd/system" / name).read_text(errors="replace")
            if unit:  # A masked unit is empty.
                sources, notifies = _settings(root, unit)
                size, resident = (
                    for_cameras(command, sources, notifies=notifies).size,
                    _resident(root, name),
                )
                return Reservation(command, max(size, resident), resident)
    return None


def _settings(root: Path, unit: str) -> tuple[list[str], bool]:
    """The cameras' sources, and whether it notifies. A bad file is for the service to report."""
    with suppress(ValueError, LookupError, TypeError, KitError):
        words = shlex.split(re.findall(r"^ExecStart=(.*)", unit, re.MULTILINE)[0])
        tables = read_toml(root / words[words.index("--config") + 1].lstrip("/"))
        return [str(camera["source"]) for camera in tables["camera"]], "notify" in tables
    return [], False


def _resident(root: Path, unit_name: str) -> int:
    """Anonymous memory only, since the kernel counts cached files as available."""
    with suppress(OSError):
        stat = (root / "sys/fs/cgroup/system.slice" / unit_name / "memory.stat").read_text()
        if anonymous := re.search(r"^anon (\d+)", stat, re.MULTILINE):
            return int(anonymous[1])
    return 0
