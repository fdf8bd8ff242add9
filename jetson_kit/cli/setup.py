from typing import Annotated

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.option_groups import with_groups
from jetson_kit.cli.output import JsonFlag, say, say_json, tell
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.prompts import key_prompt, offer_sudoers_rule
from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import KitError
from jetson_kit.events import Emit, WarningEvent
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices, Job, Plan
from jetson_kit.prepare.board_checks import setup_warnings
from jetson_kit.prepare.jobs import make_job
from jetson_kit.prepare.plans import warnings_of
from jetson_kit.prepare.setup import Needs, ensure_ready, packages_download

app = command_app()


@app.command(epilog="Example: NGC_API_KEY=nvapi-... jetson-cosmos setup")
@with_groups(choices=choice_flags)
def setup(
    choices: Choices,
    no_webui: Annotated[
        bool,
        typer.Option(
            "--no-webui", help="Do not install the WebUI now. It installs at its first use."
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check this machine, then download the model, its engine and the WebUI.

    After an interruption, run it again: downloads resume.
    """
    home = Home.current()
    plan = set_up(home, make_job(home, choices), with_webui=not no_webui)
    for caution in warnings_of(plan):
        tell(f"Warning: {caution}")
    job = plan.job
    if as_json:
        say_json(
            {
                "profile": job.target.profile_name,
                "model": job.checkpoint.name,
                "folder": str(job.checkpoint.folder),
                "engine": job.engine,
                "image": job.image.tag if job.image else None,
            }
        )
    else:
        same = " with the same flags" if choices != Choices() else ""
        say(f"{job.checkpoint.name} is ready for the {job.target.profile_name} profile.")
        say(
            f"  Next: jetson-cosmos {'serve' if engine_of(job).serves else 'generate PROMPT'}{same}"
        )


def set_up(home: Home, job: Job, *, with_webui: bool, offline: bool = False) -> Plan:
    with reporting() as emit:
        extra = _webui_needs(home, emit) if with_webui and job.chats else None
        plan = ensure_ready(home, job, emit, ask=key_prompt(), offline=offline, extra=extra)
    for warning in setup_warnings(plan.job.target):
        tell(f"Warning: {warning}")
    if plan.job.target.soc and not plan.job.target.assumed:
        offer_sudoers_rule()
    return plan


def _webui_needs(home: Home, emit: Emit) -> Needs:
    from jetson_kit.host.environments import find_environment
    from jetson_kit.webui import run as webui

    def prepare(cancel: object) -> None:
        try:
            webui.prepare(home, emit)
        except KitError as error:
            later = "The server works without the WebUI, and jetson-cosmos webui will try again."
            emit(WarningEvent(f"{error.message} {later}"))

    downloads = [] if find_environment(home, "webui") else [packages_download("The WebUI", "webui")]
    return Needs(steps={"the WebUI": prepare}, downloads=downloads)
