"""From the flags of `service install` to what its units and their secret files hold."""

import os
import pwd
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from jetson_kit.deploy import systemctl
from jetson_kit.deploy.systemd import (
    ENGINE_SECRETS_FILE,
    KEY_FILE,
    NGC_KEY_FILE,
    WATCH_SECRETS_FILE,
    Service,
)
from jetson_kit.engines.registry import engine_of
from jetson_kit.engines.secret_flags import secret_variables, secrets_in, with_variables
from jetson_kit.errors import UsageError
from jetson_kit.host import privileges
from jetson_kit.host.home import APP_NAME, Home
from jetson_kit.host.keys import KEY_VARIABLE, given_key
from jetson_kit.planning.plan import Choices, Job
from jetson_kit.planning.recover import MAX_STARTS
from jetson_kit.prepare import images, jobs
from jetson_kit.prepare.refusals import refuse_to_serve, refuse_unless_it_reasons
from jetson_kit.prepare.reservations import reserving
from jetson_kit.watch.reservation import with_cameras
from jetson_kit.watch.settings import WatchSettings, read_settings

HOME_VARIABLE = "JETSON_COSMOS_HOME"
_XDG_VARIABLES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_USER_NAME = re.compile(r"\w[\w.@-]*", re.ASCII)
_WATCH_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


@dataclass(frozen=True)
class ServiceOptions:
    choices: Choices
    arguments: tuple[str, ...]
    """Those of `serve`."""
    host: str
    port: int
    webui: bool = False
    watch: Path | None = None
    user: str | None = None
    program: str | None = None
    dashboard: bool = False


def rules_file(home: Home, options: ServiceOptions) -> Path | None:
    """The cameras and rules that these units run. The dashboard starts without a file too."""
    file = options.watch or home.config / "watch.toml"
    return file if options.watch or (options.dashboard and file.exists()) else None


def job_of(home: Home, options: ServiceOptions) -> Job:
    """The job, with a row in its memory plan for the cameras that these units will watch."""
    job = jobs.make_job(home, options.choices)
    if not (options.watch or options.dashboard):
        return replace(job, target=reserving(job.target, None))
    file = rules_file(home, options)
    settings = read_settings(file) if file and file.exists() else WatchSettings()
    return with_cameras(job, "dashboard" if options.dashboard else "watch", settings)


def describe_service(home: Home, job: Job, options: ServiceOptions) -> Service:
    user = options.user or privileges.own_name()
    if not _USER_NAME.fullmatch(user):
        raise UsageError(f"{user!r} is not a valid user name.", next_step="correct --user")
    env, folders = _home_of(home, user)
    if job.image and not job.target.assumed and os.environ.get("DOCKER_HOST"):
        env["DOCKER_HOST"] = os.environ["DOCKER_HOST"]
    refuse_to_serve(job)
    if options.webui or options.watch or options.dashboard:
        refuse_unless_it_reasons(job, "--webui, --watch or --dashboard", "leave it out")
    arguments = list(options.arguments)
    if "--" in arguments:
        arguments[arguments.index("--") + 1 :] = with_variables(job.choices.engine_flags)
    if (config := job.choices.deploy_config) and Path(config).is_file():
        whole = str(Path(config).absolute())
        arguments = [
            whole if a == config else a.replace(f"config={config}", f"config={whole}")
            for a in arguments
        ]
    if job.checkpoint.source is None:
        # A service has no working folder of ours.
        folder = Path(options.choices.model or job.checkpoint.folder).expanduser().absolute()
        with suppress(ValueError):
            arguments[arguments.index(f"--model={options.choices.model}")] = f"--model={folder}"
        folders.append(job.checkpoint.folder)
    program = (options.program,) if options.program else (sys.executable, "-m", "jetson_kit")
    return Service(
        user=user,
        program=program,
        serve_arguments=tuple(arguments),
        env=env,
        folders=(*folders, Path(program[0]).parent),
        start_limit_s=MAX_STARTS * engine_of(job).start_limit_s,
        needs_docker=job.image is not None,
        drops_caches=job.target.soc is not None,
        needs_ngc_key=engine_of(job).fetches_model,
        has_engine_secrets=bool(secrets_in(job.choices.engine_flags)),
        webui=options.webui,
        dashboard=options.dashboard,
        watch=options.watch.absolute() if options.watch else None,
    )


def _home_of(home: Home, user: str) -> tuple[dict[str, str], list[Path]]:
    """The variables that lead the service to its home, and that home's folders."""
    if os.environ.get(HOME_VARIABLE):
        return {HOME_VARIABLE: str(home.config)}, [home.config, home.models.resolve()]
    if user == privileges.own_name():
        env = {name: os.environ[name] for name in _XDG_VARIABLES if os.environ.get(name)}
        return env, [home.config, home.models.resolve(), home.state]
    try:
        folder = Path(pwd.getpwnam(user).pw_dir)
    except KeyError:
        folder = Path("/home", user)
    return {}, [folder / ".local/share" / APP_NAME]


def watch_variables(file: Path) -> list[str]:
    return sorted(set(_WATCH_VARIABLE.findall(str(read_settings(file).model_dump()))))


def secret_files(
    home: Home, service: Service, options: ServiceOptions
) -> dict[Path, dict[str, str]]:
    file = rules_file(home, options)
    names = watch_variables(file) if file else []
    if missing := [name for name in names if not os.environ.get(name)]:
        raise UsageError(
            f"{file} uses {', '.join(missing)}, which must be set during the install.",
            next_step=f"export {missing[0]}=..., then run this again, without sudo",
        )
    key = given_key()
    files = {
        KEY_FILE: {KEY_VARIABLE: key} if key else {},
        WATCH_SECRETS_FILE: {name: os.environ[name] for name in names},
        NGC_KEY_FILE: {"NGC_API_KEY": images.ngc_key(home)} if service.needs_ngc_key else {},
        ENGINE_SECRETS_FILE: secret_variables(options.choices.engine_flags),
    }
    return {systemctl.system_file(path): values for path, values in files.items() if values}
