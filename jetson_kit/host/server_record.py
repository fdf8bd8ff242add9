"""What `serve` tells other commands about itself."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from jetson_kit.host.daemon import Daemon
from jetson_kit.host.files import read_record, write_record
from jetson_kit.host.home import Home
from jetson_kit.host.plan_summary import PlanSummary, with_known_fields
from jetson_kit.secrets import redact_document

State = Literal["stopped", "starting", "ready", "recovering", "failed"]
KILLED = "serve was killed, or the machine lost power"


@dataclass(frozen=True)
class ServerRecord:
    state: State = "stopped"
    url: str | None = None
    """The API base as this machine reaches it, ending in `/v1`."""
    model: str | None = None
    pid: int | None = None
    plan: PlanSummary | None = None
    choices: dict[str, Any] | None = None
    """Unmasked only in the answer of a running server, since `tune` and `switch` reuse them."""
    detail: str = ""
    restarts: int = 0
    last_failure: dict[str, Any] | None = None
    attempts: list[dict[str, Any]] = field(default_factory=list)
    """The starts that failed since it was last ready."""
    last_switch: dict[str, Any] | None = None
    """The last change of model: `model`, `outcome` (running, done or failed) and `error`."""

    def __post_init__(self) -> None:
        if self.last_failure and not self.last_failure.keys() >= {"time", "summary", "remedy"}:
            raise ValueError("not a failure")

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "ServerRecord":
        plan = PlanSummary.from_json(document["plan"]) if document.get("plan") else None
        return with_known_fields(cls, {**document, "plan": plan})

    def masked(self) -> "ServerRecord":
        has_text = self.plan or self.choices or self.last_failure
        # Through JSON, since only a list is taken for a command line, and the flags are a tuple.
        document = json.loads(json.dumps(asdict(self)))
        return ServerRecord.from_json(redact_document(document)) if has_text else self


def save_server(home: Home, record: ServerRecord) -> None:
    write_record(Daemon(home, "server").record_file, record.masked())


def current_server(home: Home) -> ServerRecord:
    """What the server says itself. Its file is believed only as far as its lock bears it out."""
    server = Daemon(home, "server")
    pid = server.pid()
    if pid and (told := server.ask(pid, {})):
        return ServerRecord.from_json(told)
    record = read_record(server.record_file, ServerRecord) or ServerRecord()
    if pid:
        return record if record.pid == pid else ServerRecord("starting", pid=pid)
    if record.state == "failed":
        return replace(record, pid=None, url=None)
    detail = KILLED if record.state != "stopped" else ""
    if Daemon(home, "batch").pid():
        detail = "a batch or a benchmark is using the GPUs"
    return ServerRecord(detail=detail, last_failure=record.last_failure)
