"""What the gateway is told, and what it tells."""

import ssl
from dataclasses import asdict, dataclass, field
from pathlib import Path

from jetson_kit.planning.limits import Limits


@dataclass(frozen=True)
class GatewaySettings:
    host: str
    port: int
    api_key: str | None = field(default=None, repr=False)
    fit: bool = True
    media_hosts: tuple[str, ...] = ()
    """`HOST` or `HOST:PORT`, from which media URLs may be fetched."""
    allowed_hosts: tuple[str, ...] = ()
    """Further names in the Host header, for a loopback gateway behind a proxy."""
    allowed_origins: tuple[str, ...] = ()
    memory_budget: int | None = None
    """The most that the gateway and its child process may take. None is no limit."""
    media_folders: tuple[Path, ...] = ()
    """From which `file://` URLs may be read."""
    tls: ssl.SSLContext | None = None
    """With it, other machines must use HTTPS."""


@dataclass(frozen=True)
class Upstream:
    url: str
    """Without `/v1`."""
    api_key: str | None = field(repr=False)
    model: str
    """The engine's name for the model."""
    names: tuple[str, ...]
    """The names that clients may use, in the order in which they are listed."""
    limits: Limits
    thinks: bool = False
    """The chat template opens a think block by default, so a reply has only the closing tag."""
    api: str = "chat"
    socket_path: str = "/"
    hub_name: str | None = None
    """Also accepted, but not listed."""
    weights: str | None = None
    """Where the model's files are from. Two checkpoints may be served under one name."""
    engine: str | None = None
    """With its image. Scores differ between engines, so a fitted rule notes it."""

    def details(self) -> dict[str, object]:
        """What `/v1/models` says beside a name."""
        origin = {"weights": self.weights, "engine": self.engine} if self.engine else {}
        return {"max_model_len": self.limits.max_model_len, "limits": asdict(self.limits), **origin}


@dataclass(frozen=True)
class Activity:
    """Times are those of `time.monotonic`."""

    in_flight: int
    """Requests that the engine has been given. Queued ones don't count."""
    last_progress: float
    """The engine's last output for any request, or else when the gateway was opened.

    A reply that is not streamed has no output until it ends.
    """
    oldest_started: float | None
