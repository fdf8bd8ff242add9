"""`export systemd`, and `service install` and `uninstall`, which put those units to work."""

import os
from collections.abc import Iterable
from pathlib import Path

from jetson_kit.deploy import systemctl
from jetson_kit.deploy.export import Export, plan_to_export, warnings_of
from jetson_kit.deploy.service_config import (
    HOME_VARIABLE,
    ServiceOptions,
    describe_service,
    job_of,
    rules_file,
    secret_files,
    watch_variables,
)
from jetson_kit.deploy.systemd import (
    DASHBOARD,
    ENGINE_SECRETS_FILE,
    KEY_FILE,
    MARK,
    NGC_KEY_FILE,
    SECRET_FILES,
    SERVER,
    UNITS,
    WATCH_SECRETS_FILE,
    WEBUI,
    units_of,
)
from jetson_kit.deploy.unit_syntax import environment_file
from jetson_kit.engines.secret_flags import secrets_in
from jetson_kit.errors import (
    BusyError,
    DownloadError,
    EngineError,
    HostError,
    NotEnoughMemoryError,
)
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host import privileges
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.keys import KEY_VARIABLE, given_key
from jetson_kit.host.network import listen
from jetson_kit.host.server_record import current_server
from jetson_kit.host.service_model import forget_service_model
from jetson_kit.planning.plan import Job
from jetson_kit.prepare import plans
from jetson_kit.prepare.setup import ensure_ready
from jetson_kit.webui import run as webui

_AS_ROOT = "The service would run as root. Name a user with --user, or install as that user."


def export(home: Home, options: ServiceOptions, emit: Emit) -> Export:
    job = job_of(home, options)
    service = describe_service(home, job, options)
    plan = plan_to_export(home, job, emit)
    warnings = [*warnings_of(plan), *([_AS_ROOT] if service.user == "root" else [])]
    if job.target.assumed and not (options.user and options.program):
        warnings.append(
            "The units name this machine's user and paths. --user and --program name the board's."
        )
    # On a PC, the file may be one that only the board has.
    if (file := rules_file(home, options)) and (file.exists() or not job.target.assumed):
        needed = ", ".join(watch_variables(file))
        warnings += (
            [f"The cameras and rules need {needed} in {WATCH_SECRETS_FILE}."] if needed else []
        )
    if given_key():
        warnings.append(f"{KEY_VARIABLE} is not exported. Set it in {KEY_FILE}.")
    if names := ", ".join(each.variable for each in secrets_in(job.choices.engine_flags)):
        warnings.append(f"Secrets are not exported. Set {names} in {ENGINE_SECRETS_FILE}.")
    if service.needs_ngc_key:
        warnings.append(f"{job.engine} needs NGC_API_KEY at each start. Set it in {NGC_KEY_FILE}.")
    return Export(units_of(service), plan, warnings)


def install(home: Home, options: ServiceOptions, emit: Emit) -> list[Path]:
    """Write the units, start them and wait until the server is ready. Returns what was written."""
    job = job_of(home, options)
    service = describe_service(home, job, options)
    units, secrets = units_of(service), secret_files(home, service, options)
    _refuse_if_started_by_hand(home, options)
    _check_setup(home, job, options, emit)
    files = {systemctl.unit_file(name): text for name, text in units.items()}
    _refuse_foreign([*files, *secrets])
    if service.user == "root":
        emit(WarningEvent("The service will run as root. Install it as a user to avoid that."))
    for path, text in files.items():
        emit(Note(f"Writing {path}:\n\n{text}"))
        systemctl.write(path, text, 0o644)
    for path, values in secrets.items():
        emit(Note(f"Writing {path}, which only root can read, with {', '.join(values)}."))
        systemctl.write(path, f"{MARK}\n{environment_file(values)}", 0o600)
    key_file = systemctl.system_file(KEY_FILE)
    if key_file not in secrets and key_file.exists():
        emit(Note(f"The key in {key_file} stays."))
    unwanted = [name for name in UNITS if name not in units]
    needed = [KEY_FILE, *([WATCH_SECRETS_FILE] if options.watch or options.dashboard else [])]
    unused = [
        f for f in SECRET_FILES if f not in needed and systemctl.system_file(f) not in secrets
    ]
    _remove(unwanted, unused, emit)
    forget_service_model(home)
    systemctl.control("daemon-reload")
    systemctl.control("enable", *units)
    _start(home, units, emit)
    return [*files, *secrets]


def uninstall(emit: Emit) -> list[Path]:
    """Stop and remove what `install` wrote. Models, settings and learned plans stay."""
    removed = _remove(UNITS, SECRET_FILES, emit)
    forget_service_model(Home.current())
    if any(path.name in UNITS for path in removed):
        systemctl.control("daemon-reload")
    if removed:
        systemctl.remove_if_empty(systemctl.system_file(KEY_FILE).parent)
    return removed


def _refuse_if_started_by_hand(home: Home, options: ServiceOptions) -> None:
    daemons = {SERVER: Daemon(home, "server")}
    if options.webui:
        daemons[WEBUI] = Daemon(home, "webui")
    if options.dashboard:
        daemons[DASHBOARD] = Daemon(home, "dashboard")
    for unit, daemon in daemons.items():
        if daemon.pid() not in (None, systemctl.main_pid(unit)):
            raise BusyError(
                f"A {daemon.name} that was started by hand is running.",
                next_step="jetson-cosmos stop, then run this again",
            )
    if systemctl.main_pid(SERVER) is None:
        listen(options.host, options.port).close()


def _check_setup(home: Home, job: Job, options: ServiceOptions, emit: Emit) -> None:
    try:
        if options.webui:
            webui.prepare(home, emit, offline=True)
        for caution in plans.warnings_of(ensure_ready(home, job, emit, offline=True)):
            emit(WarningEvent(caution))
    except NotEnoughMemoryError:
        # What the service holds in the middle of a start will be free again.
        if current_server(home).state not in ("starting", "recovering"):
            raise
    except DownloadError as error:
        hidden = f"sudo hides {HOME_VARIABLE}. If you set it, run this without sudo."
        raise HostError(
            "Setup is not done. The service never downloads, so run setup first.",
            evidence=[*(error.evidence or [error.message])]
            + ([hidden] if privileges.came_through_sudo() else []),
            next_step="jetson-cosmos setup, with the same --model and other flags",
        ) from error


def _refuse_foreign(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path) and not systemctl.is_ours(path):
            raise HostError(
                f"{path} was not written by jetson-cosmos, so it is not replaced.",
                next_step="move it away, then run this again",
            )


def _remove(units: Iterable[str], secrets: Iterable[str], emit: Emit) -> list[Path]:
    paths = [*map(systemctl.unit_file, units), *map(systemctl.system_file, secrets)]
    ours = [path for path in paths if systemctl.is_ours(path)]
    for path in paths:
        if path not in ours and os.path.lexists(path):
            emit(Note(f"{path} was not written by jetson-cosmos, so it stays."))
    if names := [path.name for path in ours if path.name in UNITS]:
        systemctl.control("disable", "--now", *names)
    for path in ours:
        systemctl.remove(path)
        emit(Note(f"Removed {path}."))
    return ours


def _start(home: Home, units: Iterable[str], emit: Emit) -> None:
    emit(
        Note("Starting the service. This takes minutes. Ctrl-C stops the waiting, not the service.")
    )
    told = {""}

    def tell_phase() -> None:
        server = current_server(home)
        if server.state == "starting" and server.detail not in told:
            told.add(server.detail)
            emit(Note(f"  {server.detail}"))

    try:
        systemctl.control("restart", *units, meanwhile=tell_phase)
    except HostError as error:
        server = current_server(home)
        raise EngineError(
            "The service is installed, but did not start. systemd keeps trying.",
            evidence=[server.detail] if server.state == "failed" else error.evidence,
            next_step=f"journalctl -u {SERVER}",
            alternatives=["jetson-cosmos service uninstall"],
        ) from error
