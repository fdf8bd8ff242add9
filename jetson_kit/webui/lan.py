"""What opening the WebUI to the network takes: a password, a certificate and an address."""

import datetime
import ipaddress
import secrets
import socket
from collections.abc import Sequence
from contextlib import suppress

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from jetson_kit.errors import UsageError
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import Home
from jetson_kit.webui.record import password_file

_UNAMBIGUOUS = "abcdefghjkmnpqrstuvwxyz23456789"
_SHORTEST_PASSWORD = 8
_CONTAINER_INTERFACES = ("docker", "br-", "cni", "flannel", "virbr")
_USB_INTERFACES = ("l4tbr", "usb", "rndis")
# Apple's systems refuse a certificate that lasts over 825 days.
_LIFE = datetime.timedelta(days=800)
_RENEW_BEFORE = datetime.timedelta(days=30)


def ensure_password(home: Home) -> str:
    """The stored password, which the user may have chosen. It is generated on first use."""
    file = password_file(home)
    if not file.exists():
        groups = ("".join(secrets.choice(_UNAMBIGUOUS) for _ in range(4)) for _ in range(4))
        write_atomically(file, "-".join(groups) + "\n", mode=0o600)
    file.chmod(0o600)
    password = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    if len(password) < _SHORTEST_PASSWORD or not password.isprintable():
        raise UsageError(
            f"The password in {file} must be one line of {_SHORTEST_PASSWORD} characters or more.",
            evidence=[] if password.isprintable() else ["It holds an invisible character."],
            next_step="correct that file, or remove it to get a generated password",
        )
    return password


def addresses_of(host: str) -> list[str]:
    """Where other machines may reach a server that is bound to `host`, the likeliest first."""
    if host not in ("0.0.0.0", "::"):
        return [host]
    family = socket.AF_INET6 if host == "::" else socket.AF_INET
    states = psutil.net_if_stats()
    found = [
        (name.startswith(_USB_INTERFACES), entry.address)
        for name, entries in psutil.net_if_addrs().items()
        if name in states and states[name].isup and not name.startswith(_CONTAINER_INTERFACES)
        for entry in entries
        if entry.family == family
        and "%" not in entry.address
        and not ipaddress.ip_address(entry.address).is_loopback
    ]
    return [address for _, address in sorted(found, key=lambda each: each[0])] or ["localhost"]


def ensure_certificate(home: Home, addresses: Sequence[str]) -> str:
    """A key and its certificate as PEM. They are kept, so that a browser asks only once."""
    file = home.config / "webui_tls.pem"
    now = datetime.datetime.now(datetime.timezone.utc)
    with suppress(FileNotFoundError, ValueError, TypeError):
        pem = file.read_bytes()
        serialization.load_pem_private_key(pem, None)
        if x509.load_pem_x509_certificate(pem).not_valid_after_utc > now + _RENEW_BEFORE:
            return pem.decode()
    pem = _self_signed(["localhost", *addresses], now)
    write_atomically(file, pem, mode=0o600)
    return pem.decode()


def fingerprint(pem: str) -> str:
    return x509.load_pem_x509_certificate(pem.encode()).fingerprint(hashes.SHA256()).hex()


def _self_signed(hosts: Sequence[str], now: datetime.datetime) -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "jetson-cosmos WebUI")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + _LIFE)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, hosts)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + certificate.public_bytes(pem)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
