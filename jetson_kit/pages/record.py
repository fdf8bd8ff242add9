"""Where a page listens, and how other commands find it. Cheap to import."""

from dataclasses import asdict, dataclass
from pathlib import Path

from jetson_kit.host import locks
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.network import LOOPBACK, is_loopback


@dataclass(frozen=True)
class PageAddress:
    host: str | None = None
    """By default loopback, or every address with `lan`."""
    lan: bool = False

    @property
    def bound_host(self) -> str:
        return (self.host or "").strip("[] ") or ("0.0.0.0" if self.lan else LOOPBACK)

    @property
    def protected(self) -> bool:
        return self.lan or not is_loopback(self.bound_host)


@dataclass(frozen=True)
class PageRecord:
    url: str
    """The address to open."""
    pid: int
    protected: bool = False
    """Whether it has TLS and a password."""

    def publish(self, lock: int) -> None:
        """`lock` is from the claim of the page's daemon."""
        locks.publish(lock, asdict(self))


def current_page(home: Home, name: str) -> PageRecord | None:
    """The webui or the dashboard, from the moment that it can be opened."""
    record = Daemon(home, name).published()
    return PageRecord(record["url"], record["pid"], record["protected"]) if record else None


def password_file(home: Home) -> Path:
    """Both pages have this password."""
    return home.config / "webui_password"
