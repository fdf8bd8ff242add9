"""The flags that say how to serve."""

from dataclasses import dataclass
from typing import Annotated

import typer

from jetson_kit.cli.gateway_options import AllowHost, AllowMediaHost, AllowOrigin, NoFit

Offline = Annotated[
    bool,
    typer.Option("--offline/--online", help="Download nothing. --online overrides config.toml."),
]


@dataclass(frozen=True)
class ServeFlags:
    host: Annotated[
        str,
        typer.Option(
            envvar="JETSON_COSMOS_HOST", help="The address to listen on. Others need a key."
        ),
    ] = "127.0.0.1"
    port: Annotated[
        int, typer.Option(min=1, max=65535, envvar="JETSON_COSMOS_PORT", help="The API's port.")
    ] = 8000
    no_verify: Annotated[
        bool, typer.Option("--no-verify", help="Never ask the question with the known answer.")
    ] = False
    offline: Offline = False
    replan: Annotated[
        bool, typer.Option("--replan", help="Forget the plan that worked, and plan afresh.")
    ] = False
    check_every: Annotated[
        float, typer.Option(min=0.1, metavar="SECONDS", help="How often to ask that question.")
    ] = 60
    hang_timeout: Annotated[
        float,
        typer.Option(min=1, metavar="SECONDS", help="Restart after this long without a token."),
    ] = 120
    no_fit: NoFit = False
    media_hosts: AllowMediaHost = None
    allowed_hosts: AllowHost = None
    allowed_origins: AllowOrigin = None
