"""The units that run the server, its pages and a watch from boot, on systemd 249 and later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jetson_kit.deploy.unit_syntax import command_line, path_word, word

SERVER = "jetson-cosmos.service"
WEBUI = "jetson-cosmos-webui.service"
WATCH = "jetson-cosmos-watch.service"
DASHBOARD = "jetson-cosmos-dashboard.service"
UNITS = (SERVER, WEBUI, WATCH, DASHBOARD)

# Root's own: a user who could write them could steer the one command that runs as root.
KEY_FILE = "/etc/jetson-cosmos/key.env"
WATCH_SECRETS_FILE = "/etc/jetson-cosmos/watch.env"
NGC_KEY_FILE = "/etc/jetson-cosmos/ngc.env"
ENGINE_SECRETS_FILE = "/etc/jetson-cosmos/engine.env"
SECRET_FILES = (KEY_FILE, WATCH_SECRETS_FILE, NGC_KEY_FILE, ENGINE_SECRETS_FILE)

MARK = "# Written by jetson-cosmos (format 1)."
"""The first line of each file. A file without it is never replaced or removed."""

_LONGEST_PAUSE_S = 300
_SLACK_S = 2 * _LONGEST_PAUSE_S
_PAUSE = (
    'n=$(systemctl show --value --property=NRestarts "$0"); '
    f"sleep $((5 * n < {_LONGEST_PAUSE_S} ? 5 * n : {_LONGEST_PAUSE_S}))"
)
_DROP_CACHES = "sync; echo 3 >/proc/sys/vm/drop_caches"


@dataclass(frozen=True)
class Service:
    user: str
    program: tuple[str, ...]
    """What runs the kit."""
    serve_arguments: tuple[str, ...]
    env: Mapping[str, str]
    folders: tuple[Path, ...]
    """Those whose disks must be mounted first."""
    start_limit_s: int
    needs_docker: bool
    drops_caches: bool
    needs_ngc_key: bool
    has_engine_secrets: bool
    webui: bool = False
    watch: Path | None = None
    dashboard: bool = False
    """It runs the rules of `watch` itself."""


def units_of(service: Service) -> dict[str, str]:
    units = {SERVER: _server(service)}
    if service.webui:
        units[WEBUI] = _dependent_unit(service, WEBUI, "WebUI", ["webui", "--offline"])
    if service.watch or service.dashboard:
        name, command = (DASHBOARD, "dashboard") if service.dashboard else (WATCH, "watch")
        arguments = [command, *(["--config", str(service.watch)] if service.watch else [])]
        units[name] = _dependent_unit(service, name, command, arguments, service.watch)
    return units


def _server(service: Service) -> str:
    docker = [
        "# Wanted, not required: the server outlasts a restart of Docker.",
        "Wants=docker.service",
        "After=docker.service",
    ]
    caches = [
        "# The one command that runs as root.",
        f"ExecStartPre=-+{command_line(['/bin/sh', '-c', _DROP_CACHES])}",
    ]
    serve = [*service.program, "serve", "--offline", *service.serve_arguments]
    return _text(
        [*_unit_section("server", service.folders), *(docker if service.needs_docker else [])],
        [
            "Type=notify",
            *_service_section(service, SERVER),
            *([f"EnvironmentFile=-{NGC_KEY_FILE}"] if service.needs_ngc_key else []),
            *([f"EnvironmentFile={ENGINE_SECRETS_FILE}"] if service.has_engine_secrets else []),
            *(caches if service.drops_caches else []),
            f"ExecStart={command_line(serve)}",
            f"TimeoutStartSec={service.start_limit_s + _SLACK_S}",
            "# The server replaces an engine that the kernel has killed.",
            "OOMPolicy=continue",
            "# When memory runs out, the kernel should kill the engine, not its supervisor.",
            "OOMScoreAdjust=-500",
        ],
        "multi-user.target",
    )


def _dependent_unit(
    service: Service, name: str, title: str, arguments: Sequence[str], file: Path | None = None
) -> str:
    folders = (*service.folders, *([file.parent] if file else []))
    # What the cameras show while the model starts is kept, and checked once it answers.
    after = [f"After={SERVER}"] if name == WEBUI else []
    return _text(
        [*_unit_section(title, folders), *after, f"PartOf={SERVER}"],
        [
            "Type=exec",
            *_service_section(service, name),
            *([f"EnvironmentFile=-{WATCH_SECRETS_FILE}"] if name != WEBUI else []),
            f"ExecStart={command_line([*service.program, *arguments])}",
            f"TimeoutStartSec={_SLACK_S}",
            "SuccessExitStatus=130",
        ],
        SERVER,
    )


def _unit_section(title: str, folders: Sequence[Path]) -> list[str]:
    return [
        f"Description=jetson-cosmos {title}",
        f"RequiresMountsFor={' '.join(map(path_word, dict.fromkeys(folders)))}",
        "StartLimitIntervalSec=0",
    ]


def _service_section(service: Service, name: str) -> list[str]:
    env = {**service.env, "PYTHONUNBUFFERED": "1"}
    return [
        f"User={service.user}",
        *(f"Environment={word(f'{variable}={value}')}" for variable, value in env.items()),
        f"EnvironmentFile=-{KEY_FILE}",
        f"SyslogIdentifier={name.removesuffix('.service')}",
        "KillMode=mixed",
        "Restart=on-failure",
        "RestartSec=2",
        "# Each restart waits longer. JetPack 6's systemd has no RestartSteps.",
        f"ExecStartPre=-{command_line(['/bin/sh', '-c', _PAUSE, name])}",
    ]


def _text(unit: list[str], service: list[str], wanted_by: str) -> str:
    lines = [MARK, "[Unit]", *unit, "", "[Service]", *service, ""]
    return "\n".join([*lines, "[Install]", f"WantedBy={wanted_by}", ""])
