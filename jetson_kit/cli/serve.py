from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.gateway_options import gateway_settings
from jetson_kit.cli.option_groups import as_arguments, with_groups
from jetson_kit.cli.output import JsonFlag, say, say_json, tell
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.prompts import confirm, key_prompt
from jetson_kit.cli.serve_options import ServeFlags
from jetson_kit.cli.status import status_document
from jetson_kit.cli.tasks import task_named
from jetson_kit.errors import EngineError, KitError, NotEnoughMemoryError
from jetson_kit.events import ignore
from jetson_kit.host.daemon import Daemon, confirm_through_starter, is_detached
from jetson_kit.host.home import Home
from jetson_kit.host.server_record import ServerRecord, current_server
from jetson_kit.host.signals import Terminated
from jetson_kit.planning.plan import Choices

app = command_app()

Detach = Annotated[
    bool, typer.Option("--detach", help="Run in the background, and return once it is ready.")
]


@app.command(epilog="Example: jetson-cosmos serve --profile super-nano --detach")
@with_groups(choices=choice_flags, flags=ServeFlags)
def serve(
    ctx: typer.Context,
    choices: Choices,
    flags: ServeFlags,
    detach: Detach = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the model behind an OpenAI-compatible API, and keep it running.

    It downloads what is missing. The server is ready once the model passes a self-test: it names
    colours, scores a true and a false question, and tells left from right.
    """
    home = Home.current()

    def announce(record: ServerRecord) -> None:
        if as_json:
            say_json(status_document(home, record))
        elif not is_detached():
            say(f"Ready: {record.model} at {record.url}")
            task = task_named(record.plan.task if record.plan else "reason")
            say(f"  Next: {task.next_step(record.url or '')}")

    if detach and not is_detached():
        if not flags.offline:
            _ask_for_key_now(home, choices)
        announce(serve_detached(home, ctx))
        return
    from jetson_kit.serve import run
    from jetson_kit.serve.ladder import Consent
    from jetson_kit.serve.watchdog import WatchdogConfig

    # Being told to stop is how a server ends well.
    with suppress(Terminated), reporting() as emit:
        gateway = gateway_settings(home, flags.host, flags.port, flags, emit=emit)
        options = run.ServeOptions(
            choices,
            gateway,
            WatchdogConfig(not flags.no_verify, flags.check_every, flags.hang_timeout),
            Consent(
                flags.offline,
                flags.allow_image_download,
                flags.allow_engine_fallback,
                confirm_through_starter if is_detached() else confirm,
            ),
            task_named,
            flags.replan,
            key_prompt(),
        )
        try:
            run.serve(home, options, emit, announce)
        except (EngineError, NotEnoughMemoryError) as error:
            if report := _write_bug_report(home, choices, flags):
                error.evidence += (f"Attach this to a bug report (it holds no keys): {report}",)
            raise


def _write_bug_report(home: Home, choices: Choices, flags: ServeFlags) -> Path | None:
    """After starts that failed. Each report replaces the one before."""
    from jetson_kit.doctor.examine import Ports, examine
    from jetson_kit.doctor.report import write_report
    from jetson_kit.webui.run import DEFAULT_PORT

    path = home.state / "report.json"
    # A report that cannot be written must not hide the failure.
    with suppress(KitError, OSError):
        if current_server(home).attempts:
            ports = Ports(flags.host, flags.port, DEFAULT_PORT)
            write_report(home, examine(home, choices, ports, ignore), path)
            return path
    return None


def serve_detached(home: Home, ctx: typer.Context) -> ServerRecord:
    """Start `serve` with this command's flags, and wait until it is ready."""

    def is_ready(pid: int) -> bool:
        record = current_server(home)
        return record.pid == pid and record.state in ("ready", "recovering")

    arguments = ["serve", *as_arguments(ctx, choice_flags, ServeFlags)]
    if code := Daemon(home, "server").detach(arguments, is_ready, partial(tell, end=""), confirm):
        raise typer.Exit(code)
    return current_server(home)


def _ask_for_key_now(home: Home, choices: Choices) -> None:
    """The background process has no terminal to ask at."""
    if ask := key_prompt():
        from jetson_kit.prepare.access import open_remote
        from jetson_kit.prepare.jobs import make_job

        checkpoint = make_job(home, choices).checkpoint
        if checkpoint.source and checkpoint.source.kind == "ngc" and not checkpoint.present:
            with reporting() as emit:
                open_remote(home, checkpoint.source, emit, ask)
