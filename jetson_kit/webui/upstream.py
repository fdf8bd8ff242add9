"""Waiting for the server that the WebUI will use."""

import ssl
import time
from typing import Any

import httpx

from jetson_kit.client.endpoint import Endpoint
from jetson_kit.client.served import refuse_unless_it_chats
from jetson_kit.errors import AccessError, ServerError
from jetson_kit.events import Emit, Note
from jetson_kit.host.home import Home
from jetson_kit.host.keys import KEY_VARIABLE
from jetson_kit.host.server_record import ServerRecord, current_server

_WAITING_STATES = ("starting", "recovering")
_POLL_S = 0.5


def require_own_server(home: Home) -> ServerRecord:
    server = current_server(home)
    if server.state == "stopped":
        raise ServerError(
            "No server is running here, and the WebUI needs one.",
            next_step="jetson-cosmos serve --detach, or pass --url http://JETSON:8000",
        )
    if server.state == "failed":
        raise ServerError(
            "The server has failed, and the WebUI needs it.",
            evidence=server.detail.splitlines()[:3],
            next_step="jetson-cosmos logs, then jetson-cosmos serve --detach",
        )
    return server


def wait_for_own_server(home: Home, emit: Emit) -> ServerRecord:
    told = None
    while (server := require_own_server(home)).state in _WAITING_STATES:
        told = _tell_once(server.state, told, emit)
        time.sleep(_POLL_S)
    return server


def wait_for_models(endpoint: Endpoint, emit: Emit) -> list[dict[str, Any]]:
    """The entries of `/v1/models`, once the server is ready. A bare engine has no `/ready`."""
    told = None
    trusted = ssl.create_default_context()
    with httpx.Client(headers=endpoint.headers, timeout=15, trust_env=False, verify=trusted) as web:
        while (state := _get(web, f"{endpoint.root}/ready")[1].get("state")) in _WAITING_STATES:
            told = _tell_once(state, told, emit)
            time.sleep(_POLL_S)
        status, listing = _get(web, f"{endpoint.url}/models")
    if status == httpx.codes.UNAUTHORIZED:
        raise AccessError(
            f"{endpoint.url} {'refuses the' if endpoint.api_key else 'needs a'} key.",
            next_step=f"set {KEY_VARIABLE} to the server's key",
        )
    entries = listing.get("data")
    models = [
        entry
        for entry in (entries if isinstance(entries, list) else [])
        if isinstance(entry, dict) and isinstance(entry.get("id"), str)
    ]
    if not models:
        raise ServerError(
            f"{endpoint.url}/models lists no model (HTTP {status}).",
            next_step="give --url the address that jetson-cosmos status shows on the server",
        )
    refuse_unless_it_chats(models)
    return models


def _tell_once(state: str, told: str | None, emit: Emit) -> str:
    if state != told:
        emit(Note(f"The server is {state}. The WebUI opens when it is ready."))
    return state


def _get(web: httpx.Client, url: str) -> tuple[int, dict[str, Any]]:
    try:
        response = web.get(url)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ServerError(
            f"Cannot reach {url}.",
            evidence=[str(error) or type(error).__name__],
            next_step="on the server's machine: jetson-cosmos serve --detach --host 0.0.0.0",
        ) from error
    try:
        document = response.json()
    except ValueError:
        document = None
    return response.status_code, document if isinstance(document, dict) else {}
