import json
import threading
from dataclasses import fields
from typing import Annotated

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.gateway_options import GatewayFlags, gateway_settings
from jetson_kit.cli.option_groups import with_groups
from jetson_kit.cli.output import JsonFlag, say_json
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.values import IN_SECONDS
from jetson_kit.errors import UsageError
from jetson_kit.host.home import Home
from jetson_kit.planning.limits import Limits, Vision

app = command_app()

_MODEL, _LIMITS = "Model", "Limits"
_LEAST = {
    "max_model_len": 16,
    "max_image_pixels": 1024,
    "max_images": 0,
    "max_video_pixels": 0,
    "max_num_seqs": 1,
}


def _limit(name: str, meaning: str) -> object:
    return typer.Option(min=_LEAST[name], metavar="N", help=meaning, rich_help_panel=_LIMITS)


@app.command(epilog="Example: jetson-cosmos gateway --upstream http://127.0.0.1:8001")
@with_groups(shared=GatewayFlags)
def gateway(
    upstream: Annotated[
        str,
        typer.Option(
            metavar="URL",
            help="The engine's URL. If it needs an API key, set JETSON_COSMOS_UPSTREAM_KEY.",
        ),
    ],
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="The address to listen on. Except on loopback, clients must send an API key.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=1, max=65535, metavar="N", help="The port to listen on.")
    ] = 8000,
    name: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Another name that clients may use for the model. Repeatable.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    upstream_model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The model's name on the upstream engine. Default: the first one that it lists.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    limits: Annotated[
        str | None,
        typer.Option(
            metavar="JSON",
            help="All limits at once, as the `limits` object that /v1/models returns.",
            rich_help_panel=_LIMITS,
        ),
    ] = None,
    max_model_len: Annotated[
        int | None,
        _limit(
            "max_model_len",
            "The context length in tokens. Needed if the engine does not report it.",
        ),
    ] = None,
    max_image_pixels: Annotated[
        int | None,
        _limit("max_image_pixels", "Scale larger pictures down to this number of pixels."),
    ] = None,
    max_images: Annotated[
        int | None, _limit("max_images", "How many pictures the engine accepts in one request.")
    ] = None,
    max_video_pixels: Annotated[
        int | None,
        _limit(
            "max_video_pixels",
            "The pixel limit of a clip, as frames x height x width. 0 refuses video.",
        ),
    ] = None,
    max_num_seqs: Annotated[
        int | None,
        _limit("max_num_seqs", "How many requests are sent to the engine at the same time."),
    ] = None,
    memory_budget: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="The most memory that the gateway may use. 0 is no limit. "
            "Default: 200M on a machine with 8 GB or less, and no limit on a larger one.",
            rich_help_panel=_LIMITS,
        ),
    ] = None,
    thinks: Annotated[
        bool,
        typer.Option(
            "--thinks",
            help="Set this if the model reasons by default, as Cosmos3-Edge does.",
            rich_help_panel=_MODEL,
        ),
    ] = False,
    check_every: Annotated[
        float | None,
        IN_SECONDS,
        typer.Option(
            min=0.1,
            metavar="SECONDS",
            help="Run the self-test at this interval, and answer 503 while the engine fails it.",
        ),
    ] = None,
    metrics_port: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=65535,
            metavar="N",
            help="Also serve the metrics on this port of --host, where they need no key.",
            rich_help_panel="Monitoring",
        ),
    ] = None,
    *,
    shared: GatewayFlags,
    as_json: JsonFlag = False,
) -> None:
    """Run the gateway alone, in front of any OpenAI-compatible engine.

    It reads the model name and the context length from the engine, and answers 503 while the
    engine is down.
    """
    from jetson_kit.client.endpoint import api_base
    from jetson_kit.gateway.external import UPSTREAM_KEY_VARIABLE, UpstreamConfig, track_engine
    from jetson_kit.gateway.server import Gateway
    from jetson_kit.host.keys import given_key

    flags = (max_model_len, max_image_pixels, max_images, max_video_pixels, max_num_seqs)
    config = UpstreamConfig(
        url=api_base(upstream).removesuffix("/v1"),
        api_key=given_key(UPSTREAM_KEY_VARIABLE),
        model=upstream_model,
        names=tuple(name or ()),
        limits=_parse_limits(limits) if limits else None,
        overrides={key: n for key, n in zip(_LEAST, flags, strict=True) if n is not None},
        thinks=thinks,
        check_every_s=check_every,
    )
    with reporting() as emit:
        settings = gateway_settings(
            Home.current(), host, port, shared, memory_budget=memory_budget, emit=emit
        )
        with Gateway(settings) as running:
            if config.url.replace("//localhost:", "//127.0.0.1:") == running.url:
                raise UsageError(
                    "--upstream names the gateway itself.", next_step="give it another --port"
                )
            if metrics_port:
                running.serve_metrics(metrics_port)
            if as_json:
                say_json({"url": f"{running.url}/v1"})
            track_engine(running, config, emit, threading.Event())


def _parse_limits(text: str) -> Limits:
    from pydantic import TypeAdapter, ValidationError

    try:
        limits = TypeAdapter(Limits).validate_json(text, strict=True)
    except ValidationError as error:
        faults = [": ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors()]
    else:
        given = json.loads(text)
        unknown = given.keys() - {field.name for field in fields(Limits)}
        unknown |= given.get("vision", {}).keys() - {field.name for field in fields(Vision)}
        faults = [f"{key}: unknown" for key in sorted(unknown)]
        faults += [f"{key}: under {n}" for key, n in _LEAST.items() if getattr(limits, key) < n]
        if min(limits.vision.token_edge, limits.vision.temporal_patch) < 1:
            faults.append("vision: token_edge and temporal_patch must be at least 1")
    if faults:
        raise UsageError(
            "--limits is not a valid `limits` object.",
            evidence=faults,
            next_step='write it as {"max_model_len": 2048, "max_image_pixels": 307200}',
        )
    return limits
