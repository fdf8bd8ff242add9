from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from jetson_kit.cli import periods
from jetson_kit.cli.app import command_app
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.watch_view import show_reached, showing

app = command_app()

_RULES, _FRAMES = "Alerts", "Frame selection"


def _option(flag: str, metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, rich_help_panel=panel)


@app.command(epilog='Example: jetson-cosmos watch /dev/video0 --alert "Is there a person?"')
def watch(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE",
            help="A camera (rtsp://HOST/PATH, http://HOST/PATH, /dev/videoN, csi://N) or a video "
            "file, or a folder of them. Give several to watch them all.",
            show_default=False,
        ),
    ] = None,
    alert: Annotated[
        list[str] | None,
        _option("--alert", "QUESTION", "Raise an alert when the answer is yes. May be repeated."),
    ] = None,
    prompt: Annotated[
        list[str] | None,
        _option("--prompt", "TEXT", "Write captions with this prompt. May be repeated."),
    ] = None,
    config: Annotated[
        Path | None,
        _option(
            "--config",
            "FILE",
            "Read cameras, rules and outputs from this TOML file. Edits apply while it runs.",
        ),
    ] = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Test the settings, cameras and outputs, save a picture of each camera with its "
            "regions, and exit. It needs no model.",
        ),
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one line of JSON for each check.")
    ] = False,
    threshold: Annotated[
        str | None,
        _option(
            "--threshold",
            "SCORE",
            "The confidence score, 0 to 1, from which the answer is yes. Default: 0.5.",
            _RULES,
        ),
    ] = None,
    when: Annotated[
        str | None,
        _option(
            "--when",
            "yes|no",
            "The answer that raises an alert. Use no for what must be there. Default: yes.",
            _RULES,
        ),
    ] = None,
    hours: Annotated[
        list[str] | None,
        _option(
            "--hours",
            "SPAN",
            'Check only on these days and local times, such as "Mon-Fri 18:00-08:00". '
            "May be repeated.",
            _RULES,
        ),
    ] = None,
    hold: Annotated[
        str | None,
        _option(
            "--for", "TIME", "Alert only after the answer has lasted this long, such as 3s.", _RULES
        ),
    ] = None,
    debounce: Annotated[
        int | None,
        _option(
            "--debounce",
            "N",
            "Raise or clear an alert only after N equal answers in a row. Default: 1.",
            _RULES,
        ),
    ] = None,
    cooldown: Annotated[
        str | None,
        _option(
            "--cooldown",
            "TIME",
            "The shortest time between two alerts of a rule on one camera. Default: 10s.",
            _RULES,
        ),
    ] = None,
    region: Annotated[
        str | None,
        _option(
            "--region",
            "L,T,R,B",
            "Watch only this part of the picture. Give fractions: left, top, right, bottom, as in "
            "0.5,0,1,0.5, or x,y of each point of a polygon.",
            _FRAMES,
        ),
    ] = None,
    every: Annotated[
        str | None,
        _option(
            "--every",
            "TIME",
            "Check at this fixed interval instead of on motion. Use it for a moving camera.",
            _FRAMES,
        ),
    ] = None,
    heartbeat: Annotated[
        str | None,
        _option(
            "--heartbeat",
            "TIME",
            "Check again after this time even if nothing has moved. Default: 60s.",
            _FRAMES,
        ),
    ] = None,
    recorded_at: Annotated[
        str | None,
        _option(
            "--recorded-at",
            "TIME",
            "When a video file's recording began. Default: the time in its name or its metadata.",
            _FRAMES,
        ),
    ] = None,
    url: Annotated[
        str | None,
        _option("--url", "URL", "The server's address. Default: the one on this machine.", "Model"),
    ] = None,
    model: Annotated[
        str | None,
        _option("--model", "NAME", "The model to ask, if the server has several.", "Model"),
    ] = None,
    think: Annotated[
        bool,
        typer.Option(
            "--think",
            help="Let the model reason before it answers. This is slower, and gives no score.",
            rich_help_panel="Model",
        ),
    ] = False,
    notify: Annotated[
        list[str] | None,
        _option(
            "--notify",
            "URL",
            "Send alerts with their picture to a phone, chat or mail, through an Apprise URL such "
            "as ntfy://TOPIC. May be repeated.",
            "Output",
        ),
    ] = None,
    mqtt: Annotated[
        str | None,
        _option("--mqtt", "URL", "Publish to this MQTT broker: mqtt://HOST:1883.", "Output"),
    ] = None,
    webhook: Annotated[
        str | None,
        _option("--webhook", "URL", "POST alerts and captions to this URL as JSON.", "Output"),
    ] = None,
    metrics_port: Annotated[
        int | None,
        _option("--metrics-port", "PORT", "Serve Prometheus metrics on this local port.", "Output"),
    ] = None,
    name: Annotated[
        str | None,
        _option(
            "--name",
            "NAME",
            "The name of this watch in its history and MQTT topics. Default: the host name.",
            "Output",
        ),
    ] = None,
) -> None:
    """Watch cameras or videos, and raise alerts or write captions when the scene changes.

    Write a password as ${VARIABLE}, in single quotes, to keep it out of the process list.
    """
    from jetson_kit.evaluation.retest import retesting
    from jetson_kit.host.home import Home
    from jetson_kit.host.oom import CLIENT_SCORE, set_oom_score
    from jetson_kit.watch import run
    from jetson_kit.watch.settings.flags import settings_from
    from jetson_kit.watch.settings.reload import SettingsFile

    flags = {
        "url": url,
        "model": model,
        "every": every,
        "heartbeat": heartbeat,
        "region": region,
        "recorded_at": periods.recorded_at(recorded_at),
        "threshold": threshold,
        "when": when,
        "hours": hours or None,
        "for": hold,
        "debounce": debounce,
        "cooldown": cooldown,
        "think": think or None,
        "mqtt": mqtt,
        "webhook": webhook,
        "notify": notify or None,
        "metrics": metrics_port,
        "name": name,
    }
    load = partial(settings_from, config, sources or [], prompt or [], alert or [], flags)
    if check:
        from jetson_kit.watch.preflight import check_cameras, check_outputs, raise_for_failures

        settings, folder = load(needs_rules=False), config.parent if config else Path()
        with reporting() as emit:
            cameras, outputs = (
                check_cameras(settings, folder, emit),
                check_outputs(settings, folder),
            )
            raise_for_failures(*show_reached(settings, cameras, outputs, as_json))
        return
    file = SettingsFile(config, load) if config else None
    settings = load()
    set_oom_score(CLIENT_SCORE)
    with (
        reporting() as emit,
        showing(as_json) as (show, listeners),
        retesting(Home.current(), emit) as retester,
    ):
        run.watch(settings, show, emit, file=file, listeners=[*listeners, retester])
