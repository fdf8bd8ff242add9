"""What opening a page to the network takes: a password, a certificate and an address."""

import secrets
from dataclasses import dataclass, field

from jetson_kit.errors import UsageError
from jetson_kit.events import Emit, Note
from jetson_kit.host import tls
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import Home
from jetson_kit.host.network import local_url
from jetson_kit.pages.record import password_file
from jetson_kit.text import read_text

_UNAMBIGUOUS = "abcdefghjkmnpqrstuvwxyz23456789"
_SHORTEST_PASSWORD = 8


@dataclass(frozen=True)
class Protection:
    url: str
    tls_pem: str = field(repr=False)
    password: str = field(repr=False)


def protect(home: Home, host: str, port: int, emit: Emit) -> Protection:
    """TLS and a password for a page on `host`. The user is told how to get past both."""
    addresses = tls.addresses_of(host)
    pem = tls.ensure_certificate(home.config / "webui_tls.pem", addresses)
    password = ensure_password(home)
    url, *others = (local_url(address, port, "https") for address in addresses)
    emit(Note(f"The browser will warn about the certificate. Its SHA-256: {tls.fingerprint(pem)}"))
    emit(Note(f"The password is kept in {password_file(home)}"))
    if others:
        emit(Note(f"From this machine's other networks, use {' or '.join(others)}"))
    return Protection(url, pem, password)


def ensure_password(home: Home) -> str:
    """The stored password, which the user may have chosen. It is generated on first use."""
    file = password_file(home)
    if not file.exists():
        groups = ("".join(secrets.choice(_UNAMBIGUOUS) for _ in range(4)) for _ in range(4))
        write_atomically(file, "-".join(groups) + "\n", mode=0o600)
    file.chmod(0o600)
    password = read_text(file).strip()
    if len(password) < _SHORTEST_PASSWORD or not password.isprintable():
        raise UsageError(
            f"The password in {file} must be one line of {_SHORTEST_PASSWORD} characters or more.",
            evidence=[] if password.isprintable() else ["It holds an invisible character."],
            next_step="correct that file, or remove it to get a generated password",
        )
    return password
