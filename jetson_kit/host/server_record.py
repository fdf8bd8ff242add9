"""What `serve` tells other commands about itself."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from jetson_kit.host.daemon import Daemon
from jetson_kit.host.files import read_record, write_record
from jetson_kit.host.home import Home

State = Literal["stopped", "starting", "ready", "recovering", "failed"]


@dataclass(frozen=True)
class ServerRecord:
    state: State = "stopped"
    url: str | None = None
    """The API base as this machine reaches it, ending in `/v1`."""
    model: str | None = None
    pid: int | None = None
    plan: dict[str, Any] | None = None
    """What `plan --json` prints."""
    choices: dict[str, Any] | None = None
    detail: str = ""
    restarts: int = 0
    last_failure: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.last_failure and not self.last_failure.keys() >= {"time", "summary", "remedy"}:
            raise ValueError("not a failure")


def save_server(home: Home, record: ServerRecord) -> None:
    write_record(Daemon(home, "server").record_file, record)


def current_server(home: Home) -> ServerRecord:
    """The record, believed only as far as the server's lock bears it out."""
    server = Daemon(home, "server")
    pid = server.pid()
    record = read_record(server.record_file, ServerRecord) or ServerRecord()
    if pid is None:
        if record.state == "failed":
            return replace(record, pid=None, url=None)
        detail = "a batch or a benchmark has the GPUs" if Daemon(home, "batch").pid() else ""
        return ServerRecord(detail=detail, last_failure=record.last_failure)
    return record if record.pid == pid else ServerRecord("starting", pid=pid)
