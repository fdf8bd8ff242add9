"""What to tell a user whose board or connection will get in the WebUI's way."""

from collections.abc import Mapping

from jetson_kit.host.plan_summary import PlanSummary
from jetson_kit.prepare.reservations import webui_bytes
from jetson_kit.units import MIB, format_size

# The command itself stays loaded beside a container, with Docker's library.
_CONTAINER_BYTES = 60 * MIB

_WAYS_OUT = """\
  For the command that makes it fit: jetson-cosmos plan
  Or add swap, best on an NVMe drive:
    sudo fallocate -l 4G /webui.swap && sudo chmod 600 /webui.swap
    sudo mkswap /webui.swap && sudo swapon /webui.swap
  Or serve here with --host 0.0.0.0, and run the WebUI on a PC:
    JETSON_COSMOS_API_KEY=KEY jetson-cosmos webui --url http://JETSON:8000"""


def about_memory(
    plan: PlanSummary | None, available: int, *, container: bool = False
) -> str | None:
    needed = webui_bytes() + container * _CONTAINER_BYTES
    if available < needed:
        why = f"it needs {format_size(needed)}, and {format_size(available)} is available"
    elif plan and not plan.webui.fits:
        why = "the server's plan leaves no room for it"
    elif container and (room_in(plan) or needed) < needed:
        why = "the server's plan leaves room for it only without --container"
    else:
        return None
    return f"The WebUI may run this machine out of memory: {why}. Starting it anyway.\n{_WAYS_OUT}"


def room_in(plan: PlanSummary | None) -> int | None:
    """The WebUI's row, and what the plan leaves beside it. The user's reserve may be for this."""
    if plan is None or not plan.memory.webui_mib:
        return None
    left = plan.memory.available_mib - plan.planned_mib + plan.memory.reserve_mib
    return max(plan.memory.webui_mib, left) * MIB


def about_ssh(environment: Mapping[str, str]) -> str | None:
    if not (environment.get("SSH_CONNECTION") or environment.get("SSH_TTY")):
        return None
    return (
        "You are connected by SSH. A forwarded port carries the page but not the video: "
        "to use your own computer's browser and camera, run this with --lan."
    )
