"""What network cameras share: an address with a login and options, and TLS."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

from jetson_kit.errors import InputError, UsageError
from jetson_kit.media.addresses import VARIABLE, Address, expand, split_address, without_keys
from jetson_kit.media.cameras.base import Camera


def not_an_address() -> UsageError:
    return UsageError(
        "That is not a camera's address.",
        next_step="write rtsp://USER:PASSWORD@HOST:554/PATH, http://HOST/PATH, /dev/video0 or csi://0",
    )


@dataclass(frozen=True)
class NetworkCamera(Camera):
    options: frozenset[str] = frozenset()
    """The words after the scheme, as in `rtsp+udp://`."""
    other_addresses: tuple[str, ...] = field(default=(), repr=False)
    """Other readings of the password, to try if the camera refuses the first."""

    known_options: ClassVar[dict[str, tuple[str, ...]]] = {}
    """For each scheme."""

    @classmethod
    def find(cls, typed: str) -> Camera:
        camera = cls.parse(expand(typed))
        assert isinstance(camera, NetworkCamera)
        origin = camera.parts.origin
        # Some recorders take a token as the path.
        path = "" if VARIABLE.fullmatch(typed) else camera.parts.shown.removeprefix(origin)
        for found in VARIABLE.finditer(typed):
            path = path.replace(expand(f"://{found[0]}")[3:], found[0])
        return replace(camera, name=without_keys(origin + path))

    @classmethod
    def parse(cls, typed: str) -> Camera:
        start, _, rest = typed.strip().partition("://")
        scheme, *options = start.lower().split("+")
        known = cls.known_options[scheme]
        if not set(options) <= set(known):
            raise UsageError(
                f"{start}:// has an option that {scheme} does not take.",
                next_step="write "
                + " or ".join([f"{scheme}://", *(f"{scheme}+{o}://" for o in known)]),
            )
        if not (address := split_address(f"{scheme}://{rest}", is_camera=True)):
            raise not_an_address()
        name = without_keys(address.shown)
        return cls(name, address.url, frozenset(options), tuple(address.urls[1:]))

    @property
    def parts(self) -> Address:
        address = split_address(self.address, is_camera=True)
        assert address
        return address

    def failure(self, cause: str) -> InputError:
        remedy = "check the camera's address, path and network"
        if is_refused_login(cause):
            remedy = "check the camera's user name and password"
        elif "certificate" in cause:
            remedy = (
                f"if it is self-signed, write {self.parts.scheme}+insecure:// to skip the check, "
                "or set SSL_CERT_FILE to the certificate of whoever signed it"
            )
        elif "udp" in self.options:
            remedy += "; a firewall may block UDP, so try rtsp:// too"
        return InputError(f"Cannot read {self.name}: {cause}.", next_step=remedy)


def is_refused_login(cause: str) -> bool:
    return "401" in cause or "403" in cause


def untrusted(why: str) -> str:
    return f"its TLS certificate is not trusted ({why.rstrip('.')})"
