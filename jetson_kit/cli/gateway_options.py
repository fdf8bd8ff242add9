"""The gateway's flags, which `serve`, `up` and `gateway` share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jetson_kit.errors import UsageError
from jetson_kit.events import Emit, Note, ignore
from jetson_kit.host.home import Home
from jetson_kit.units import MIB, parse_size

if TYPE_CHECKING:
    import ssl

    from jetson_kit.gateway.settings import GatewaySettings

_GATEWAY = "Gateway"


def _absolute(typed: str | None) -> str | None:
    """A service starts in another folder. Links stay, since a certificate's renewal moves them."""
    return typed and os.path.abspath(os.path.expanduser(typed))


def _all_absolute(typed: list[str] | None) -> list[str | None] | None:
    return list(map(_absolute, typed)) if typed else None


@dataclass(frozen=True)
class GatewayFlags:
    no_fit: Annotated[
        bool,
        typer.Option(
            "--no-fit",
            help="Do not scale pictures, sample clips, shorten conversations or lower max_tokens "
            "to fit the context.",
            rich_help_panel=_GATEWAY,
        ),
    ] = False
    media_hosts: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-media-host",
            metavar="HOST[:PORT]",
            help="Let the gateway download picture and video URLs from this host. Repeatable.",
            rich_help_panel=_GATEWAY,
        ),
    ] = None
    media_folders: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-media-folder",
            metavar="FOLDER",
            callback=_all_absolute,
            help="Let clients name media in this folder by file:// URLs. Repeatable.",
            rich_help_panel=_GATEWAY,
        ),
    ] = None
    tls: Annotated[
        bool,
        typer.Option(
            "--tls",
            help="Require HTTPS from other machines, with a self-signed certificate.",
            rich_help_panel=_GATEWAY,
        ),
    ] = False
    tls_cert: Annotated[
        str | None,
        typer.Option(
            "--tls-cert",
            metavar="FILE",
            callback=_absolute,
            help="Require HTTPS from other machines, with your own certificate (PEM).",
            rich_help_panel=_GATEWAY,
        ),
    ] = None
    tls_key: Annotated[
        str | None,
        typer.Option(
            "--tls-key",
            metavar="FILE",
            callback=_absolute,
            help="The private key of --tls-cert, if it is in a separate file.",
            rich_help_panel=_GATEWAY,
        ),
    ] = None
    allowed_hosts: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-host",
            metavar="NAME",
            help="Accept this name in the Host header, as behind a reverse proxy. Repeatable.",
            rich_help_panel=_GATEWAY,
        ),
    ] = None
    allowed_origins: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-origin",
            metavar="ORIGIN",
            help="Let web pages from this origin call the API (CORS). Repeatable.",
            rich_help_panel=_GATEWAY,
        ),
    ] = None


def gateway_key(home: Home, host: str, emit: Emit = ignore) -> str | None:
    """The user's key if there is one. Beyond loopback there must be one, so it is generated."""
    from jetson_kit.host.keys import ensure_key, given_key, key_file
    from jetson_kit.host.network import is_loopback

    if (key := given_key()) or is_loopback(host):
        return key
    key = ensure_key(home)
    emit(Note(f"This server is on the network. Clients must send the API key in {key_file(home)}"))
    return key


def gateway_settings(
    home: Home,
    host: str,
    port: int,
    flags: GatewayFlags,
    *,
    memory_budget: str | None = None,
    emit: Emit = ignore,
) -> "GatewaySettings":
    """The flags, checked, with the key that `host` calls for."""
    from jetson_kit.gateway.guard import address_of
    from jetson_kit.gateway.settings import GatewaySettings

    media = _checked("--allow-media-host", flags.media_hosts, "camera.local:8080")
    names = _checked("--allow-host", flags.allowed_hosts, "jetson.example.com")
    origins = _checked("--allow-origin", flags.allowed_origins, "http://localhost:3000")
    folders = tuple(map(_folder, flags.media_folders or ()))
    context = _own_tls(flags.tls_cert, flags.tls_key)
    budget, key = _budget(memory_budget), gateway_key(home, host, emit)
    if flags.tls and context is None:
        context = _self_signed_tls(home, host, port, [address_of(name)[0] for name in names], emit)
    return GatewaySettings(
        host, port, key, not flags.no_fit, media, names, origins, budget, folders, context
    )


def _folder(typed: str) -> Path:
    if not os.path.isdir(typed):
        raise UsageError(
            f"--allow-media-folder {typed!r} is not a folder.",
            next_step="create it, or name the folder that holds your pictures and videos",
        )
    return Path(typed)


def _own_tls(certificate: str | None, key: str | None) -> "ssl.SSLContext | None":
    from jetson_kit.gateway.tls import server_context

    if certificate is None and key is None:
        return None
    if not certificate:
        raise UsageError("No certificate is named.", next_step="give it with --tls-cert FILE")
    return server_context(Path(certificate), Path(key) if key else None)


def _self_signed_tls(
    home: Home, host: str, port: int, names: Sequence[str], emit: Emit
) -> "ssl.SSLContext":
    import socket

    from jetson_kit.gateway.tls import server_context
    from jetson_kit.host import tls
    from jetson_kit.host.files import write_atomically
    from jetson_kit.host.network import LOOPBACK, local_url

    private, public = home.config / "api_tls.pem", home.config / "api_certificate.pem"
    addresses, board = tls.addresses_of(host), socket.gethostname()
    everything = [*addresses, *names, board, f"{board}.local", LOOPBACK]
    pem = tls.ensure_certificate(private, list(dict.fromkeys(everything)))
    write_atomically(public, pem[pem.index("-----BEGIN CERTIFICATE") :], mode=0o644)
    url = local_url(addresses[0], port, "https")
    emit(Note(f"Other machines must use {url}/v1, and trust the certificate in {public}"))
    emit(Note(f"The certificate's SHA-256: {tls.fingerprint(pem)}"))
    return server_context(private, None)


def _budget(typed: str | None) -> int | None:
    from jetson_kit.gateway.resources import LEAST_BUDGET, budget_for
    from jetson_kit.host.facts import read_memory

    if typed is None:
        return budget_for(read_memory().total)
    if 0 < (budget := parse_size(typed)) < LEAST_BUDGET:
        raise UsageError(
            f"--memory-budget {typed} is less than the gateway needs.",
            next_step=f"give at least {LEAST_BUDGET // MIB}M, or 0 for no limit",
        )
    return budget or None


def _checked(flag: str, values: Sequence[str] | None, example: str) -> tuple[str, ...]:
    from jetson_kit.gateway.guard import address_of

    for value in values or ():
        host = address_of(value)[0]
        if not host or set(host) & set("*, ") or ("://" in example and "://" not in value):
            raise UsageError(
                f"{flag} cannot take {value!r}.",
                next_step=f"give one at a time, with no wildcard, as in {flag} {example}",
            )
    return tuple(values or ())
