import os
import signal
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from subprocess import Popen
from typing import Annotated

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.exit_codes import exit_code
from jetson_kit.cli.output import JsonFlag
from jetson_kit.cli.pages import Lan as Lan
from jetson_kit.cli.pages import (
    PageDetach,
    PageHost,
    PagePort,
    ServerUrl,
    as_flags,
    flag,
    open_page,
)
from jetson_kit.cli.serve_options import Offline
from jetson_kit.client.endpoint import api_base
from jetson_kit.errors import KitError
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.signals import ENDING_SIGNALS
from jetson_kit.webui import run as flow

app = command_app()

SERVER_STAYS = "The server keeps running; jetson-cosmos stop ends it."
_STOP_SERVER = """
import sys; sys.path[:] = filter(None, sys.path)
from jetson_kit.host.daemon import Daemon, Home
Daemon(Home.current(), "server").stop()
"""


@app.command(epilog="Example: jetson-cosmos webui --lan --detach")
def webui(
    lan: Lan = False,
    prompt: Annotated[
        str, flag("TEXT", "The question to ask about each frame. You can change it on the page.")
    ] = flow.DEFAULT_PROMPT,
    url: ServerUrl = None,
    detach: PageDetach = False,
    host: PageHost = None,
    port: PagePort = flow.DEFAULT_PORT,
    container: Annotated[
        bool,
        typer.Option(
            "--container",
            help="Run the WebUI in NVIDIA's Docker image for this board.",
            rich_help_panel="Advanced",
        ),
    ] = False,
    image: Annotated[
        str | None,
        flag(
            "NAME:TAG", "Run the WebUI in this image, which must hold live-vlm-webui.", "Advanced"
        ),
    ] = None,
    offline: Offline = False,
    as_json: JsonFlag = False,
) -> None:
    """Caption a webcam or an RTSP camera in the browser, with NVIDIA's Live VLM WebUI."""
    options = flow.WebuiOptions(
        host=host,
        port=port,
        # Checked now: a URL with a password must not reach the arguments of --detach.
        url=api_base(url) if url else None,
        lan=lan,
        prompt=prompt,
        container=container,
        image=image,
        offline=offline,
    )
    open_webui(Home.current(), options, detach=detach, as_json=as_json)


def open_webui(
    home: Home,
    options: flow.WebuiOptions,
    *,
    detach: bool = False,
    as_json: bool = False,
    on_open: Callable[[], None] = lambda: None,
    stops_server: bool = False,
) -> None:
    """`stops_server` makes Ctrl-C stop the server too."""
    run = partial(flow.run, home, options, hand_over=partial(_become_waiter, stops_server))
    flags = [*as_flags(asdict(options)), *["--online"] * (not options.offline)]
    daemon = Daemon(home, "webui")
    open_page(daemon, run, flow.current, flags, detach=detach, as_json=as_json, on_open=on_open)


def _become_waiter(stops_server: bool, child: "Popen[bytes]", lock: int, ended: KitError) -> None:
    """Go on as a program of 8 MiB. This one holds about 50, which an 8 GB board cannot spare."""
    assert child.stdin and child.stdout
    # The WebUI ends when its input is closed.
    for descriptor in (child.stdin.fileno(), child.stdout.fileno(), lock):
        os.set_inheritable(descriptor, True)
    message = f"{ended}\n{SERVER_STAYS}" if stops_server else str(ended)
    afterwards = [sys.executable, "-c", _STOP_SERVER] if stops_server else []
    script = Path(__file__).with_name("webui_waiter.py")
    words = [script, child.pid, child.stdout.fileno(), lock, exit_code(ended), message, *afterwards]
    sys.stdout.flush()
    sys.stderr.flush()
    signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
    os.execv(sys.executable, [sys.executable, "-I", "-S", *map(str, words)])
