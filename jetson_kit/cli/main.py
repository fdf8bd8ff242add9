"""The entry point. Only the command that was asked for is imported."""

import errno
import io
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from jetson_kit import __version__
from jetson_kit.cli.exit_codes import INTERRUPTED, exit_code
from jetson_kit.cli.output import say, tell
from jetson_kit.errors import HostError, KitError
from jetson_kit.host.signals import interrupt_on_signals

# Each name is a module beside this one, with a `typer.Typer` called `app`.
COMMANDS = {
    "up": "Set up, serve and open the WebUI in one go.",
    "setup": "Check this machine, and fetch the model and its image.",
    "serve": "Run the model behind an OpenAI-compatible API.",
    "webui": "Caption a webcam in the browser.",
    "ask": "Ask about pictures or a video.",
    "watch": "Follow cameras, with captions or alerts.",
    "generate": "Make a clip, a picture or actions with Cosmos 3.",
    "status": "Show the server's state.",
    "logs": "Show the engine's output.",
    "stop": "Stop the server and the WebUI.",
    "service": "Run the server from boot.",
    "export": "Print the plan for compose, systemd or Kubernetes.",
    "detect": "Identify this board.",
    "plan": "Show what serve would run, and why.",
    "models": "List and remove models.",
    "doctor": "Check this machine, and fix it.",
    "bundle": "Carry everything to a site with no network.",
    "diagnose": "Explain a failure from its log.",
    "gateway": "Run the gateway alone, in front of any engine.",
    "bench": "Measure a server.",
    "tune": "Let this board choose a faster plan.",
}


def load_command(name: str) -> Any:
    app: typer.Typer = import_module(f"jetson_kit.cli.{name}").app
    command = typer.main.get_command(app)
    command.name = name
    return command


class _Commands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Enough for the list in --help.
        self.commands = {name: TyperCommand(name, help=text) for name, text in COMMANDS.items()}

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            from jetson_kit.cli.settings import defaults_for

            command = self.commands[args[0]] = load_command(args[0])
            if not {"-h", "--help"} & set(args):
                ctx.default_map = {args[0]: defaults_for(command, COMMANDS)}
        return super().resolve_command(ctx, args)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"jetson-cosmos {__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback(epilog="Example: jetson-cosmos up")
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Run NVIDIA's Cosmos vision models on a Jetson."""


def _explain(error: OSError) -> HostError:
    fixes = {
        errno.ENOSPC: "free some space, or set JETSON_COSMOS_HOME to a folder on a larger disk",
        errno.EACCES: "correct its owner, or set JETSON_COSMOS_HOME to a folder of your own",
    }
    where = f": {error.filename}" if error.filename else ""
    return HostError(
        f"{error.strerror or error}{where}",
        next_step=fixes.get(error.errno or 0, "correct that, then run the command again"),
    )


def main() -> None:
    interrupt_on_signals()
    # A model's text must not end a command whose terminal is not UTF-8.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="jetson-cosmos")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except (KitError, OSError) as error:
        failure = error if isinstance(error, KitError) else _explain(error)
        tell(str(failure))
        sys.exit(exit_code(failure))
