"""One question with its files: asking it, and its answer as JSON."""

import io
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from jetson_kit.client.api import Answer, Client, Media, Piece
from jetson_kit.client.inputs import load, still
from jetson_kit.errors import UsageError
from jetson_kit.host.files import write_atomically
from jetson_kit.media.drawing import draw_boxes, draw_points

Shape = Literal["boxes", "points", "trajectory"]

PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


@dataclass(frozen=True)
class Query:
    prompt: str
    media: tuple[Media, ...] = ()
    think: bool = False
    schema: dict[str, Any] | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    fps: float | None = None
    drawing: Path | None = None
    """Where the picture goes, with the `shape` drawn on it. None asks for text."""
    shape: Shape = "boxes"
    system: str | None = None
    start_s: float | None = None
    """With a drawing, the moment of a clip."""
    end_s: float | None = None
    per_window: bool = False


def run_query(client: Client, query: Query, show: Callable[[Piece], None] | None = None) -> Answer:
    """`show` gets the text as it arrives. Shapes are not text, and come only with the answer."""
    options: dict[str, Any] = {
        "think": query.think,
        "max_tokens": query.max_tokens,
        "temperature": query.temperature,
        "system": query.system,
    }
    if query.drawing:
        return _draw(client, query, query.drawing, options)
    options.update(schema=query.schema, fps=query.fps, per_window=query.per_window)
    options.update(start_s=query.start_s, end_s=query.end_s)
    if show is None:
        return client.ask(query.prompt, *query.media, **options)
    items = client.stream(query.prompt, *query.media, **options)
    while isinstance(item := next(items), Piece):
        show(item)
    return item


def answer_fields(answer: Answer, query: Query) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "answer": answer.answer,
        "reasoning": answer.reasoning,
        "finish_reason": answer.finish_reason,
        "usage": asdict(answer.usage) if answer.usage else None,
        "frames": answer.frames,
        "interval_s": answer.interval_s,
    }
    if query.schema is not None:
        fields["data"] = answer.data
    if query.drawing:
        fields[query.shape] = [asdict(each) for each in answer.boxes or answer.points]
    if answer.windows:
        fields["windows"] = [
            {"start_s": window.start_s, "end_s": window.end_s, **answer_fields(window.reply, query)}
            for window in answer.windows
        ]
    return fields


def _draw(client: Client, query: Query, target: Path, options: dict[str, Any]) -> Answer:
    if len(query.media) != 1:
        raise UsageError(
            f"--{query.shape} needs one picture, not {len(query.media)}.",
            next_step=f"give one, or add --each and name a folder after --{query.shape}",
        )
    ask = {"boxes": client.locate, "points": client.point, "trajectory": client.trajectory}
    source = still(query.media[0], query.start_s)
    answer = ask[query.shape](query.prompt, source, **options)
    picture = load(source).image
    if query.shape == "boxes":
        picture = draw_boxes(picture, [(b.label, (b.x1, b.y1, b.x2, b.y2)) for b in answer.boxes])
    else:
        points = [(point.label, (point.x, point.y)) for point in answer.points]
        picture = draw_points(picture, points, as_path=query.shape == "trajectory")
    picture.save(encoded := io.BytesIO(), PICTURE_FORMATS[target.suffix.lower()])
    write_atomically(target, encoded.getvalue())
    return answer
