import statistics
from dataclasses import asdict
from typing import Annotated, Any, Literal

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.option_groups import typed_names, with_groups
from jetson_kit.cli.output import JsonFlag, say, say_json, say_rows
from jetson_kit.cli.progress import reporting
from jetson_kit.errors import UsageError
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices
from jetson_kit.prepare.plan_document import plan_document
from jetson_kit.units import parse_size

app = command_app()

_ENGINES, _REQUESTS = "With --engines", "Requests"


def _option(panel: str, text: str, metavar: str, **limits: Any) -> object:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, **limits)


@app.command(epilog="Example: jetson-cosmos tune --engines --minutes 45")
@with_groups(choices=choice_flags)
def tune(
    ctx: typer.Context,
    choices: Choices,
    engines: Annotated[
        bool,
        typer.Option("--engines", help="Compare other engines and conversions of the model."),
    ] = False,
    goal: Annotated[
        Literal["latency", "throughput"],
        typer.Option(metavar="GOAL", help="latency (one request at a time) or throughput (many)."),
    ] = "latency",
    minutes: Annotated[
        float,
        typer.Option(min=0, metavar="N", help="The time budget. --engines makes the default 60."),
    ] = 30,
    disk: Annotated[
        str, _option(_ENGINES, "The most that downloads may take. 0 downloads nothing.", "SIZE")
    ] = "30G",
    try_model: Annotated[
        list[str] | None, _option(_ENGINES, "Also try this model or folder. Repeatable.", "MODEL")
    ] = None,
    yes: Annotated[
        bool,
        typer.Option(
            "--yes", help="Download, and keep the winner, without asking.", rich_help_panel=_ENGINES
        ),
    ] = False,
    workload: Annotated[
        Literal["text", "image", "video"],
        _option(_REQUESTS, "What to send: text, image or video.", "NAME"),
    ] = "image",
    requests: Annotated[
        int | None,
        _option(_REQUESTS, "How many in each of three rounds. Default: 3.", "N", min=1, max=1000),
    ] = None,
    output_tokens: Annotated[
        int, _option(_REQUESTS, "The length of every answer.", "TOKENS", min=2)
    ] = 64,
    no_verify: Annotated[
        bool,
        typer.Option("--no-verify", help="Skip the self-test.", rich_help_panel=_REQUESTS),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the fastest engine settings, or the fastest engine, on this board.

    A running server pauses meanwhile, and starts again afterwards.
    """
    from jetson_kit.bench.tune import plans, session

    typed, disk_bytes = typed_names(ctx), parse_size(disk)
    if not engines and typed & {"disk", "try_model", "yes"}:
        raise UsageError("--disk, --try-model and --yes need --engines.", next_step="add --engines")
    if engines and no_verify:
        raise UsageError(
            "--engines needs the self-test, because a fast engine may answer wrongly.",
            next_step="leave out --no-verify",
        )
    if engines and (source := ctx.get_parameter_source("minutes")) and source.name == "DEFAULT":
        minutes = 60
    home = Home.current()
    options = session.TuneOptions(goal, minutes, workload, requests, output_tokens, not no_verify)
    job = session.job_to_tune(home, choices, typed)
    if engines:
        from jetson_kit.cli.tune_engines import tune_engines

        tune_engines(home, job, options, try_model or (), disk_bytes, agreed=yes, as_json=as_json)
        return
    with reporting() as emit:
        tuned = plans.tune(home, job, options, emit)
    if as_json:
        say_json(
            {
                "goal": goal,
                "saved": tuned.gain is not None,
                "gain": tuned.gain,
                "trials": [asdict(trial) for trial in tuned.trials],
                "plan": asdict(plan_document(home, tuned.plan)),
            }
        )
        return
    rows = [
        (t.change, f"{statistics.median(t.rounds_s):.2f}" if t.rounds_s else "", t.verdict)
        for t in tuned.trials
    ]
    say_rows([("PLAN", "SECONDS A REQUEST", "VERDICT"), *rows])
    if tuned.gain is None:
        say("No plan was faster by more than the noise, so the current one stays.")
    else:
        say(f"Saved: {tuned.gain:.0%} less time a request. serve uses it with the same choices.")
