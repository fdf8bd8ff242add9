"""What network cameras share: an address with a login and options, and TLS."""

import os
import re
import string
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import quote

from jetson_kit.errors import InputError, UsageError
from jetson_kit.media.addresses import (
    VARIABLE,
    Address,
    expand,
    split_address,
    variable,
    without_keys,
)
from jetson_kit.media.cameras.base import Camera, Frames
from jetson_kit.media.cameras.ffmpeg import Connection

if TYPE_CHECKING:
    from av import VideoFrame


def not_an_address() -> UsageError:
    return UsageError(
        "That is not a camera's address.",
        next_step="write rtsp://USER:PASSWORD@HOST:554/PATH, http://HOST/PATH, /dev/video0 or csi://0",
    )


@dataclass(frozen=True)
class NetworkCamera(Camera):
    options: frozenset[str] = frozenset()
    """The words after the scheme, as in `rtsp+udp://`."""
    readings: list[str] = field(default_factory=list, compare=False, repr=False)
    """Each way to write the password, the likeliest first. One that works moves to the front."""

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
        readings = _with_plain_values(camera.readings, camera.parts.rest, typed)
        return replace(camera, name=without_keys(origin + path), readings=readings)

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
        return cls(name, address.url, frozenset(options), address.urls)

    @property
    def parts(self) -> Address:
        address = split_address(self.address, is_camera=True)
        assert address
        return address

    def read_any(self, read: Callable[[str], Connection]) -> Frames:
        """Tries each reading of the address until one gives a picture."""
        causes = []
        for url in tuple(self.readings):
            has_worked, cause = yield from with_outcome(read(url), partial(self._prefer, url))
            causes.append(cause)
            # Cameras that take a password in the query refuse it in many ways.
            is_in_query = len({each.rpartition(self.parts.host)[2] for each in self.readings}) > 1
            if has_worked or not (is_refused_login(cause) or (is_in_query and _was_reached(cause))):
                break
        raise self.failure(cause if has_worked else next(filter(is_refused_login, causes), cause))

    def _prefer(self, url: str) -> None:
        self.readings.sort(key=lambda each: each != url)

    def failure(self, cause: str) -> InputError:
        remedy = "check the camera's address, path and network"
        if is_refused_login(cause):
            remedy = "check the camera's user name and password"
        elif "certificate" in cause:
            remedy = (
                f"if it is self-signed, write {self.parts.scheme}+insecure:// to skip the check, "
                "or set SSL_CERT_FILE to the certificate of whoever signed it"
            )
        elif "only UDP" in cause:
            remedy = "let UDP from the camera through this machine's firewall, or set it to TCP"
        elif "udp" in self.options:
            remedy += "; a firewall may block UDP, so try rtsp:// too"
        return InputError(f"Cannot read {self.name}: {cause}.", next_step=remedy)


def with_outcome(
    connection: Connection, on_first: Callable[[], None]
) -> Generator["VideoFrame", None, tuple[bool, str]]:
    """Its frames, and then whether there were any, and why they ended."""
    with closing(connection):
        try:
            first = [next(connection)]
        except StopIteration as end:
            return False, end.value
        on_first()
        yield first.pop()
        return True, (yield from connection)


def _with_plain_values(urls: list[str], rest: str, typed: str) -> list[str]:
    """Some cameras, such as Reolink's, compare a password in the path or query byte for byte."""
    plain, is_same = rest, True
    for found in VARIABLE.finditer(typed):
        escaped, held = expand(f"://{found[0]}")[3:], variable(found[1])
        if escaped in rest:
            plain = plain.replace(escaped, quote(os.fsencode(held), safe=string.punctuation))
            is_same = is_same and not set(held) & set("&#+%/?;")
    # A # that was typed into a password is the sign itself to some cameras, and an end to others.
    rests = [plain, rest] if is_same else [rest, plain]
    rests.append(rest.replace("#", "%23"))
    return list(dict.fromkeys(url.removesuffix(rest) + each for url in urls for each in rests))


def _was_reached(cause: str) -> bool:
    return not re.search("refused|unreachable|No route|nothing came|certificate|not known", cause)


def is_refused_login(cause: str) -> bool:
    return "401" in cause or "403" in cause or "refuses the login" in cause


def untrusted(why: str) -> str:
    return f"its TLS certificate is not trusted ({why.rstrip('.')})"
