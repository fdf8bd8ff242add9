from dataclasses import asdict
from typing import Annotated, Any

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.output import JsonFlag, say_json, say_rows
from jetson_kit.cli.watch_status import show_problems, show_watches
from jetson_kit.deploy.board_problems import board_problems
from jetson_kit.host.facts import read_memory
from jetson_kit.host.home import Home
from jetson_kit.host.plan_summary import PlanSummary
from jetson_kit.host.server_record import KILLED, ServerRecord, current_server
from jetson_kit.pages.record import current_page
from jetson_kit.units import MIB, format_size
from jetson_kit.watch.history.running import running_watches

app = command_app()


@app.command(epilog="Example: jetson-cosmos status --check")
def status(
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Show only the watch with this name."),
    ] = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Exit with 1 unless the server, the cameras, the outputs and the disk are well, "
            "and the checks keep up.",
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show the server's state, plan, memory, restarts and last failure, and each watch."""
    home = Home.current()
    record = current_server(home)
    document = status_document(home, record, name)
    if as_json:
        say_json(document)
    else:
        _show(document, record)
        show_problems(document["problems"], check)
    if check and document["problems"]:
        raise typer.Exit(1)


def _show(document: dict[str, Any], record: ServerRecord) -> None:
    failure, memory = document["last_failure"], document["memory"]
    available, total = (format_size(memory[f"{key}_mib"] * MIB) for key in ("available", "total"))
    rows = {
        "State": ": ".join(filter(None, [document["state"], document["detail"]])),
        "URL": document["url"],
        "Model": document["model"],
        "Pid": document["pid"],
        "Plan": record.plan and _summary(record.plan),
        "Memory": f"{available} of {total} available",
        "Restarts": document["pid"] and str(document["restarts"]),
        "Last failure": failure and f"{failure['time']} {failure['summary']}",
        "Remedy": document["state"] == "failed" and failure and failure["remedy"],
        "Engine": document["engine_left_running"]
        and "still running, and holding its memory. To end it: jetson-cosmos stop",
        "Dashboard": document["dashboard"],
        "WebUI": document["webui"],
    }
    say_rows((label, value) for label, value in rows.items() if value)
    show_watches(document["watches"])


def status_document(home: Home, record: ServerRecord, watch: str | None = None) -> dict[str, Any]:
    memory, watches = read_memory(), running_watches(home, watch)
    webui, dashboard = current_page(home, "webui"), current_page(home, "dashboard")
    return {
        **{key: value for key, value in asdict(record.masked()).items() if key != "choices"},
        "engine_left_running": record.detail == KILLED and _engine_is_left_running(home),
        "memory": {
            "available_mib": round(memory.available / MIB),
            "total_mib": round(memory.total / MIB),
        },
        "webui": webui.url if webui else None,
        "dashboard": dashboard.url if dashboard else None,
        "watches": watches,
        "problems": [each.document() for each in board_problems(home, record, watches, watch)],
    }


def _engine_is_left_running(home: Home) -> bool:
    from jetson_kit.host import engine_container, engine_process

    return engine_process.is_left_over(home) or engine_container.is_left_over(home)


def _summary(plan: PlanSummary) -> str:
    if not plan.max_model_len:
        return f"{plan.profile} on {plan.engine}, for the task {plan.task}"
    share = plan.gpu_memory_utilization
    return (
        f"{plan.profile} on {plan.engine}, {plan.max_model_len} tokens, "
        f"{plan.max_image_pixels} pixels" + (f", utilization {share}" if share else "")
    )
