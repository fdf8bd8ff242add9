"""The server's state, and this machine's memory and temperature."""

import threading
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import httpx

from jetson_kit.client.connection import trusted
from jetson_kit.client.endpoint import Endpoint, find_endpoint, is_own
from jetson_kit.errors import KitError
from jetson_kit.host.facts import read_memory, sysroot
from jetson_kit.host.home import Home
from jetson_kit.host.keys import KEY_VARIABLE
from jetson_kit.host.server_record import ServerRecord, current_server
from jetson_kit.secrets import redact_document
from jetson_kit.units import MIB

_ASK_EVERY_S = 2
_SILENCE_S = 4
# Not its flags or variables, which are the user's and may hold secrets.
_PLAN_KEYS = (
    *("board", "profile", "model", "engine", "image", "max_model_len", "max_image_pixels"),
    *("max_num_seqs", "memory", "warnings"),
)
_SERVE = "jetson-cosmos serve --detach"


class ServerMonitor:
    """Asks the server only while a page is open, and never makes the page wait for it."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._asking = threading.Lock()
        self._found: dict[str, Any] = {}
        self._found_at = -float("inf")
        self._web = httpx.Client(timeout=_SILENCE_S, trust_env=False, verify=trusted())

    def state(self, url: str | None) -> dict[str, Any]:
        age_s = time.monotonic() - self._found_at
        if age_s > _ASK_EVERY_S and self._asking.acquire(blocking=False):
            threading.Thread(target=self._refresh, args=[url], daemon=True).start()
        return self._found if age_s < 3 * _SILENCE_S else {"state": "checking"}

    def _refresh(self, url: str | None) -> None:
        try:
            try:
                found = self._look(url)
            except KitError as error:
                found = {"state": "unknown", "detail": error.message, "next": error.next_step}
            self._found, self._found_at = redact_document(found), time.monotonic()
        finally:
            self._asking.release()

    def _look(self, url: str | None) -> dict[str, Any]:
        record = current_server(self._home)
        if url and not is_own(self._home, (endpoint := find_endpoint(self._home, url)).url):
            return {"url": endpoint.url, **self._ask(endpoint)}
        found = _from_record(record)
        return found | self._ask(find_endpoint(self._home)) if record.state == "ready" else found

    def _ask(self, endpoint: Endpoint) -> dict[str, Any]:
        try:
            reply = self._web.get(f"{endpoint.root}/ready", headers=endpoint.headers)
            if reply.status_code == httpx.codes.SERVICE_UNAVAILABLE:
                said = reply.json()
                return {"state": str(said["state"]), "detail": str(said.get("detail") or "")}
            # A bare engine has no /ready.
            reply = self._web.get(f"{endpoint.url}/models", headers=endpoint.headers)
            if reply.status_code == httpx.codes.UNAUTHORIZED:
                fix = f"set {KEY_VARIABLE} to the server's key, and start the dashboard again"
                return {"state": "refusing", "detail": "The server refuses the key.", "next": fix}
            return {"state": "ready", "model": str(reply.json()["data"][0]["id"])}
        except (httpx.HTTPError, ValueError, LookupError, TypeError):
            detail = f"{endpoint.url} does not answer."
            return {"state": "silent", "detail": detail, "next": "jetson-cosmos status"}


def _from_record(record: ServerRecord) -> dict[str, Any]:
    is_down = record.state in ("stopped", "failed")
    return {
        "state": record.state,
        "url": record.url,
        "model": record.model,
        "detail": record.detail,
        "next": _SERVE if is_down else None,
        "restarts": record.restarts,
        "last_failure": record.last_failure,
        "plan": record.plan and {k: v for k, v in asdict(record.plan).items() if k in _PLAN_KEYS},
    }


def machine_state() -> dict[str, Any]:
    import psutil

    memory = read_memory()
    return {
        "total_mib": memory.total // MIB,
        "available_mib": memory.available // MIB,
        "dashboard_mib": psutil.Process().memory_info().rss // MIB,
        "temperatures_c": _temperatures(),
    }


def _temperatures() -> dict[str, float]:
    found = {}
    for zone in sorted(sysroot().glob("sys/class/thermal/thermal_zone*")):
        # The sensor of a Jetson's idle unit gives EAGAIN, which Python's read turns into TypeError.
        with suppress(OSError, ValueError, TypeError):
            if (celsius := int((zone / "temp").read_text()) / 1000) > -100:
                found[(zone / "type").read_text().strip().removesuffix("-thermal")] = celsius
    return found
