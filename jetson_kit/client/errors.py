"""The failures of a request that a caller may want to tell apart."""

from collections.abc import Iterable

from jetson_kit.client.answers import Answer
from jetson_kit.errors import InputError, ServerError


class ServerUnavailableError(ServerError):
    """The server is away, starting, recovering or full. The same question may work later."""

    def __init__(
        self,
        message: str,
        *,
        retry_after: float | None = None,
        evidence: Iterable[str] = (),
        next_step: str | None = None,
    ) -> None:
        super().__init__(message, evidence=evidence, next_step=next_step)
        self.retry_after = retry_after
        """Seconds until another try is worthwhile. None: nothing says that it will be back."""


class SilentServerError(ServerError):
    """The server took the connection, and then said nothing for too long."""


class ServerFullError(ServerUnavailableError):
    """The queue is full; the server itself is well."""


class BrokenReplyError(ServerUnavailableError):
    """The server went away after it took the question."""


class InvalidAnswerError(ServerError):
    """The model answered, but not with the JSON, boxes or points that were asked for."""

    def __init__(
        self,
        message: str,
        *,
        reply: Answer | None = None,
        evidence: Iterable[str] = (),
        next_step: str | None = None,
    ) -> None:
        super().__init__(message, evidence=evidence, next_step=next_step)
        self.reply = reply


class TooLongError(InputError):
    """The question does not fit the context."""


class RefusedError(ServerError):
    """An HTTP error, with the server's own words."""

    def __init__(self, status: int, reason: str) -> None:
        mine = status < 500
        super().__init__(
            f"The server {'refused' if mine else 'failed'} the request (HTTP {status}).",
            evidence=[reason] if reason else [],
            next_step="check the URL and the model's name" if mine else "jetson-cosmos logs",
        )
        self.status = status
        self.reason = reason
