"""The flags that say how to serve."""

from dataclasses import dataclass
from typing import Annotated

import typer

from jetson_kit.cli.gateway_options import GatewayFlags
from jetson_kit.cli.values import IN_SECONDS

_HEALTH, _RECOVERY = "Health checks", "Recovery"

Offline = Annotated[
    bool,
    typer.Option(
        "--offline/--online",
        help="Download nothing. --online overrides offline = true in config.toml.",
    ),
]


@dataclass(frozen=True)
class ServeFlags(GatewayFlags):
    host: Annotated[
        str,
        typer.Option(
            envvar="JETSON_COSMOS_HOST",
            metavar="ADDRESS",
            help="The address to listen on. With 0.0.0.0, other machines can connect, "
            "and every client must send the API key.",
        ),
    ] = "127.0.0.1"
    port: Annotated[
        int,
        typer.Option(
            min=1, max=65535, envvar="JETSON_COSMOS_PORT", metavar="PORT", help="The API's port."
        ),
    ] = 8000
    offline: Offline = False
    no_verify: Annotated[
        bool,
        typer.Option(
            "--no-verify",
            help="Skip the self-test, at the start and later.",
            rich_help_panel=_HEALTH,
        ),
    ] = False
    check_every: Annotated[
        float,
        IN_SECONDS,
        typer.Option(
            min=0.1,
            metavar="SECONDS",
            help="How often to repeat the self-test while serving.",
            rich_help_panel=_HEALTH,
        ),
    ] = 60
    hang_timeout: Annotated[
        float,
        IN_SECONDS,
        typer.Option(
            min=1,
            metavar="SECONDS",
            help="Restart the engine if requests wait this long and it produces no token.",
            rich_help_panel=_HEALTH,
        ),
    ] = 120
    allow_image_download: Annotated[
        bool,
        typer.Option(
            "--allow-image-download",
            help="If the image fails, download the next suitable one without asking.",
            rich_help_panel=_RECOVERY,
        ),
    ] = False
    allow_engine_fallback: Annotated[
        bool,
        typer.Option(
            "--allow-engine-fallback",
            help="If nothing else works, download and use llama.cpp with a GGUF conversion of "
            "the model, without asking.",
            rich_help_panel=_RECOVERY,
        ),
    ] = False
    replan: Annotated[
        bool,
        typer.Option(
            "--replan",
            help="Forget the memory plan, image and workarounds that worked here before.",
            rich_help_panel=_RECOVERY,
        ),
    ] = False
