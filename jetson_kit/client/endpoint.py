"""Which server a command talks to."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from jetson_kit.errors import ServerError, UsageError
from jetson_kit.host.home import Home
from jetson_kit.host.keys import KEY_VARIABLE, given_key, stored_key
from jetson_kit.host.server_record import current_server


@dataclass(frozen=True)
class Endpoint:
    url: str
    """The API base, ending in `/v1`."""
    api_key: str | None = field(default=None, repr=False)

    @property
    def root(self) -> str:
        return self.url.removesuffix("/v1")

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}


def api_base(url: str) -> str:
    """Accept `jetson:8000`, `http://jetson:8000/` and `http://jetson:8000/v1` alike."""
    typed = url.strip()
    try:
        parts = urlsplit(typed if "://" in typed else f"http://{typed}")
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(
            "That URL is not a server's address.", next_step="write it as http://HOST:8000/v1"
        )
    if parts.username is not None:
        raise UsageError("A server's URL must hold no password.", next_step=f"set {KEY_VARIABLE}")
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
    return f"{parts.scheme}://{parts.netloc}{path}/v1"


def is_own(home: Home, base: str) -> bool:
    """Whether this API base is that of the server that `serve` runs here."""
    return base.replace("//localhost:", "//127.0.0.1:") == current_server(home).url


def find_endpoint(home: Home, url: str | None = None) -> Endpoint:
    """The server at `url`, or the one that `serve` runs here. Only ours gets the stored key."""
    base = api_base(url) if url else current_server(home).url
    if base is None:
        raise ServerError(
            "No server is running here.", next_step="jetson-cosmos serve --detach, or pass --url"
        )
    return Endpoint(base, given_key() or (stored_key(home) if is_own(home, base) else None))
