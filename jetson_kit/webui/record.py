"""What a running WebUI tells other commands, and what it can leave behind. Cheap to import."""

from dataclasses import dataclass
from pathlib import Path

from jetson_kit.host.daemon import Daemon
from jetson_kit.host.files import read_record
from jetson_kit.host.home import Home


@dataclass(frozen=True)
class WebuiRecord:
    url: str
    """The address to open."""
    pid: int
    protected: bool = False
    """Whether it has TLS and a password."""


def current(home: Home) -> WebuiRecord | None:
    """The WebUI, from the moment that its page can be opened."""
    daemon = Daemon(home, "webui")
    pid = daemon.pid()
    record = read_record(daemon.record_file, WebuiRecord) if pid else None
    return record if record and record.pid == pid else None


def password_file(home: Home) -> Path:
    return home.config / "webui_password"
