import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.dashboard import open_dashboard
from jetson_kit.cli.option_groups import with_groups
from jetson_kit.cli.output import JsonFlag, say, tell
from jetson_kit.cli.pages import Lan
from jetson_kit.cli.serve import Detach, serve_detached
from jetson_kit.cli.serve_options import ServeFlags
from jetson_kit.cli.setup import set_up
from jetson_kit.cli.webui import SERVER_STAYS, open_webui
from jetson_kit.dashboard import record as dashboard
from jetson_kit.errors import KitError
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.network import listen
from jetson_kit.host.server_record import current_server
from jetson_kit.host.signals import uninterrupted
from jetson_kit.planning.plan import Choices, Job
from jetson_kit.prepare.jobs import make_job
from jetson_kit.prepare.plan_document import webui_fits
from jetson_kit.prepare.plans import plan_job
from jetson_kit.prepare.refusals import refuse_unless_it_reasons
from jetson_kit.tomlfile import read_toml
from jetson_kit.webui import run as webui

app = command_app()

_QUESTION = "Describe this picture in one sentence."
_CHECKS = ("Is there a house?", "Is there a person?")
_LAST_STEPS = ["Ask the model about a built-in picture", "Start the web page"]


@app.command(epilog="Example: jetson-cosmos up --lan")
@with_groups(choices=choice_flags, flags=ServeFlags)
def up(
    ctx: typer.Context,
    choices: Choices,
    flags: ServeFlags,
    webui_host: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="The address that the WebUI listens on. Any but 127.0.0.1 implies --lan.",
            rich_help_panel="Network",
        ),
    ] = None,
    webui_port: Annotated[
        int,
        typer.Option(
            min=1, max=65535, metavar="PORT", help="The WebUI's port.", rich_help_panel="Network"
        ),
    ] = webui.DEFAULT_PORT,
    lan: Lan = False,
    detach: Detach = False,
    as_json: JsonFlag = False,
) -> None:
    """Download the model, serve it, and open the WebUI, in one command.

    It runs setup, serve and webui in turn. Where the WebUI does not fit in memory, it opens the
    dashboard instead. Ctrl-C stops what it started.
    """
    home = Home.current()
    server = Daemon(home, "server")
    page = webui.WebuiOptions(host=webui_host, port=webui_port, lan=lan, offline=flags.offline)
    starts_server = server.pid() is None
    insists, running = _insists_on_webui(ctx, home), dashboard.current(home)
    # A taken port is told before the long steps, not after them.
    if webui.current(home) is None and (insists or running is None):
        listen(page.bound_host, page.port).close()
    if starts_server:
        job = make_job(home, choices)
        refuse_unless_it_reasons(job, "The WebUI", "jetson-cosmos serve")
        listen(flags.host, flags.port).close()
        start = f"Start {job.checkpoint.name} on {job.engine}, which can take several minutes"
        steps = _Steps(["Check this machine, and download what is missing", start, *_LAST_STEPS])
        steps.begin_next()
        with_webui = not flags.offline and (insists or _webui_will_fit(home, job))
        set_up(home, job, with_webui=with_webui, offline=flags.offline)
        steps.begin_next()
        tell(f"The API is at {serve_detached(home, ctx).url}")
    else:
        tell("Using the server that is already running.")
        steps = _Steps(_LAST_STEPS)
    ending: list[str] = []

    def finish() -> None:
        for line in ending:
            (tell if as_json else say)(line)
        ending.clear()

    try:
        steps.begin_next()
        ending += [*_first_answer(home), *_next_commands(detach)]
        steps.begin_next()
        plan = current_server(home).plan
        if insists or not plan or plan.webui.fits:
            open_webui(
                home,
                page,
                detach=detach,
                as_json=as_json,
                on_open=finish,
                stops_server=starts_server,
            )
        else:
            tell(
                "The WebUI does not fit in memory beside the model, so this is the dashboard. "
                f"To get the WebUI anyway, pass --webui-port {page.port}."
            )
            instead = dashboard.DashboardOptions(port=page.port, lan=lan)
            open_dashboard(home, instead, detach=detach, as_json=as_json, on_open=finish)
    except KeyboardInterrupt:
        if starts_server:
            with uninterrupted():
                server.stop()
        raise
    except Exception:
        finish()
        tell(SERVER_STAYS)
        raise


def _insists_on_webui(ctx: typer.Context, home: Home) -> bool:
    """Whether the user has set up the WebUI in any way, or is running it."""
    sources = (ctx.get_parameter_source(name) for name in ("webui_host", "webui_port"))
    settings = home.config / "config.toml"
    return (
        any(source and source.name != "DEFAULT" for source in sources)
        or (settings.exists() and "webui" in map(str.lower, read_toml(settings)))
        or webui.current(home) is not None
    )


def _webui_will_fit(home: Home, job: Job) -> bool:
    # setup reports what is wrong, together with everything else.
    with suppress(KitError):
        return webui_fits(plan_job(home, job))
    return True


class _Steps:
    def __init__(self, names: list[str]) -> None:
        self._names, self._begun = names, 0
        tell("Ctrl-C is safe at any time, and a rerun keeps what was downloaded. The steps:")
        for number, name in enumerate(names, 1):
            tell(f"  {number}. {name}")

    def begin_next(self) -> None:
        self._begun += 1
        tell(f"[{self._begun}/{len(self._names)}] {self._names[self._begun - 1]}")


def _first_answer(home: Home) -> list[str]:
    from jetson_kit.client.api import Client
    from jetson_kit.prepare.example_picture import write_example_picture

    try:
        picture = write_example_picture(home)
        with Client() as client:
            reply = client.ask(_QUESTION, picture, max_tokens=60, temperature=0)
            scores = {question: client.score(question, picture).value for question in _CHECKS}
    except (KitError, OSError) as error:
        tell(f"Warning: The model did not answer about the built-in picture. {error}")
        return []
    answer = " ".join(reply.answer.split())
    checks = [
        f"Check:    {question} {'Yes' if score >= 0.5 else 'No'}, with a score of {score:.2f}."
        for question, score in scores.items()
        if score is not None
    ]
    return ["", f"Picture:  {picture}", f"Question: {_QUESTION}", f"Answer:   {answer}", *checks]


def _next_commands(detach: bool) -> list[str]:
    # scripts/run starts the kit from an environment that nobody has activated.
    script = Path(sys.prefix, "bin", "activate")
    needs_activating = script.exists() and not shutil.which("jetson-cosmos")
    return [
        "",
        "Next, try your own picture or camera" + (":" if detach else ", in another terminal:"),
        *[f"  . {shlex.quote(str(script))}"] * needs_activating,
        "  jetson-cosmos ask 'What is happening here?' photo.jpg",
        "  jetson-cosmos watch /dev/video0 --alert 'Is there a person?'",
    ]
