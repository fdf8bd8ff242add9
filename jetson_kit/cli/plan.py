import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.option_groups import with_groups
from jetson_kit.cli.output import JsonFlag, say, say_json, say_rows, tell
from jetson_kit.cli.progress import reporting
from jetson_kit.engines.container import docker_run, flag_groups, shell_lines
from jetson_kit.errors import KitError
from jetson_kit.host.home import Home
from jetson_kit.host.overlay import write_overlay
from jetson_kit.host.plan_summary import Fit, PlanSummary
from jetson_kit.host.server_record import current_server
from jetson_kit.planning import budget
from jetson_kit.planning.limits import Limits
from jetson_kit.planning.plan import Choices, Job, Plan
from jetson_kit.planning.tokens import clip_shape, picture_words
from jetson_kit.prepare import jobs
from jetson_kit.prepare.launches import container_here, launch_of
from jetson_kit.prepare.memory_advice import command_that_fits
from jetson_kit.prepare.plan_document import (
    Program,
    itemised,
    over_with,
    plan_document,
    without_secrets,
)
from jetson_kit.prepare.plans import plan_job
from jetson_kit.prepare.refusals import refuse_unless_it_reasons
from jetson_kit.prepare.reservations import SUB_STREAM
from jetson_kit.units import KIB, MIB, format_size

if TYPE_CHECKING:
    from jetson_kit.watch.history.pace import Pace

app = command_app()

_ROWS = {
    "weights": "  Model weights",
    "runtime": "  Runtime",
    "vision": "  Vision encoder peak",
    "kv_cache": "  KV cache",
    "engine": "Engine on the GPU, the sum of these",
    "processes": "Engine processes at their peak",
    "gateway": "Gateway",
    "watch": "watch",
    "dashboard": "Dashboard",
    "system": "Kept for the system",
    "reserve": "Your --reserve",
    "planned": "Total",
    "available": "Available",
}
_PROGRAMS: dict[Program, str] = {
    "webui": "WebUI",
    "dashboard": "Dashboard",
    "ros": "ROS 2 node, one 720p topic",
}
_LONG_CLIP_S = 60


@app.command(epilog="Example: jetson-cosmos plan --profile super-nano --watch rules.toml")
@with_groups(choices=choice_flags)
def plan(
    choices: Choices,
    watch: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Count the cameras of this rules file too."),
    ] = None,
    command: Annotated[
        bool,
        typer.Option("--command", help="Print only the engine's command, usually a docker run."),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what serve would run, and whether it fits in memory. It needs no Docker or network."""
    home = Home.current()
    with reporting() as emit:
        job_for = partial(_job, home, watch)
        chosen = plan_job(home, job_for(choices), emit)
    document, launch = plan_document(home, chosen), launch_of(home, chosen)
    if chosen.job.checkpoint.sized and not command:
        document = _with_remedies(home, chosen, document, job_for)
    if watch and (warning := _unless_serve_agrees(home, chosen, choices, watch)):
        document = replace(document, warnings=[*document.warnings, warning])
    shown = without_secrets(launch)
    container = container_here(home, chosen, shown)
    if container and chosen.job.checkpoint.present:
        # So that the printed command runs as it stands.
        with suppress(OSError):
            write_overlay(home, launch.files)
    pace = _pace(home, watch) if watch and not command else None
    if as_json:
        say_json(asdict(document) | ({"checks": pace.document()} if pace else {}))
    elif command:
        say(shell_lines(docker_run(container) if container else flag_groups(shown.command)))
        tell("This starts the engine alone, without the gateway and the self-test.")
        if not chosen.job.checkpoint.present:
            tell("Its files do not exist yet. Run jetson-cosmos setup, then print it again.")
        if shown.flags != launch.flags:
            tell("Secrets are shown as ***. Put their values back before you run it.")
    else:
        say(_answer(chosen, document) + "\n")
        _describe(document, launch.limits)
        _show_memory(chosen, document)
        if pace:
            say(f"\n{pace.in_words()}")
        say("\nTo see the engine's command, add --command.")
    for warning in document.warnings:
        tell(f"Warning: {warning}")


def _job(home: Home, rules: Path | None, choices: Choices) -> Job:
    job = jobs.make_job(home, choices)
    if rules is None:
        return job
    from jetson_kit.watch.reservation import with_cameras
    from jetson_kit.watch.settings import read_settings

    refuse_unless_it_reasons(job, "--watch", "leave it out")
    return with_cameras(job, "watch", read_settings(rules, complete=False))


def _pace(home: Home, rules: Path) -> "Pace":
    from jetson_kit.watch.history.pace import pace_of
    from jetson_kit.watch.run import watcher_name
    from jetson_kit.watch.settings import read_settings

    settings = read_settings(rules, complete=False)
    return pace_of(home, watcher_name(settings), settings)


def _with_remedies(
    home: Home, plan: Plan, document: PlanSummary, job_for: Callable[[Choices], Job]
) -> PlanSummary:
    """Whatever does not fit gets the command that makes it fit."""

    def remedy(program: Program | None) -> str | None:
        def fits(other: Plan) -> bool:
            return not (budget.over_by(other) or (program and over_with(other, program)))

        if fits(plan):
            return None
        reserve = itemised(plan)["ros"] if program == "ros" else 0
        found = command_that_fits(plan, fits, jobs.catalog_of(home), job_for, reserve)
        restarts = found and found.startswith("jetson-cosmos") and current_server(home).pid
        return f"jetson-cosmos stop && {found}" if restarts else found

    programs = _PROGRAMS if document.memory.webui_mib else {}
    beside = {name: replace(getattr(document, name), remedy=remedy(name)) for name in programs}
    return replace(document, remedy=remedy(None), **beside)


def _unless_serve_agrees(home: Home, plan: Plan, choices: Choices, rules: Path) -> str | None:
    """`serve` knows of cameras only from an installed service."""
    size = budget.reserved_bytes(plan.job, plan.memory)
    unaware = plan_job(home, jobs.make_job(home, choices))
    missing = size - budget.reserved_bytes(unaware.job, unaware.memory)
    if budget.over_by(plan) or not budget.over_with(unaware, missing):
        return None
    return (
        "serve leaves this room for the cameras once they are a service: jetson-cosmos service "
        f"install --watch {shlex.quote(str(rules))}. Without one, pass serve --reserve "
        f"{-(-(size + choices.reserve) // MIB)}M."
    )


def _answer(plan: Plan, document: PlanSummary) -> str:
    job, target = plan.job, plan.job.target
    name, over = job.checkpoint.name, budget.over_by(plan)
    machine = f"{'a typical' if target.assumed else 'this'} {target.device.name or 'machine'}"
    if not job.checkpoint.sized:
        return f"{name} is not downloaded yet, so it is not known whether it fits {machine}."
    if target.reservation and plan.memory.shared:
        name += " with its cameras"
    if over:
        verdict = f"{name} is {format_size(over)} over the available memory of {machine}."
        return verdict + (f"\nTo make it fit: {document.remedy}" if document.remedy else "")
    verdict = f"{name} fits {machine}, with about {format_size(budget.spare(plan))} to spare."
    pages = {"the WebUI": document.webui, "the dashboard": document.dashboard}
    tight = " or ".join(page for page, fit in pages.items() if not fit.fits)
    return f"{verdict} That is too little for {tight}." if tight else verdict


def _describe(document: PlanSummary, limits: Limits) -> None:
    rows = {
        "Profile": document.profile,
        "Model": document.model,
        "Engine": document.engine,
        "Image": document.image,
        **(_sizes(document, limits) if document.task == "reason" else _abilities(document)),
        "GPUs": document.gpus if document.gpus > 1 else None,
    }
    say_rows((name, value) for name, value in rows.items() if value)
    say("\nWhy")
    for reason in document.reasons:
        say(f"  {reason}")


def _show_memory(plan: Plan, document: PlanSummary) -> None:
    say("\nMemory, estimated" + (", on each GPU" if document.gpus > 1 else ""))
    sizes = {key: (asdict(document) | asdict(document.memory))[f"{key}_mib"] for key in _ROWS}
    reserved = plan.job.target.reservation.name if plan.job.target.reservation else None
    # A program that nobody has asked for yet is no part of the total.
    shown = (key for key, mib in sizes.items() if mib and (key not in _PROGRAMS or key == reserved))
    say_rows(((_ROWS[key], f"{sizes[key] / KIB:6.2f} GiB") for key in shown), indent="  ")
    if not document.memory.webui_mib:
        return
    say("\nWith one of these beside it")
    labels = _PROGRAMS | {
        "dashboard": "Dashboard, in place of watch" if reserved else "Dashboard, one 720p camera"
    }
    offered: list[Program] = ["ros"] if reserved == "dashboard" else list(_PROGRAMS)
    rows = itemised(plan)
    say_rows(
        (
            (labels[key], format_size(rows[key]), _verdict(getattr(document, key)))
            for key in offered
        ),
        indent="  ",
    )


def _verdict(fit: Fit) -> str:
    if fit.fits:
        return "fits"
    over = f"{format_size(fit.over_mib * MIB)} over"
    return f"{over}; fits after: {fit.remedy}" if fit.remedy else f"does not fit: {over}"


def _sizes(document: PlanSummary, limits: Limits) -> dict[str, Any]:
    pictures = f"{limits.max_images} per request, scaled to at most "
    return {
        "Context length": f"{limits.max_model_len} tokens",
        "Requests": f"{limits.max_num_seqs} at a time",
        "Pictures": pictures + picture_words(limits.max_image_pixels),
        "Video": _clip_words(limits),
        "GPU memory utilization": document.gpu_memory_utilization,
    }


def _clip_words(limits: Limits) -> str:
    """What the model sees of a long clip from an ordinary camera."""
    try:
        shape = clip_shape(SUB_STREAM, _LONG_CLIP_S, limits)
    except KitError:
        return "off"
    return f"{shape.frames} frames of {shape.size[0]}x{shape.size[1]} from a minute of 720p"


def _abilities(document: PlanSummary) -> dict[str, Any]:
    return {
        "Task": f"{document.task} (experimental)",
        "Modes": ", ".join(document.modes),
        "Guardrails": "on" if document.guardrails else "off",
    }
