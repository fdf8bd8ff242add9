import inspect
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.choices import NoGuardrailsFlag
from jetson_kit.cli.generate_options import RequestFlags, option
from jetson_kit.cli.option_groups import typed_names, with_groups
from jetson_kit.cli.output import JsonFlag, say, say_json
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.values import IN_SECONDS
from jetson_kit.engines.generators.base import LONGEST_REQUEST_S
from jetson_kit.errors import EngineError, UsageError
from jetson_kit.host.files import whole_path
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices

if TYPE_CHECKING:
    from jetson_kit.generate.session import Generated

app = command_app()

_FOR_A_BATCH = {"parallelism_preset", "gpus", "image"}


@app.command(
    epilog="Example: jetson-cosmos generate 'The arm lifts the box.' -i arm.jpg -o arm.mp4"
)
@with_groups(wanted=RequestFlags)
def generate(
    ctx: typer.Context,
    wanted: RequestFlags,
    out: Annotated[
        Path | None,
        option(None, "FILE", "The output file, or the folder of a batch.", "--out", "-o"),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite existing output.")] = False,
    url: Annotated[
        str | None, option("Model", "URL", "The server to ask. Default: the one on this machine.")
    ] = None,
    engine: Annotated[
        str | None,
        option("Model", "NAME", "diffusers runs without a server. Default: the server's engine."),
    ] = None,
    model: Annotated[
        str | None,
        option(
            "Model",
            "MODEL",
            "The model to load. With a server whose model has an unknown name, "
            "the listed model that it was made from.",
        ),
    ] = None,
    profile: Annotated[
        str | None, option("Model", "NAME", "The hardware profile, for diffusers or a batch.")
    ] = None,
    no_guardrails: NoGuardrailsFlag = False,
    timeout: Annotated[
        float,
        IN_SECONDS,
        option("Model", "SECONDS", "The longest wait for the server.", min=1, max=86_400),
    ] = LONGEST_REQUEST_S,
    samples: Annotated[
        Path | None, option("Batch", "FILE", "Run a file of samples with Cosmos Framework.")
    ] = None,
    parallelism_preset: Annotated[
        str, option("Batch", "NAME", "What several GPUs are used for: latency or throughput.")
    ] = "latency",
    gpus: Annotated[
        int | None,
        option("Batch", "N", "The number of GPUs. Default: the fewest that hold the model.", min=1),
    ] = None,
    image: Annotated[
        str | None, option("Batch", "NAME:TAG", "Run the batch from this Docker image instead.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a clip, a picture or robot actions with Cosmos 3 (experimental)."""
    typed = typed_names(ctx)
    stray = (
        typed & {*inspect.signature(RequestFlags).parameters, "url"}
        if samples
        else typed & _FOR_A_BATCH
    )
    if stray or (samples and engine not in (None, "framework")):
        names = ", ".join(sorted(stray)).replace("_", "-") or engine
        raise UsageError(
            f"{names} cannot be used {'with' if samples else 'without'} --samples, "
            "which is for Cosmos Framework's batch command.",
            next_step="jetson-cosmos generate --help",
        )
    if samples:
        world_size = ("--world-size", str(gpus)) if gpus else ()
        own = ("--parallelism-preset", parallelism_preset, *world_size)
        choices = Choices(
            profile, model, "framework", image, engine_flags=own, no_guardrails=no_guardrails
        )
        _batch(samples, choices, out, force, as_json)
        return
    from jetson_kit.generate import output, session

    request = wanted.request(out)
    path = output.output_path(out, request, overwrite=force)
    choices = Choices(profile, model, engine and engine.lower(), no_guardrails=no_guardrails)
    with reporting() as emit:
        _show(session.generate(Home.current(), request, choices, url, timeout, path, emit), as_json)


def _show(generated: "Generated", as_json: bool) -> None:
    saved, request = generated.saved, generated.request
    if as_json:
        say_json(
            {
                "file": saved.file and str(saved.file),
                "actions_file": saved.actions_file and str(saved.actions_file),
                "model": generated.model,
                "engine": generated.engine,
                "mode": request.mode,
                "seed": request.seed,
                "seconds": round(generated.seconds, 1),
                "media": saved.media and asdict(saved.media),
            }
        )
        return
    if media := saved.media:
        clip = f", {media.frames} frames at {media.fps or 0:g} a second" if media.is_clip else ""
        sound = ", with sound" if media.has_audio else ""
        say(f"{saved.file}: {media.width}x{media.height}{clip}{sound}")
    if saved.actions_file and (action := request.action):
        say(f"{saved.actions_file}: {action.chunk} actions of {action.width} numbers")


def _batch(samples: Path, choices: Choices, out: Path | None, force: bool, as_json: bool) -> None:
    from jetson_kit.generate.batch import run_batch

    folder = whole_path(out or f"{samples.stem}-outputs")
    with reporting() as emit:
        results = run_batch(Home.current(), samples, choices, folder, emit, again=force)
    if as_json:
        listed = [{**asdict(each), "files": list(map(str, each.files))} for each in results]
        say_json({"folder": str(folder), "samples": listed})
    else:
        for each in results:
            say(f"{each.name}: {each.error or ', '.join(map(str, each.files))}")
    if failed := sum(bool(each.error) for each in results):
        raise EngineError(
            f"{failed} of {len(results)} samples failed.",
            next_step="jetson-cosmos logs; a rerun repeats only those",
        )
