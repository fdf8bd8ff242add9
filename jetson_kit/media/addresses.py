"""Addresses as people type them, with the password kept apart from what may be shown."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, unquote_to_bytes

from jetson_kit.errors import UsageError

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_HOST = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?(?=[/?]|\Z)")
_AFTER_LOGIN_NUMERIC = re.compile(r"@\d{1,3}(\.\d{1,3}){3}(:\d+)?[/?]")
_SECRET_PARAMETER = re.compile(r"[/?&;_](?:pass\w*|pwd|pw|token|key|auth|secret)=", re.IGNORECASE)
_STREAM_CHOICE = re.compile(r"[?&_]((?:channel|camera|subtype)=\d{1,3})(?=[&_]|\Z)")
# Makers' paths are short words and numbers, as in h264Preview_01_main. A key is not.
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_LIKE_A_KEY = re.compile(
    r"[a-z\d]{14}|[a-f\d]{8}|\d{6}|[^aeiouy\W\d_]{6}|key|token|secret|passw|[%+~!$]|.{28}"
    r"|\A(?=.*\d)([a-z\d]{4}-){3}[a-z\d]{4}",
    re.I,
)
_KEY_FOLLOWS = re.compile(r"(api.?|stream.?)?key|token|secret|auth|password", re.IGNORECASE)
_IP_ADDRESS = re.compile(r"[\d.]+|\[.*")
_USUAL_PORTS = {80, 322, 443, 554, 1883, 1935, 7441, 7447, 8000, 8080, 8554, 8883}
# On UniFi's ports, the path is the secret.
_SECRET_PATH_PORTS = (7441, 7447)
# No program escapes a letter or a digit, and nobody types a control character.
_ODD_ESCAPE = re.compile(r"%([01][0-9a-f]|3[0-9]|[46][1-9a-f]|[57][0-9a]|7f)", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int | None
    login: str = field(repr=False)
    """`user:password` as typed, or nothing."""
    rest: str = field(repr=False)
    """The path and the query."""

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}" + (f":{self.port}" if self.port else "")

    @property
    def shown(self) -> str:
        """Without the login and the parameters, which some cameras put in the path."""
        path = self.rest.partition("?")[0]
        if "@" in path.partition("=")[0] or self.port in _SECRET_PATH_PORTS:
            path = ""
        elif "=" in path:
            path = path.partition("=")[0].rpartition("/")[0]
        choice = "&".join(_STREAM_CHOICE.findall(self.rest))
        return self.origin + path + (f"?{choice}" if choice else "")

    @property
    def credentials(self) -> tuple[str, str] | None:
        user, _, password = self._logins[0].partition(":")
        return (unquote(user), unquote(password)) if self.login else None

    @property
    def url(self) -> str:
        """With the login escaped, whether or not it was typed so."""
        return self.urls[0]

    @property
    def urls(self) -> list[str]:
        """The likelier first, where a % in the login may be an escape or the sign itself."""
        return [
            self.origin.replace("://", f"://{login}@" if login else "://") + self.rest
            for login in self._logins
        ]

    @property
    def _logins(self) -> list[str]:
        typed = os.fsencode(self.login)
        readings = [unquote_to_bytes(typed), typed]
        if _ODD_ESCAPE.search(self.login) or "\ufffd" in unquote(self.login):
            readings.reverse()
        return list(dict.fromkeys(quote(each, safe=":!$&'()*,;=") for each in readings))


def without_keys(shown: str) -> str:
    """A camera's address with `***` for each part of its path that may be a key."""
    address, mark, choice = shown.partition("?")
    scheme, _, host, *parts = address.split("/")
    # In RTMP, whatever follows the application's name is the stream key.
    first_key = min(1, len(parts) - 1) if scheme.startswith("rtmp") else len(parts)
    safe = []
    for number, (before, part) in enumerate(zip(["", *parts], parts, strict=False)):
        typed = VARIABLE.sub("", part)
        is_key = number >= first_key or _KEY_FOLLOWS.fullmatch(before) or _looks_random(typed)
        safe.append("***" if typed and is_key else part)
    return "/".join([scheme, "", host, *safe]) + mark + choice


def _looks_random(part: str) -> bool:
    changes = (len(_WORD_OR_NUMBER.findall(run)) for run in re.split(r"[\W_]", part))
    return bool(_LIKE_A_KEY.search(part)) or max(changes) > 3


def expand(text: str) -> str:
    """A value within an address is escaped, so that no character of it has a meaning there."""

    def value(found: re.Match[str]) -> str:
        held = variable(found[1])
        return quote(os.fsencode(held), safe=":") if "://" in text[: found.start()] else held

    return VARIABLE.sub(value, text)


def variable(name: str) -> str:
    if not (held := os.environ.get(name, "").strip("\r\n")):
        raise UsageError(f"The variable {name} is not set.", next_step=f"export {name}=...")
    return held


def split_address(typed: str, *, is_camera: bool = False) -> Address | None:
    """Unlike `urlsplit`, this allows `@`, `/`, `#` and `?` in a camera's or broker's password."""
    scheme, separator, tail = typed.strip().partition("://")
    if not (separator and scheme.isalpha() and tail.isprintable()):
        return None
    is_web = scheme.lower() in ("http", "https") and not is_camera
    for start in _host_positions(tail, is_web):
        host = _HOST.match(tail, start)
        if host and int(host[2] or 0) < 65536:
            port = int(host[2]) if host[2] else None
            return Address(scheme.lower(), host[1], port, tail[:start][:-1], tail[host.end() :])
    return None


def _host_positions(tail: str, is_web: bool) -> list[int]:
    """Likeliest first. An @ may end the login, or be in a password, a path or a query."""
    if is_web:
        # A web address often has an @ further on, so the standard decides.
        return [re.split("[/?]", tail)[0].rfind("@") + 1]
    first = _HOST.match(tail)
    if first and _is_the_host(first, tail):
        return [0]
    numeric = _AFTER_LOGIN_NUMERIC.search(tail)
    parameter = _SECRET_PARAMETER.search(tail)
    return [
        *([numeric.start() + 1] if numeric else []),
        *([tail.rfind("@", 0, parameter.start()) + 1] if parameter else []),
        tail.rfind("@") + 1,
    ]


def _is_the_host(first: re.Match[str], tail: str) -> bool:
    """`cam.local:554/live@2` starts with its host, and `john.doe:1234/ab@cam` with a login."""
    before, at, after = tail[first.end() :].partition("@")
    if not (first[2] and at) or _IP_ADDRESS.fullmatch(first[1]) or re.search(r"\?\w+=", before):
        return True
    if "." not in first[1] or _AFTER_LOGIN_NUMERIC.search(f"{tail}/"):
        return False
    return int(first[2]) in _USUAL_PORTS or after.isdecimal() or "=" in before
