from typing import Annotated, Any

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.output import JsonFlag, say, say_json, say_rows
from jetson_kit.flows.models import list_models, remove_model
from jetson_kit.host.home import Home
from jetson_kit.units import format_size

app = command_app()


@app.callback(invoke_without_command=True, epilog="Example: jetson-cosmos models")
def models(ctx: typer.Context, as_json: JsonFlag = False) -> None:
    """List the models that we know and those that are downloaded, or remove one."""
    if ctx.invoked_subcommand is None:
        list_all(as_json)


@app.command("list", epilog="Example: jetson-cosmos models list --json")
def list_all(as_json: JsonFlag = False) -> None:
    """List the models. It is what `models` alone does."""
    entries = list_models(Home.current())
    if as_json:
        say_json({"models": entries})
    else:
        say_rows([("MODEL", "SIZE", "HERE", "WHAT"), *map(_row, entries)])


@app.command(epilog="Example: jetson-cosmos models remove cosmos-reason2-8b")
def remove(
    model: Annotated[str, typer.Argument(help="A name from the list.")], as_json: JsonFlag = False
) -> None:
    """Delete a downloaded model. A folder of your own is never touched."""
    freed = remove_model(Home.current(), model)
    if as_json:
        say_json({"model": model, "freed_bytes": freed})
    else:
        say(f"Removed {model}: {format_size(freed)} freed." if freed else f"{model} was not here.")


def _row(entry: dict[str, Any]) -> tuple[str, ...]:
    return entry["name"], format_size(entry["size_bytes"]), entry["state"], entry["summary"]
