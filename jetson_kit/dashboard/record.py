"""How the dashboard is started, and what it tells other commands. Cheap to import."""

from dataclasses import dataclass
from pathlib import Path

from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.pages.record import PageAddress, PageRecord, current_page

DEFAULT_PORT = 8091


@dataclass(frozen=True, kw_only=True)
class DashboardOptions(PageAddress):
    config: Path | None = None
    url: str | None = None
    port: int = DEFAULT_PORT


def current(home: Home) -> PageRecord | None:
    return current_page(home, "dashboard")


def stop(home: Home) -> bool:
    return Daemon(home, "dashboard").stop(timeout_s=20)
