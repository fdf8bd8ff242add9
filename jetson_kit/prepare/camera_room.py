"""Whether the cameras of a running command fit on this machine."""

from collections.abc import Iterable, Mapping
from math import prod

from jetson_kit.host.facts import read_memory
from jetson_kit.host.home import Home
from jetson_kit.host.server_record import current_server
from jetson_kit.planning.tokens import Size
from jetson_kit.prepare.reservations import SUB_STREAM, Command, camera_bytes, extra_bytes
from jetson_kit.units import MIB, format_size


def warning_about_cameras(
    home: Home,
    command: Command,
    cameras: Mapping[str, Size],
    sources: Iterable[str] = (),
    *,
    notifies: bool = False,
) -> str | None:
    """`cameras` has the width and height of each camera's frames, by its name."""
    return camera_warning(command, cameras, _room(home), extra_bytes(sources, notifies=notifies))


def camera_warning(
    command: Command, cameras: Mapping[str, Size], room: int, extras: int = 0
) -> str | None:
    """What to tell the user if these cameras do not fit into `room` bytes."""
    needed = camera_bytes(command, cameras.values()) + extras
    if needed <= room:
        return None
    warning = (
        f"{command} needs about {format_size(needed)} for its cameras, and "
        f"{format_size(max(room, 0)) if room >= MIB else 'no memory'} is left for it. "
        "If memory runs out, the kernel stops the engine."
    )
    large = {name: size for name, size in cameras.items() if prod(size) > prod(SUB_STREAM)}
    if not large:
        fewer = "Watch fewer cameras, or keep" if len(cameras) > 1 else "Keep"
        return f"{warning} {fewer} more memory free with serve --reserve."
    named = ", ".join(f"{name} ({width}x{height})" for name, (width, height) in large.items())
    smaller = camera_bytes(command, (SUB_STREAM if n in large else s for n, s in cameras.items()))
    return (
        f"{warning} Use the sub-stream, 1280x720 or less, of {named}: "
        f"{command} then needs about {format_size(smaller + extras)}."
    )


def _room(home: Home) -> int:
    """What the server's plan leaves at the engine's peak, or else what is free now."""
    server = current_server(home)
    rows = server.plan.memory if server.pid and server.plan else None
    # A discrete GPU's plan has no row for the gateway, and says nothing of the system's memory.
    if rows and rows.gateway_mib:
        # --reserve is for the user's other programs, and this may be the one.
        taken = rows.engine_mib + rows.processes_mib + rows.gateway_mib
        return (rows.available_mib - taken) * MIB
    import psutil

    return read_memory().available + int(psutil.Process().memory_info().rss)
