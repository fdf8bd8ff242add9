import os
import stat
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.output import JsonFlag, say_json, tell
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.values import IN_SECONDS
from jetson_kit.errors import UsageError
from jetson_kit.events import Emit, Event, Progress, WarningEvent
from jetson_kit.units import parse_seconds

if TYPE_CHECKING:
    from jetson_kit.ask.query import Query, Shape
    from jetson_kit.client.api import Client

app = command_app()

_EXAMPLES = """\b
Examples:
  jetson-cosmos ask "Is the aisle clear?" aisle.jpg
  jetson-cosmos ask "What went wrong?" clip.mp4 --think --start 1:30 --end 2:00
  jetson-cosmos ask "every pallet" /dev/video0 --boxes pallets.png
  jetson-cosmos ask "Put the cup in the box" arm.jpg --trajectory path.png --think
  jetson-cosmos ask "Any damage?" photos/ --schema damage.json --output results.jsonl
  jetson-cosmos ask samples.yaml --output results.jsonl"""


def _option(metavar: str, text: str, panel: str | None = None, **bounds: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, **bounds)


def _drawn(text: str) -> Any:
    return _option("OUT.png", f"{text} In a batch, name a folder.", "Drawing")


@app.command(epilog=_EXAMPLES)
def ask(
    prompt: Annotated[
        str, typer.Argument(metavar="PROMPT", help="The question, or a sample file by itself.")
    ],
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE",
            help="Pictures, a clip, a camera, or - for standard input. "
            "A folder, or a JSON, JSONL or YAML sample file, starts a batch.",
        ),
    ] = None,
    think: Annotated[
        bool,
        typer.Option("--think", help="Let the model reason first. That shows on standard error."),
    ] = False,
    schema: Annotated[
        Path | None, _option("FILE", "Answer in JSON that is valid under this JSON Schema.")
    ] = None,
    boxes: Annotated[
        Path | None, _drawn("Find what PROMPT names, and draw its bounding boxes in this file.")
    ] = None,
    points: Annotated[
        Path | None, _drawn("Find what PROMPT names, and draw a point on each match in this file.")
    ] = None,
    trajectory: Annotated[
        Path | None, _drawn("Draw in this file the path of a gripper for the task in PROMPT.")
    ] = None,
    each: Annotated[
        bool,
        typer.Option("--each", help="Ask about each FILE by itself.", rich_help_panel="Batches"),
    ] = False,
    output: Annotated[
        Path | None,
        _option("FILE", "Write the answers to this JSON Lines file, and resume it.", "Batches"),
    ] = None,
    max_tokens: Annotated[
        int | None, _option("N", "Cut the reply off after this many tokens.", "Model", min=1)
    ] = None,
    temperature: Annotated[
        float | None,
        _option("T", "From 0, which gives the likeliest answer, to 2.", "Model", min=0, max=2),
    ] = None,
    system: Annotated[str | None, _option("TEXT", "The system prompt.", "Model")] = None,
    start: Annotated[
        str | None,
        _option(
            "TIME",
            "Look at a clip from this time, such as 90 or 1:30. With a drawing, at this moment.",
        ),
    ] = None,
    end: Annotated[str | None, _option("TIME", "Look at a clip until this time.")] = None,
    fps: Annotated[
        float | None,
        _option(
            "N",
            "Take this many frames a second from a clip. Default: 4, or down to 1 if it is long.",
            "Clips",
            min=0.001,
            max=30,
        ),
    ] = None,
    per_window: Annotated[
        bool,
        typer.Option(
            "--per-window",
            help="Give an answer for each window of a long clip, instead of merging them.",
            rich_help_panel="Clips",
        ),
    ] = False,
    url: Annotated[
        str | None, _option("URL", "Ask this server instead of this machine's.", "Network")
    ] = None,
    model: Annotated[
        str | None, _option("NAME", "The model to ask, if the server has several.", "Model")
    ] = None,
    wait: Annotated[
        int,
        IN_SECONDS,
        _option(
            "SECONDS", "Wait this long for a server that is starting or full.", "Network", min=0
        ),
    ] = 1800,
    timeout: Annotated[
        int,
        IN_SECONDS,
        _option(
            "SECONDS",
            "Give up if the server is silent for this long.",
            "Network",
            min=1,
            max=86_400,
        ),
    ] = 300,
    as_json: JsonFlag = False,
) -> None:
    """Ask about pictures, a clip, a camera's frame, or a batch of files."""
    from jetson_kit.ask.kinds import names_a_batch
    from jetson_kit.ask.query import Query
    from jetson_kit.client.api import Client

    prompt, sources = _prompt_and_sources(prompt, files or [])
    is_batch = each or output is not None or names_a_batch(sources)
    places: dict[Shape, Path | None] = {"boxes": boxes, "points": points, "trajectory": trajectory}
    shapes = [shape for shape, path in places.items() if path]
    shape: Shape = shapes[0] if shapes else "boxes"
    drawing, formats = places[shape], [*shapes, *(["schema"] if schema else [])]
    if len(formats) > 1:
        raise UsageError(
            f"--{formats[0]} has a format of its own.", next_step=f"leave out --{formats[1]}"
        )
    if is_batch and not sources:
        raise UsageError("A batch needs files.", next_step="name a folder or a sample file")
    start_s, end_s = _seconds("--start", start), _seconds("--end", end)
    if drawing and end_s is not None:
        raise UsageError(f"--{shape} draws on one moment.", next_step="give --start without --end")
    if end_s is not None and end_s <= (start_s or 0):
        raise UsageError("--end must come after --start.", next_step="give a later --end")
    if drawing:
        _check_drawing_place(f"--{shape}", drawing, sources, is_batch)
    with reporting() as report:
        # Progress would break into text that is streaming, or a bar draw over a batch's lines.
        is_showing = not (output or as_json) and (sys.stdout.isatty() or not is_batch)
        emit = _without_progress(report) if is_showing else report
        expected = _read_schema(schema, emit)
        query = Query(prompt, (), think, expected, max_tokens, temperature, fps, drawing, shape)
        query = replace(query, system=system, start_s=start_s, end_s=end_s, per_window=per_window)
        with Client(url, model=model, timeout=timeout, wait=wait, emit=emit) as client:
            if is_batch:
                _ask_many(client, query, sources, output, as_json, emit)
            else:
                _ask_one(client, query, sources, as_json, emit)


def _seconds(flag: str, typed: str | None) -> float | None:
    try:
        return None if typed is None else parse_seconds(typed)
    except ValueError:
        raise UsageError(
            f"{flag} {typed} is not a time in a clip.", next_step="write 90, 1:30 or 1m30s"
        ) from None


def _prompt_and_sources(prompt: str, files: list[str]) -> tuple[str, list[str]]:
    from jetson_kit.ask.kinds import is_media_file, is_sample_file
    from jetson_kit.media.cameras import is_camera

    names_samples = is_sample_file(prompt) and (os.path.isfile(prompt) or " " not in prompt)
    if names_samples and all(map(is_sample_file, files)):
        return "", [prompt, *files]
    # A camera's address is not repeated, or sent to the model: it may hold a password.
    names_camera = is_camera(prompt) and len(prompt.split()) == 1
    if names_camera or is_media_file(prompt) or (prompt.endswith("/") and os.path.isdir(prompt)):
        raise UsageError(
            f"{'A camera' if names_camera else prompt} was given where the question belongs.",
            next_step='put the question first: jetson-cosmos ask "What do you see?" FILE',
        )
    if not prompt.strip() and not (files and all(map(is_sample_file, files))):
        raise UsageError(
            "The prompt is empty.", next_step='write a question, such as "What do you see?"'
        )
    return prompt, files


def _check_drawing_place(flag: str, place: Path, sources: list[str], is_batch: bool) -> None:
    from jetson_kit.ask.query import PICTURE_FORMATS

    names_picture = place.suffix.lower() in PICTURE_FORMATS and not place.is_dir()
    if is_batch and (names_picture or place.is_file()):
        raise UsageError("A batch draws many pictures.", next_step=f"name a folder after {flag}")
    if not is_batch and not names_picture:
        raise UsageError(f"{place} is not a picture's name.", next_step="end it in .png or .jpg")
    if os.path.realpath(place) in map(os.path.realpath, sources):
        raise UsageError(f"{place} is also an input.", next_step=f"give {flag} another name")


def _read_schema(path: Path | None, emit: Emit) -> dict[str, Any] | None:
    if path is None:
        return None
    from jetson_kit.ask.schema_file import read_schema

    return read_schema(path, emit)


def _ask_one(
    client: "Client", query: "Query", sources: list[str], as_json: bool, emit: Emit
) -> None:
    from jetson_kit.ask.inputs import opened
    from jetson_kit.ask.query import answer_fields, run_query
    from jetson_kit.cli.ask_view import Transcript, show_shapes

    if not sources and sys.stdin and _is_piped():
        emit(WarningEvent("No FILE was given. To read a picture from standard input, add a -"))
    transcript = Transcript(only_json=query.schema is not None, per_window=query.per_window)
    with opened(sources, client, emit) as media:
        try:
            answer = run_query(
                client, replace(query, media=media), None if as_json else transcript.show
            )
        finally:
            transcript.end_line()
    if as_json:
        say_json(answer_fields(answer, query))
    elif query.drawing:
        show_shapes(answer, query.drawing)
    elif answer.interval_s:
        tell(f"The model saw {answer.frames} frames, at most {answer.interval_s:.3g} s apart.")
    if answer.cut_off:
        reached = f" after {answer.usage.completion_tokens} tokens" if answer.usage else ""
        where = "" if answer.answer else ", before it came to an answer"
        what = "A reply about the clip" if len(answer.windows) > 1 else "The reply"
        emit(WarningEvent(f"{what} was cut off{'' if answer.windows else reached}{where}."))
        tell("  Next: raise --max-tokens, or serve with a larger --max-model-len")
    elif not answer.answer:
        emit(WarningEvent("The model's answer was empty."))


def _ask_many(
    client: "Client",
    query: "Query",
    sources: list[str],
    output: Path | None,
    as_json: bool,
    emit: Emit,
) -> None:
    from jetson_kit.ask.batch import run_batch
    from jetson_kit.ask.samples import collect

    lines: list[dict[str, Any]] = []
    write = lines.append if as_json else lambda line: say_json(line, one_line=True)
    items, left_out = collect(sources, query, emit)
    try:
        counts = run_batch(client, items, output, write, emit)
    except BaseException:
        if lines:
            say_json({"results": lines})
        raise
    if as_json:
        summary = {"answered": counts.answered, "skipped": counts.skipped, "failed": counts.failed}
        summary["left_out"] = left_out
        say_json(summary if output else {**summary, "results": lines})
    counts.raise_if_failed()


def _is_piped() -> bool:
    mode = os.fstat(sys.stdin.fileno()).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


def _without_progress(emit: Emit) -> Emit:
    def filtered(event: Event) -> None:
        if not isinstance(event, Progress):
            emit(event)

    return filtered
