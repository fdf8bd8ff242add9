"""Failures that NGC and Hugging Face share. No message holds a URL: a signed one is a secret."""

from pathlib import Path

from jetson_kit.errors import DownloadError, HostError
from jetson_kit.units import format_size


class DownloadCancelledError(DownloadError):
    def __init__(self) -> None:
        super().__init__("The download was stopped.", next_step="run the command again to resume")


class TransientError(DownloadError):
    """Trying again may help."""


class LinkRefusedError(DownloadError):
    """The file server refused a link, which may just have expired."""

    def __init__(self, status: int) -> None:
        super().__init__(f"The file server answered HTTP {status}.")


def unreachable(service: str, cause: str) -> TransientError:
    return TransientError(
        f"The network is down, or {service} cannot be reached.",
        evidence=[cause],
        next_step="check the connection (and HTTPS_PROXY, behind a proxy), then run this again",
    )


def outage(service: str, status: int) -> TransientError:
    return TransientError(
        f"{service} is busy or out of service (HTTP {status}).",
        evidence=["This says nothing about your key."],
        next_step="wait a few minutes, then run the command again",
    )


def untrusted(service: str) -> DownloadError:
    return DownloadError(
        f"The certificate of {service} is not trusted.",
        evidence=["A wrong clock, a network's login page or a company proxy can cause this."],
        next_step="check `date`; behind a proxy, set REQUESTS_CA_BUNDLE to its certificate",
    )


def unexpected(service: str, what: str) -> TransientError:
    return TransientError(
        f"{service} gave an unexpected answer.",
        evidence=[what],
        next_step="check that this network needs no login in a browser, then run the command again",
    )


def connection_failure(service: str, description: str) -> DownloadError:
    """Explain a library's own description of a failed connection, without repeating it."""
    if "CERTIFICATE_VERIFY_FAILED" in description:
        return untrusted(service)
    causes = {
        "proxyerror": "The proxy did not pass the request on.",
        "nameresolution": "Its name could not be looked up.",
        "name resolution": "Its name could not be looked up.",
        "name or service": "Its name could not be looked up.",
        "refused": "The connection was refused.",
        "unreachable": "There is no route to it.",
        "timeout": "No answer came in time.",
        "timed out": "No answer came in time.",
    }
    found = (cause for word, cause in causes.items() if word in description.lower())
    return unreachable(service, next(found, "The connection was cut."))


def disk_full(folder: Path, ref: str, needed: int, free: int) -> HostError:
    return HostError(
        f"Not enough disk space for {ref}: it needs {format_size(needed)} more, "
        f"and {format_size(free)} is free.",
        evidence=[f"Models are stored in {folder}. What has arrived is kept."],
        next_step="free some space (see jetson-cosmos models), or set JETSON_COSMOS_HOME "
        "to a folder on a larger disk",
    )
