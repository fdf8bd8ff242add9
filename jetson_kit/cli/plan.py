from contextlib import suppress
from dataclasses import asdict
from typing import Annotated, Any

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.option_groups import with_groups
from jetson_kit.cli.output import JsonFlag, say, say_json, say_rows, tell
from jetson_kit.cli.progress import reporting
from jetson_kit.engines.container import docker_run, flag_groups, shell_lines
from jetson_kit.host.home import Home
from jetson_kit.host.overlay import write_overlay
from jetson_kit.host.plan_summary import PlanSummary
from jetson_kit.planning import budget
from jetson_kit.planning.plan import Choices, Plan
from jetson_kit.prepare import jobs
from jetson_kit.prepare.launches import container_here, launch_of
from jetson_kit.prepare.plan_document import plan_document, without_secrets
from jetson_kit.prepare.plans import plan_job
from jetson_kit.units import KIB, MIB, format_size

app = command_app()

_ROWS = {
    "weights": "  Model weights",
    "runtime": "  Runtime",
    "vision": "  Vision encoder peak",
    "kv_cache": "  KV cache",
    "engine": "Engine GPU budget, the sum of these",
    "processes": "Engine processes at their peak",
    "gateway": "Gateway",
    "watch": "watch",
    "dashboard": "Dashboard",
    "system": "Kept for the system",
    "reserve": "Your --reserve",
    "planned": "Total",
    "available": "Available",
}
_OPTIONAL_ROWS = {
    "dashboard": "Dashboard, one 720p camera",
    "ros": "ROS 2 node, one 720p topic",
    "webui": "WebUI",
}


@app.command(epilog="Example: jetson-cosmos plan --profile super-nano --max-image-pixels 921600")
@with_groups(choices=choice_flags)
def plan(
    choices: Choices,
    command: Annotated[
        bool,
        typer.Option("--command", help="Print only the engine's command, usually a docker run."),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what serve would run, and whether it fits in memory. It needs no Docker or network."""
    home = Home.current()
    with reporting() as emit:
        chosen = plan_job(home, jobs.make_job(home, choices), emit)
    document, launch = plan_document(home, chosen), launch_of(home, chosen)
    shown = without_secrets(launch)
    container = container_here(home, chosen, shown)
    if container and chosen.job.checkpoint.present:
        # So that the printed command runs as it stands.
        with suppress(OSError):
            write_overlay(home, launch.files)
    if as_json:
        say_json(asdict(document))
    elif command:
        say(shell_lines(docker_run(container) if container else flag_groups(shown.command)))
        tell("This starts the engine alone, without the gateway and the self-test.")
        if not chosen.job.checkpoint.present:
            tell("Its files do not exist yet. Run jetson-cosmos setup, then print it again.")
        if shown.flags != launch.flags:
            tell("Secrets are shown as ***. Put their values back before you run it.")
    else:
        say(_answer(chosen) + "\n")
        _describe(document)
        _show_memory(chosen, document)
        say("\nTo see the engine's command, add --command.")
    for warning in document.warnings:
        tell(f"Warning: {warning}")


def _answer(plan: Plan) -> str:
    job, target = plan.job, plan.job.target
    name, over = job.checkpoint.name, budget.over_by(plan)
    machine = f"{'a typical' if target.assumed else 'this'} {target.device.name or 'machine'}"
    if not job.checkpoint.sized:
        return f"{name} is not downloaded yet, so it is not known whether it fits {machine}."
    if over:
        return f"{name} is {format_size(over)} over the available memory of {machine}."
    return f"{name} fits {machine}, with about {format_size(budget.spare(plan))} to spare."


def _describe(document: PlanSummary) -> None:
    rows = {
        "Profile": document.profile,
        "Model": document.model,
        "Engine": document.engine,
        "Image": document.image,
        **(_sizes(document) if document.task == "reason" else _abilities(document)),
        "GPUs": document.gpus if document.gpus > 1 else None,
    }
    say_rows((name, value) for name, value in rows.items() if value)
    say("\nWhy")
    for reason in document.reasons:
        say(f"  {reason}")


def _show_memory(plan: Plan, document: PlanSummary) -> None:
    say("\nMemory, estimated" + (", on each GPU" if document.gpus > 1 else ""))
    sizes = {key: (asdict(document) | asdict(document.memory))[f"{key}_mib"] for key in _ROWS}
    companion = plan.job.target.companion
    has_dashboard = companion and companion.command == "dashboard"
    # A program that nobody has asked for yet is no part of the total.
    shown = (key for key, mib in sizes.items() if mib and (key != "dashboard" or has_dashboard))
    say_rows(((_ROWS[key], f"{sizes[key] / KIB:6.2f} GiB") for key in shown), indent="  ")
    if sizes["dashboard"]:
        say("\nWith one of these beside it")
        offered = ["ros"] if has_dashboard else _OPTIONAL_ROWS
        say_rows(((_OPTIONAL_ROWS[key], *_beside(document, key)) for key in offered), indent="  ")


def _beside(document: PlanSummary, key: str) -> tuple[str, str]:
    over = getattr(document, key).over_mib
    verdict = f"does not fit: {format_size(over * MIB)} over" if over else "fits"
    return format_size(getattr(document.memory, f"{key}_mib") * MIB), verdict


def _sizes(document: PlanSummary) -> dict[str, Any]:
    video, requests = document.max_video_pixels, document.max_num_seqs
    return {
        "Context length": f"{document.max_model_len} tokens",
        "Requests": f"{requests} at a time",
        "Pictures": f"{document.max_images} per request, "
        f"scaled to at most {document.max_image_pixels} pixels",
        "Video": f"at most {video} pixels per clip, all frames together" if video else "off",
        "GPU memory utilization": document.gpu_memory_utilization,
    }


def _abilities(document: PlanSummary) -> dict[str, Any]:
    return {
        "Task": f"{document.task} (experimental)",
        "Modes": ", ".join(document.modes),
        "Guardrails": "on" if document.guardrails else "off",
    }
