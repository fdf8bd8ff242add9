from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.gateway_options import GatewayFlags
from jetson_kit.cli.option_groups import as_arguments, with_groups
from jetson_kit.cli.output import JsonFlag, say, say_json, tell
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.serve_options import ServeFlags
from jetson_kit.cli.service_options import (
    WatchFile,
    WithDashboard,
    WithWebui,
    check_gateway_flags,
    service_options,
)
from jetson_kit.cli.sudo import leave_sudo
from jetson_kit.errors import UsageError
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices

if TYPE_CHECKING:
    from jetson_kit.deploy.export import Export, FleetOptions

app = command_app()

_SUPERVISOR_FLAGS = ("replan", "hang_timeout", "allow_image_download", "allow_engine_fallback")


@dataclass(frozen=True)
class _FleetFlags:
    watch: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Also run this file of cameras and rules. Its secrets stay out."
        ),
    ] = None
    model_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            readable=False,
            help="The model's folder on each board. Default: its folder on this machine.",
        ),
    ] = None
    kit_image: Annotated[
        str | None,
        typer.Option(
            metavar="NAME:TAG", help="The kit's image in your registry, built from docker/kit."
        ),
    ] = None


@app.callback(
    epilog="Example: jetson-cosmos export compose --profile super-nano", no_args_is_help=True
)
def export(ctx: typer.Context) -> None:
    """Print files for Docker Compose, systemd, Kubernetes or Prometheus. It needs no network."""
    leave_sudo(ctx)


@app.command(epilog="Example: jetson-cosmos export compose --host 0.0.0.0 > compose.yaml")
@with_groups(choices=choice_flags, flags=ServeFlags, fleet=_FleetFlags)
def compose(
    ctx: typer.Context,
    choices: Choices,
    flags: ServeFlags,
    fleet: _FleetFlags,
    as_json: JsonFlag = False,
) -> None:
    """Print a Docker Compose file, with the gateway in front of the engine."""
    from jetson_kit.deploy import export as flow

    with reporting() as emit:
        exported = flow.compose(Home.current(), _fleet_options(ctx, choices, flags, fleet), emit)
    _show(exported, as_json, _unused(flags))


@app.command(epilog="Example: jetson-cosmos export kubernetes | kubectl apply -f -")
@with_groups(choices=choice_flags, flags=ServeFlags, fleet=_FleetFlags)
def kubernetes(
    ctx: typer.Context,
    choices: Choices,
    flags: ServeFlags,
    fleet: _FleetFlags,
    as_json: JsonFlag = False,
) -> None:
    """Print a DaemonSet for one profile, with its ConfigMap and a Service."""
    from jetson_kit.deploy import export as flow

    with reporting() as emit:
        exported = flow.kubernetes(Home.current(), _fleet_options(ctx, choices, flags, fleet), emit)
    _show(exported, as_json, _unused(flags))


@app.command(epilog="Example: jetson-cosmos export systemd > jetson-cosmos.service")
@with_groups(choices=choice_flags, flags=ServeFlags)
def systemd(
    ctx: typer.Context,
    choices: Choices,
    flags: ServeFlags,
    webui: WithWebui = False,
    watch: WatchFile = None,
    dashboard: WithDashboard = False,
    user: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The user that runs the service. Default: you."),
    ] = None,
    program: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="The path of jetson-cosmos on the board. Default: the one here."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the systemd units that service install writes."""
    from jetson_kit.deploy import service as flow

    options = service_options(ctx, choices, flags, webui, watch, dashboard)
    with reporting() as emit:
        exported = flow.export(Home.current(), replace(options, user=user, program=program), emit)
    _show(exported, as_json, [])


@app.command(epilog="Example: jetson-cosmos export monitoring --output monitoring/")
def monitoring(
    output: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write the two files there. Default: print them."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print alert rules for Prometheus, and a Grafana dashboard with a row for each site."""
    from jetson_kit.deploy.monitoring import monitoring_files
    from jetson_kit.host.files import write_atomically

    files = monitoring_files()
    for name, text in files.items() if output else ():
        write_atomically(path := Path(output or "", name), text)
        tell(f"Wrote {path}.")
    if as_json or not output:
        _show_files(files, True, [], as_json)


@app.command(hidden=True, epilog="Example: jetson-cosmos export prepare /weights /models/m c.json")
def prepare(
    weights: Path,
    view: Path,
    changes: Path,
    key_file: Path | None = None,
    watch_home: Path | None = None,
) -> None:
    """The first step of the compose and Kubernetes exports, which runs on each board."""
    from jetson_kit.deploy import prepare_step

    prepare_step.prepare(Home.current(), weights, view, changes, key_file)
    if watch_home:
        prepare_step.prepare_watch_home(watch_home)


def _fleet_options(
    ctx: typer.Context, choices: Choices, flags: ServeFlags, fleet: _FleetFlags
) -> "FleetOptions":
    from jetson_kit.deploy.export import FleetOptions
    from jetson_kit.deploy.stack import GatewayOptions

    if flags.tls or flags.tls_cert or flags.tls_key or flags.media_folders:
        raise UsageError(
            "This export cannot take --tls, --tls-cert, --tls-key or --allow-media-folder.",
            next_step="leave them out, and use a proxy or an ingress for TLS",
            alternatives=["jetson-cosmos export systemd, which takes them"],
        )
    check_gateway_flags(flags)
    words = [
        *([] if flags.no_verify else [f"--check-every={flags.check_every:g}"]),
        *as_arguments(ctx, GatewayFlags),
    ]
    gateway = GatewayOptions(flags.host, flags.port, tuple(words))
    return FleetOptions(
        choices, gateway, flags.offline, fleet.kit_image, fleet.model_dir, fleet.watch
    )


def _unused(flags: ServeFlags) -> list[str]:
    return [
        f"--{name.replace('_', '-')} has no effect in this export. Only serve and systemd use it."
        for name in _SUPERVISOR_FLAGS
        if getattr(flags, name) != getattr(ServeFlags, name)
    ]


def _show(exported: "Export", as_json: bool, further_warnings: list[str]) -> None:
    warnings = [*exported.warnings, *further_warnings]
    _show_files(exported.files, exported.plan.proven, warnings, as_json)


def _show_files(files: dict[str, str], proven: bool, warnings: list[str], as_json: bool) -> None:
    if as_json:
        say_json({"files": files, "proven": proven, "warnings": warnings})
    elif len(files) == 1:
        say(*files.values(), end="")
    else:
        say("\n".join(f"# ==> {name} <==\n{text}" for name, text in files.items()), end="")
        warnings.append("This output holds several files. Split it at each `# ==>`, or use --json.")
    for warning in warnings:
        tell(f"Warning: {warning}")
