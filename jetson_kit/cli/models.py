import textwrap
from typing import Annotated, Any

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.output import JsonFlag, say, say_json, say_rows
from jetson_kit.cli.settings import configured_choices
from jetson_kit.host.home import Home
from jetson_kit.prepare.models import best_path, list_models, list_paths, remove_model
from jetson_kit.units import MIB, format_size

app = command_app()

Entry = dict[str, Any]
AllFlag = Annotated[
    bool, typer.Option("--all", help="List every model on every engine, and why some cannot run.")
]

_WIDTH = 100
_MOST_ROWS = 17
_ON_DISK = {"absent": "no", "partial": "partly", "downloaded": "yes"}
_UNTESTED = """\
Generation and policies are experimental. No engine was tested on a Jetson or with a Cosmos
checkpoint; docs/engines.md says how far each was checked."""


@app.callback(invoke_without_command=True, epilog="Example: jetson-cosmos models --all")
def models(ctx: typer.Context, everything: AllFlag = False, as_json: JsonFlag = False) -> None:
    """List the models that fit this machine, or remove a downloaded one."""
    if ctx.invoked_subcommand is None:
        list_all(everything, as_json)
    else:
        ctx.default_map = {ctx.invoked_subcommand: {"as_json": as_json, "everything": everything}}


@app.command("list", epilog="Example: jetson-cosmos models list --json")
def list_all(everything: AllFlag = False, as_json: JsonFlag = False) -> None:
    """List the models, as `models` alone does. With --json, the list is always complete."""
    home, configured = Home.current(), configured_choices()
    entries, paths = list_models(home, configured), list_paths(home, configured)
    if as_json:
        say_json({"models": entries, "paths": paths})
    elif everything:
        _show_all(entries, paths)
    else:
        _show_what_fits(entries, paths)


@app.command(epilog="Example: jetson-cosmos models remove cosmos-reason2-8b")
def remove(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A name from jetson-cosmos models --all.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Delete a downloaded model. A model folder of your own is never deleted."""
    freed = remove_model(Home.current(), model)
    if as_json:
        say_json({"model": model, "freed_bytes": freed})
    elif freed:
        say(f"Removed {model}: {format_size(freed)} freed.")
    else:
        say(f"{model} is not downloaded, so nothing was removed.")


def _show_what_fits(entries: list[Entry], paths: list[Entry]) -> None:
    best = {entry["name"]: best_path(paths, entry["name"]) for entry in entries}
    fitting = [
        e for e in entries if (path := best[e["name"]]) and path["runs"] and not path["over_mib"]
    ]
    fitting.sort(key=lambda entry: (not entry["default"], entry["state"] == "absent"))
    shown = fitting[:_MOST_ROWS]
    if shown:
        say("These models are estimated to fit this machine. Choose one with --model NAME.\n")
        rows = [(*_cells(entry), (best[entry["name"]] or {})["engine"]) for entry in shown]
        _table(("MODEL", "SIZE", "ON DISK", "ENGINE"), rows, shown)
    else:
        say("No listed model can run on this machine as it is now.")
    say()
    # The reason is the same for all models on an unsupported board, which has no default.
    default = next((entry for entry in entries if entry["default"]), entries[0])
    if (
        default not in shown
        and (default["default"] or not shown)
        and (path := best[default["name"]])
    ):
        name = f"{default['name']}, the default: " if default["default"] else ""
        why = (
            path["why_not"]
            or f"{format_size(path['over_mib'] * MIB)} over the available memory, so it may fail."
        )
        for line in textwrap.wrap(name + why, _WIDTH, break_on_hyphens=False):
            say(line)
    if others := [entry for entry in entries if entry not in shown]:
        on_disk = sum(entry["state"] != "absent" for entry in others)
        of_them = f" ({on_disk} on disk)" if on_disk else ""
        say(f"For {len(others)} other models{of_them} and every engine: jetson-cosmos models --all")


def _show_all(entries: list[Entry], paths: list[Entry]) -> None:
    _table(("MODEL", "SIZE", "ON DISK"), [_cells(entry) for entry in entries], entries)
    say("\nWhat runs here:")
    for name in dict.fromkeys(path["model"] for path in paths if path["runs"]):
        engines = (_engine(path) for path in paths if path["model"] == name and path["runs"])
        _say_item(f"{name}: {', '.join(engines)}")
    if refusals := _refusals(paths):
        say("\nWhy the rest does not:")
    for refusal in refusals:
        _say_item(refusal)
    say(f"\n{_UNTESTED}")


def _engine(path: Entry) -> str:
    over = f"{format_size(path['over_mib'] * MIB)} over, so it may fail" if path["over_mib"] else ""
    task = "" if path["task"] == "reason" else f"--task {path['task']}"
    remarks = "; ".join(filter(None, [task, over]))
    return f"{path['engine']} ({remarks})" if remarks else str(path["engine"])


def _refusals(paths: list[Entry]) -> list[str]:
    """Each reason once. One that is about a model follows the names of all that it is true of."""
    models_of: dict[str, dict[str, None]] = {}
    for path in (each for each in paths if not each["runs"]):
        reason = path["why_not"].replace(path["model"], "this model")
        models = models_of.setdefault(reason, {})
        if reason != path["why_not"]:
            models[path["model"]] = None
    return [
        f"{', '.join(models)}: {reason[0].upper()}{reason[1:]}" if models else reason
        for reason, models in sorted(models_of.items(), key=lambda item: bool(item[1]))
    ]


def _say_item(text: str) -> None:
    say(
        textwrap.fill(
            text, _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
        )
    )


def _cells(entry: Entry) -> tuple[str, ...]:
    name = entry["name"] + (" (default)" if entry["default"] else "")
    return name, format_size(entry["size_bytes"]), _ON_DISK[entry["state"]]


def _table(header: tuple[str, ...], rows: list[tuple[str, ...]], entries: list[Entry]) -> None:
    """With each entry's summary as the last column, cut to the width that is left."""
    used = sum(max(map(len, column)) + 2 for column in zip(header, *rows, strict=True))
    room = max(_WIDTH - used, len("DESCRIPTION"))
    cut = (textwrap.shorten(_brief(entry["summary"]), room, placeholder="...") for entry in entries)
    say_rows(
        [(*header, "DESCRIPTION"), *((*row, text) for row, text in zip(rows, cut, strict=True))]
    )


def _brief(summary: str) -> str:
    model, converted, _ = summary.partition(", a third party's conversion")
    return f"Unofficial {model}" if converted else summary
