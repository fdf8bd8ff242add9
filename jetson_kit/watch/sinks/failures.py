"""Why a message did not arrive. The kind decides when it is tried again, and how often."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from enum import Enum, auto

_LONGEST_WAIT_S = 24 * 3600


class Failure(Enum):
    UNREACHABLE = auto()
    """Nothing was sent."""
    BUSY = auto()
    """The receiver did not take it, and may soon."""
    UNCONFIRMED = auto()
    """It may have arrived all the same, so each further try may make a copy."""
    REJECTED = auto()
    """The receiver blames the message."""
    REFUSED = auto()
    """The login or the address is wrong. Quick tries would get the board banned."""
    LIMITED = auto()
    """Too much was sent."""


class Undelivered(Exception):
    """Its text holds no secret."""

    def __init__(
        self,
        cause: str,
        kind: Failure = Failure.UNREACHABLE,
        *,
        retry_after_s: float | None = None,
        blames_picture: bool = False,
    ) -> None:
        super().__init__(cause)
        self.kind, self.retry_after_s = kind, retry_after_s
        self.blames_picture = blames_picture or kind is Failure.REJECTED


_STATUSES = {
    (301, 302, 303, 307, 308): (Failure.REFUSED, "the address has moved"),
    (400, 415, 422): (Failure.REJECTED, "it rejects the message"),
    (401, 407): (Failure.REFUSED, "it refuses the login"),
    (402,): (Failure.LIMITED, "the account's credit is spent"),
    (403,): (Failure.REFUSED, "this login may not send there"),
    (404, 405, 410, 501): (Failure.REFUSED, "there is no such address"),
    (413, 414, 431): (Failure.REJECTED, "the message is too large"),
    (429,): (Failure.LIMITED, "its limit on messages is reached"),
    # Cloudflare sends those over 520 when it could not pass the request on.
    (408, 502, 503, 521, 522, 523, 525, 526, 530): (Failure.BUSY, "it is not available"),
}


def http_failure(status: int, headers: Mapping[str, str]) -> Undelivered:
    other = Failure.UNCONFIRMED if status >= 500 else Failure.BUSY, "it answers with an error"
    kind, cause = next((found for codes, found in _STATUSES.items() if status in codes), other)
    return Undelivered(
        f"{cause} (HTTP {status})",
        kind,
        retry_after_s=_retry_after_s(headers),
        # Firewalls answer 403 to an upload.
        blames_picture=status == 403,
    )


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    asked = headers.get("Retry-After", "").strip()
    if asked.replace(".", "", 1).isdecimal():
        return min(float(asked), _LONGEST_WAIT_S)
    with suppress(ValueError, TypeError, OverflowError):
        # By the receiver's clock, since the board's may be wrong.
        date = headers.get("Date")
        now = parsedate_to_datetime(date) if date else datetime.now(timezone.utc)
        return min(max((parsedate_to_datetime(asked) - now).total_seconds(), 0), _LONGEST_WAIT_S)
    return None
