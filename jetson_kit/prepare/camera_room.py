"""Whether the cameras of a running command fit on this machine."""

from collections.abc import Iterable, Mapping

from jetson_kit.host.companions import extras_here
from jetson_kit.host.facts import read_memory, sysroot
from jetson_kit.host.home import Home
from jetson_kit.host.server_record import current_server
from jetson_kit.planning.camera_memory import Command, camera_warning
from jetson_kit.planning.tokens import Size
from jetson_kit.units import MIB


def warning_about_cameras(
    home: Home,
    command: Command,
    cameras: Mapping[str, Size],
    sources: Iterable[str] = (),
    *,
    notifies: bool = False,
) -> str | None:
    """`cameras` has the width and height of each camera's frames, by its name."""
    extras = extras_here(sysroot(), sources, notifies=notifies)
    return camera_warning(command, cameras, _room(home), extras)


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
