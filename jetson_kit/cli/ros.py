from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.pages import ServerUrl, flag
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.watch_view import showing
from jetson_kit.errors import UsageError

app = command_app()


@app.command(
    epilog='Example: jetson-cosmos ros --image /camera/image_raw --alert "Is there a person?"',
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def ros(
    ctx: typer.Context,
    image: Annotated[
        list[str] | None,
        flag("TOPIC", "A topic of Image or CompressedImage. May be repeated. Default: image_raw."),
    ] = None,
    alert: Annotated[
        list[str] | None,
        flag("QUESTION", "A yes-or-no question to publish verdicts on. May be repeated."),
    ] = None,
    prompt: Annotated[
        list[str] | None, flag("TEXT", "Publish captions with this prompt. May be repeated.")
    ] = None,
    config: Annotated[
        Path | None, flag("FILE", "A rules file of watch. Edits apply while it runs.")
    ] = None,
    url: ServerUrl = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one line of JSON for each check.")
    ] = False,
) -> None:
    """Run the rules of watch on image topics, as a ROS 2 node.

    Verdicts go out on /jetson_cosmos/verdicts. Put ROS's own arguments last, after --ros-args.
    """
    from jetson_kit.host.oom import CLIENT_SCORE, set_oom_score
    from jetson_kit.media.cameras.ros import require_ros

    if ctx.args[:1] not in ([], ["--ros-args"]):
        raise UsageError(
            f"ros does not take {ctx.args[0]}.",
            next_step="jetson-cosmos ros --help",
            alternatives=["put --ros-args before the arguments that are ROS's"],
        )
    require_ros()
    from jetson_kit.evaluation.retest import retesting
    from jetson_kit.host.home import Home
    from jetson_kit.ros.node import run_node
    from jetson_kit.ros.parameters import settings_from

    questions = {"alert": alert or [], "prompt": prompt or []}
    base = partial(settings_from, config, image or [], questions, url)
    set_oom_score(CLIENT_SCORE)
    with (
        reporting() as emit,
        showing(as_json) as (show, listeners),
        retesting(Home.current(), emit) as retester,
    ):
        run_node(base, config, ctx.args, show, [*listeners, retester], emit)
