"""What is being measured, and on which machine. Nothing here keeps a key or a host's name."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import urlsplit

import psutil

from jetson_kit.bench.machine import power_mode, this_machine
from jetson_kit.bench.records import Machine, sha256
from jetson_kit.client.endpoint import Endpoint, is_own
from jetson_kit.client.served import Served
from jetson_kit.host.home import Home
from jetson_kit.host.network import is_loopback
from jetson_kit.host.plan_summary import PlanSummary
from jetson_kit.host.server_record import current_server
from jetson_kit.host.telemetry import Telemetry
from jetson_kit.secrets import redact_flags

_TUNNELS = ("ssh", "sshd", "sshd-session", "autossh", "kubectl", "socat")


@dataclass(frozen=True)
class Subject:
    server: dict[str, Any]
    machine: Machine
    is_here: bool
    ceiling_tokens_per_s: float | None = None

    def changes(self, home: Home, telemetry: Telemetry) -> list[str]:
        """How it differs now. A recovery may have restarted the engine with other flags."""
        found = []
        plan = current_server(home).plan
        if plan and "flags" in self.server:
            found += [
                f"{name}: was {self.server[name]}, is now {value}"
                for name, value in _plan_terms(plan).items()
                if value != self.server[name]
            ]
        was = self.machine.power_mode
        if was and (mode := power_mode(telemetry)) and mode != was:
            found.append(f"power mode: was {was}, is now {mode}")
        return found


def identify(home: Home, endpoint: Endpoint, served: Served, telemetry: Telemetry) -> Subject:
    server: dict[str, Any] = {"model": served.name, "max_model_len": served.context}
    if served.limits:
        server["limits"] = asdict(served.limits)
    if is_own(home, endpoint.url) and (plan := current_server(home).plan):
        bandwidth, read = plan.ceiling.bandwidth_gb_s, plan.ceiling.bytes_per_token
        own = Subject(server | _plan_terms(plan), this_machine(telemetry), is_here=True)
        return replace(
            own, ceiling_tokens_per_s=bandwidth * 1e9 / read if bandwidth and read else None
        )
    # Enough to notice another server on a resume, and too little to find the address from.
    server["address_check"] = sha256(endpoint.url.encode())[:4]
    here = _is_here(endpoint.url)
    return Subject(server, this_machine(telemetry) if here else Machine(), here)


def _plan_terms(plan: PlanSummary) -> dict[str, Any]:
    return {
        "model": plan.model,
        "profile": plan.profile,
        "engine": plan.engine,
        "image": plan.image,
        "image_id": plan.image_id,
        "flags": redact_flags(plan.flags),
    }


def _is_here(url: str) -> bool:
    """Whether the server runs on this machine. A forwarded port only seems to."""
    address = urlsplit(url)
    host = address.hostname or ""
    own = {each.address for card in psutil.net_if_addrs().values() for each in card}
    if not (is_loopback(host) or host in own or host in ("0.0.0.0", "::")):
        return False
    with suppress(psutil.Error):
        for socket in psutil.net_connections("tcp"):
            listens = socket.status == psutil.CONN_LISTEN and socket.laddr[1:] == (address.port,)
            if listens and socket.pid and psutil.Process(socket.pid).name() in _TUNNELS:
                return False
    return True
