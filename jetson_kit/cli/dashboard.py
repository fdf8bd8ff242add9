from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from jetson_kit.cli.app import command_app
from jetson_kit.cli.output import JsonFlag
from jetson_kit.cli.pages import (
    Lan,
    OpenPage,
    PageDetach,
    PageHost,
    PagePort,
    ServerUrl,
    as_flags,
    flag,
    open_page,
)
from jetson_kit.client.endpoint import api_base
from jetson_kit.dashboard.record import DEFAULT_PORT, DashboardOptions, current
from jetson_kit.events import Emit
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.files import whole_path
from jetson_kit.host.home import Home
from jetson_kit.watch.memory import limit_heap_growth

app = command_app()


@app.command(epilog="Example: jetson-cosmos dashboard --lan --detach")
def dashboard(
    config: Annotated[
        Path | None,
        flag(
            "FILE",
            "The TOML file of cameras and rules, which the page edits. "
            "Default: watch.toml in the settings folder.",
        ),
    ] = None,
    url: ServerUrl = None,
    lan: Lan = False,
    detach: PageDetach = False,
    host: PageHost = None,
    port: PagePort = DEFAULT_PORT,
    as_json: JsonFlag = False,
) -> None:
    """Watch cameras, ask questions, edit rules and review alerts in the browser.

    It runs the rules as watch does. The page needs one TCP port, so it works through ssh -L.
    """
    # The URL is checked now: one with a password must not reach the arguments of --detach.
    options = DashboardOptions(
        config=config and whole_path(config),
        url=url and api_base(url),
        host=host,
        port=port,
        lan=lan,
    )
    open_dashboard(Home.current(), options, detach=detach, as_json=as_json)


def open_dashboard(
    home: Home,
    options: DashboardOptions,
    *,
    detach: bool = False,
    as_json: bool = False,
    on_open: Callable[[], None] = lambda: None,
) -> None:
    def run(emit: Emit, show: Callable[[OpenPage], None]) -> None:
        from jetson_kit.dashboard import run as flow

        flow.run(home, options, emit, show)

    # Before the first thread, which would get a heap of its own.
    limit_heap_growth()
    daemon, flags = Daemon(home, "dashboard"), as_flags(asdict(options))
    open_page(daemon, run, current, flags, detach=detach, as_json=as_json, on_open=on_open)
