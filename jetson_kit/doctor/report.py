"""One file for a bug report."""

import json
import os
import platform
from collections import deque
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from jetson_kit import __version__
from jetson_kit.doctor.examine import Examination
from jetson_kit.doctor.redaction import Private, anonymized
from jetson_kit.errors import KitError, UsageError
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.facts import read_text
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import Home
from jetson_kit.host.last_start import diagnose_last_start, engine_log, read_lines
from jetson_kit.host.network import is_loopback
from jetson_kit.host.privileges import own_name
from jetson_kit.host.server_record import current_server
from jetson_kit.prepare.known_secrets import known_secrets
from jetson_kit.prepare.plan_document import plan_document
from jetson_kit.secrets import flag_secrets

_FORMAT = "jetson-cosmos report"
_LOG_LINES = 200
_LINE_LENGTH = 2000


def check_destination(path: Path) -> None:
    """An earlier report may be replaced, and nothing else."""
    if not path.parent.is_dir():
        raise UsageError(f"{path.parent} is not a folder.", next_step="give --report another file")
    if path.is_file():
        with path.open("rb") as file:
            if _FORMAT.encode() in file.read(100):
                return
    if os.path.lexists(path):
        raise UsageError(
            f"{path} already exists, and is not an earlier report.",
            next_step="give --report a new file",
        )


def write_report(home: Home, examination: Examination, path: Path) -> None:
    server = current_server(home)
    planned = plan_document(home, examination.plan) if examination.plan else None
    plan = server.plan or planned
    content = {
        "kit": __version__,
        "python": platform.python_version(),
        "kernel": f"{platform.release()} {platform.machine()}",
        "findings": [each.as_json() for each in examination.findings],
        "state": server.state,
        "restarts": server.restarts,
        "plan": plan and asdict(plan),
        "diagnosis": _diagnosis(home),
        "last_failure": server.last_failure,
        "attempts": server.attempts,
        "engine_log": _tail(engine_log(home)),
        "kit_log": _tail(Daemon(home, "server").log_file),
    }
    # A secret flag's value may also stand alone in a log.
    flags = flag_secrets(
        [*examination.engine_flags, "--", *(server.plan.flags if server.plan else ())]
    )
    document = {"format": _FORMAT, "version": 1, **anonymized(content, _private(home, flags))}
    write_atomically(path, json.dumps(document, indent=2) + "\n")


def _diagnosis(home: Home) -> dict[str, Any] | None:
    try:
        return diagnose_last_start(home).as_json()
    except (KitError, OSError):
        return None


def _tail(path: Path) -> list[str]:
    with suppress(OSError), path.open("rb") as log:
        return [_shortened(line) for line in deque(read_lines(log), maxlen=_LOG_LINES)]
    return []


def _shortened(line: str) -> str:
    """Cut between words, since half a key would not be recognised."""
    return line if len(line) <= _LINE_LENGTH else line[:_LINE_LENGTH].rpartition(" ")[0] + " ..."


def _private(home: Home, flag_values: list[str]) -> Private:
    def known(*values: str) -> frozenset[str]:
        return frozenset(value.strip("\0 \r\n") for value in values) - {"", "localhost"}

    # A finding names the machine in DOCKER_HOST.
    docker_host = urlsplit(os.environ.get("DOCKER_HOST", "")).hostname or ""
    elsewhere = "" if is_loopback(docker_host) else docker_host
    hosts = known(platform.node(), read_text("etc/hostname"), elsewhere)
    return Private(
        secrets=frozenset({*known_secrets(home), *flag_values}),
        serials=known(read_text("proc/device-tree/serial-number"), read_text("etc/machine-id")),
        hosts=hosts | known(*(host.partition(".")[0] for host in hosts)),
        users=known(own_name(), *(os.environ.get(n, "") for n in ("USER", "LOGNAME", "SUDO_USER"))),
    )
