"""The entry point."""

import atexit
import errno
import gc
import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from jetson_kit import __version__
from jetson_kit.cli.commands import COMMANDS, SECTIONS, load_command
from jetson_kit.cli.exit_codes import INTERRUPTED, exit_code
from jetson_kit.cli.help import HELP_ALL, PlainGroup, in_plain_words
from jetson_kit.cli.output import say, tell
from jetson_kit.errors import HostError, KitError
from jetson_kit.host.signals import interrupt_on_signals


class _Commands(PlainGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Enough for the list in --help.
        self.commands = {name: TyperCommand(name, help=text) for name, text in COMMANDS.items()}

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ours = args[: args.index("--")] if "--" in args else args
        if HELP_ALL in ours:
            ctx.meta[HELP_ALL] = True
            args = ["--help" if word == HELP_ALL else word for word in ours]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.BadParameter as error:
            error.message = in_plain_words(error.message)
            raise

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            from jetson_kit.cli.settings import defaults_for

            command = self.commands[args[0]] = load_command(args[0])
            # Help and shell completion must work while config.toml is broken.
            if not ({"-h", "--help"} & set(args) or ctx.resilient_parsing):
                ctx.default_map = {args[0]: defaults_for(command)}
        return super().resolve_command(ctx, args)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"jetson-cosmos {__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback(
    epilog="Start with: jetson-cosmos up\n\nFor one command's flags: jetson-cosmos serve --help"
)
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
    # Collecting every module's cycles at exit takes a tenth of a short command's time.
    atexit.register(gc.freeze)
    # httpx would load its own command line, with rich and pygments: 4 MiB in every process.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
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
