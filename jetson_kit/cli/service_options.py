"""What `export systemd` and `service install` share."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.gateway_options import gateway_settings
from jetson_kit.cli.option_groups import as_arguments
from jetson_kit.cli.output import tell
from jetson_kit.cli.serve_options import ServeFlags
from jetson_kit.errors import UsageError
from jetson_kit.host.home import Home
from jetson_kit.host.network import LOOPBACK
from jetson_kit.planning.plan import Choices

if TYPE_CHECKING:
    from jetson_kit.deploy.service_config import ServiceOptions

WithWebui = Annotated[
    bool,
    typer.Option(
        "--webui", help="Also start the WebUI at boot. Its settings are in [webui] of config.toml."
    ),
]
WithDashboard = Annotated[
    bool,
    typer.Option(
        "--dashboard",
        help="Also start the dashboard at boot. It runs the rules of --watch, in place of watch. "
        "Its settings are in [dashboard] of config.toml.",
    ),
]
WatchFile = Annotated[
    Path | None,
    typer.Option(
        "--watch",
        metavar="FILE",
        help="Also start watch at boot, with this file of cameras and rules.",
    ),
]


def check_gateway_flags(flags: ServeFlags, *, with_files: bool = False) -> None:
    """Now, since the gateway itself would refuse them only when nobody is looking."""
    if not flags.host or not flags.host.isprintable() or set(flags.host) & set(" /[]$"):
        raise UsageError(
            f"--host {flags.host!r} is not an address.", next_step="write it as 0.0.0.0"
        )
    if not with_files:
        flags = replace(flags, media_folders=None, tls_cert=None, tls_key=None)
    # On loopback and without --tls, so that no key or certificate is made.
    gateway_settings(Home.current(), LOOPBACK, flags.port, replace(flags, tls=False))


def service_options(
    ctx: typer.Context,
    choices: Choices,
    flags: ServeFlags,
    webui: bool,
    watch: Path | None,
    dashboard: bool,
) -> "ServiceOptions":
    from jetson_kit.deploy.service_config import ServiceOptions

    # An export may name files that only the board has.
    check_gateway_flags(flags, with_files=ctx.command.name == "install")
    arguments = as_arguments(ctx, choice_flags, ServeFlags)
    arguments.remove("--offline" if flags.offline else "--online")
    if flags.replan:
        arguments.remove("--replan")
        tell(
            "Warning: --replan is ignored. It would discard the working memory plan at every boot."
        )
    return ServiceOptions(
        choices, tuple(arguments), flags.host, flags.port, webui, watch, dashboard=dashboard
    )
