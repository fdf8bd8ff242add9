import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.option_groups import with_groups
from jetson_kit.cli.output import JsonFlag, say, say_json
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.prompts import key_prompt
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices
from jetson_kit.units import format_size

if TYPE_CHECKING:
    from jetson_kit.bundle.contents import Contents

app = command_app()


@app.callback(no_args_is_help=True, epilog="Example: jetson-cosmos bundle install site.tar")
def bundle() -> None:
    """Pack the engine image, the model, the WebUI and the kit into one file, for offline use."""


@app.command(epilog="Example: jetson-cosmos bundle create site.tar --profile super-nano --l4t 36.5")
@with_groups(choices=choice_flags)
def create(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The bundle to write, such as site.tar.")
    ],
    choices: Choices,
    l4t: Annotated[
        str | None,
        typer.Option(
            metavar="RELEASE",
            help="The L4T (Jetson Linux) release of the target board, such as 36.5.",
        ),
    ] = None,
    watch: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Also pack this file of cameras and rules. Its secrets stay out."
        ),
    ] = None,
    no_packages: Annotated[
        bool,
        typer.Option(
            "--no-packages",
            help="Pack only the model and the engine image, not the kit or the WebUI.",
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a bundle for this board, or for the one that --profile and --l4t name."""
    from jetson_kit.bundle.contents import first_steps
    from jetson_kit.bundle.create import create_bundle

    with reporting() as emit:
        contents = create_bundle(
            Home.current(),
            file,
            choices,
            l4t,
            emit,
            key_prompt(),
            with_packages=not no_packages,
            watch=watch,
        )
    size = file.stat().st_size
    if as_json:
        say_json({"file": str(file), "size_bytes": size, **_described(contents)})
        return
    say(f"Wrote {file}, {format_size(size)}: {contents.model.name} for {contents.site}.")
    say(f"  Next, on the board: jetson-cosmos bundle install {shlex.quote(file.name)}")
    if contents.extras:
        say(f"  If the kit is not installed there: {first_steps(Path(file.name))}")


@app.command(epilog="Example: jetson-cosmos bundle install /media/stick/site.tar")
def install(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file that bundle create wrote.")],
    as_json: JsonFlag = False,
) -> None:
    """Verify a bundle, install it, and make its model the default. It needs no network."""
    from jetson_kit.bundle.install import install_bundle
    from jetson_kit.deploy.watch_rules import RULES_FILE

    with reporting() as emit:
        contents = install_bundle(Home.current(), file, emit)
    if as_json:
        say_json(_described(contents))
        return
    say(f"{contents.model.name} is installed.")
    page = ", then jetson-cosmos webui --offline" if contents.extras else ""
    say(f"  Next: jetson-cosmos serve --offline --detach{page}")
    if (variables := contents.rule_variables) is not None:
        rules = shlex.quote(str(Home.current().config / RULES_FILE))
        say(f"  To run its rules from boot: jetson-cosmos service install --watch {rules}")
        if variables:
            say(f"  Before that: export {' '.join(f'{name}=...' for name in variables)}")


def _described(contents: "Contents") -> dict[str, Any]:
    return {
        "profile": contents.site.profile,
        "l4t": contents.site.l4t,
        "model": contents.model.name,
        "engine": contents.engine,
        "image": contents.image.tag if contents.image else None,
        "rules": contents.rule_variables is not None,
        "variables": list(contents.rule_variables or ()),
    }
