"""The page and its routes. They are for the page alone, and may change in any release."""

import asyncio
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from jetson_kit.client.api import Client
from jetson_kit.dashboard import requests as sent
from jetson_kit.dashboard.asking import Line, answer_lines
from jetson_kit.dashboard.candidates import Candidate
from jetson_kit.dashboard.guard import chunks_of, read_body
from jetson_kit.dashboard.kept import small_jpeg
from jetson_kit.dashboard.parts import Dashboard
from jetson_kit.dashboard.pictures import MOST_PUSHED_BYTES
from jetson_kit.dashboard.refusals import checked_table, error_document
from jetson_kit.dashboard.streaming import json_lines
from jetson_kit.dashboard.uploads import MOST_UPLOAD_BYTES
from jetson_kit.errors import BusyError, KitError
from jetson_kit.media.cameras.devices import local_cameras
from jetson_kit.units import KIB
from jetson_kit.watch.on_demand import connect, current_frame
from jetson_kit.watch.settings import Rule

PAGE = Path(__file__).with_name("page")

Shape = TypeVar("Shape", bound=BaseModel)
Result = TypeVar("Result")

_CACHED = {"Cache-Control": "private, max-age=86400"}


class _Lane:
    """One thread, so that its work neither adds up in memory nor holds up another lane's."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, partial(work, *arguments))

    def get(self, path: str, shape: type[Shape], work: Callable[[Shape], Any]) -> Route:
        return self._route("GET", path, shape, work)

    def post(self, path: str, shape: type[Shape], work: Callable[[Shape], Any]) -> Route:
        return self._route("POST", path, shape, work)

    def _route(
        self, method: str, path: str, shape: type[Shape], work: Callable[[Shape], Any]
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            result = await self.run(work, await _read(request, shape))
            return result if isinstance(result, Response) else JSONResponse(result or {})

        return Route(f"/api/{path}", endpoint, methods=[method])


def build_app(dashboard: Dashboard) -> Starlette:
    state, store, pixels, network = _Lane(), _Lane(), _Lane(), _Lane()
    routes = [
        *_live_routes(dashboard, state, pixels),
        *_alert_routes(dashboard, store, pixels),
        *_editing_routes(dashboard, store, network),
        *_search_routes(dashboard, state, pixels),
        *_teaching_routes(dashboard, store, pixels),
        *_asking_routes(dashboard, pixels),
        Mount("/", StaticFiles(directory=PAGE, html=True)),
    ]
    handlers = dict.fromkeys((KitError, OSError, HTTPException), _refuse)
    return Starlette(routes=routes, exception_handlers=dict(handlers))


def _live_routes(dashboard: Dashboard, state: _Lane, pixels: _Lane) -> list[Route]:
    pictures = dashboard.pictures

    def picture(asked: sent.LivePicture) -> Response:
        if found := pictures.newer_than(asked.camera, asked.after, asked.edge):
            headers = {"X-Taken": found[0], "Cache-Control": "no-store"}
            return Response(found[1], headers=headers, media_type="image/jpeg")
        return Response(status_code=204)

    async def push(request: Request) -> Response:
        asked, jpeg = _query(request, sent.Sender), await read_body(request, MOST_PUSHED_BYTES)
        await pixels.run(pictures.push, asked.camera, asked.sender, jpeg)
        return JSONResponse({})

    return [
        state.get("state", sent.Nothing, lambda _: dashboard.live.document()),
        state.get("scores", sent.OfCamera, lambda q: dashboard.scores.of_camera(q.camera)),
        pixels.get("picture", sent.LivePicture, picture),
        pixels.post("release", sent.Sender, lambda q: pictures.release(q.camera, q.sender)),
        Route("/api/push", push, methods=["POST"]),
    ]


def _alert_routes(dashboard: Dashboard, store: _Lane, pixels: _Lane) -> list[Route]:
    alerts = dashboard.alerts

    def file(asked: sent.AlertFile) -> Response:
        edge = asked.edge if asked.kind == "picture" else None
        return _download(*alerts.file_of(asked.id, asked.kind), edge)

    return [
        store.get("known", sent.Nothing, lambda _: alerts.known()),
        store.post("alerts", sent.Account, lambda q: alerts.account(**dict(q))),
        store.post("review", sent.Review, lambda q: alerts.review(q.id, q.label)),
        pixels.get("file", sent.AlertFile, file),
    ]


def _editing_routes(dashboard: Dashboard, store: _Lane, network: _Lane) -> list[Route]:
    editing = dashboard.editing

    def try_camera(draft: sent.Draft) -> dict[str, Any]:
        return editing.try_camera(draft.revision, str(draft.changes.get("source") or ""))

    return [
        store.post("rule", sent.Draft, lambda q: editing.save_rule(**dict(q))),
        store.post("camera", sent.Draft, lambda q: editing.save_camera(q.revision, q.changes)),
        store.post("journal", sent.Draft, lambda q: editing.save_journal(q.changes)),
        store.post("remove", sent.Removal, lambda q: editing.remove(q.kind, q.revision)),
        store.post("undo", sent.ById, lambda q: editing.undo(q.id)),
        store.post("switch", sent.Switch, lambda q: dashboard.engine.switch_rule(q.rule, q.on)),
        store.get("devices", sent.Nothing, lambda _: {"cameras": [*map(asdict, local_cameras())]}),
        network.post("try-camera", sent.Draft, try_camera),
    ]


def _search_routes(dashboard: Dashboard, state: _Lane, pixels: _Lane) -> list[Route]:
    searching = dashboard.searching

    def search(asked: sent.Search) -> dict[str, Any]:
        cameras = {"cameras": [asked.camera]} if asked.camera else {}
        table = {"name": "search", "alert": asked.question, **cameras}
        rule = checked_table(
            Rule, table, alert="" if asked.question.strip() else "Write a question."
        )
        return searching.start(rule, asked.since, asked.until, is_rule=False).document()

    def try_rule(asked: sent.Trial) -> dict[str, Any]:
        rule = dashboard.editing.drafted_rule(asked.revision, asked.changes)
        return searching.start(rule, asked.since, asked.until, is_rule=True).document()

    return [
        state.post("search", sent.Search, search),
        state.post("try-rule", sent.Trial, try_rule),
        state.get("search", sent.ById, lambda q: {"job": searching.last(q.id)}),
        state.post("stop", sent.ById, lambda q: dashboard.jobs.stop(q.id)),
        pixels.get(
            "found", sent.KeptPicture, lambda q: _download(*searching.picture(q.id), q.edge)
        ),
    ]


def _teaching_routes(dashboard: Dashboard, store: _Lane, pixels: _Lane) -> list[Route]:
    teaching = dashboard.teaching

    def kept(asked: sent.KeptPicture) -> Response:
        jpeg = dashboard.kept.jpeg(asked.id)
        shown = small_jpeg(jpeg, asked.edge) if asked.edge else jpeg
        return Response(shown, headers=_CACHED, media_type="image/jpeg")

    def label(asked: sent.SortedPicture) -> dict[str, int]:
        picture = Candidate(asked.id, asked.camera, asked.time, None)
        return teaching.label(asked.rule, picture, asked.should_alert)

    def label_live(asked: sent.LiveLabel) -> None:
        teaching.label_live(asked.rule, asked.camera, asked.should_alert)

    def sorting(asked: sent.Sorting) -> dict[str, Any]:
        return teaching.sorting(asked.rule, asked.skip, labelled=asked.labelled)

    return [
        store.post("sorting", sent.Sorting, sorting),
        store.post("label", sent.SortedPicture, label),
        store.post("adopt", sent.OfRule, lambda q: teaching.adopt(q.rule)),
        store.post("learn", sent.OfRule, lambda q: teaching.learn(q.rule)),
        store.get("lesson", sent.OfRule, lambda q: {"job": teaching.lesson(q.rule)}),
        store.post("accept", sent.ById, lambda q: dashboard.editing.accept(teaching.offer(q.id))),
        pixels.post("label-live", sent.LiveLabel, label_live),
        pixels.get("kept", sent.KeptPicture, kept),
    ]


def _asking_routes(dashboard: Dashboard, pixels: _Lane) -> list[Route]:
    engine, uploads = dashboard.engine, dashboard.uploads
    # One question at a time, in the order of asking. The memory plan has room for no more.
    turn = asyncio.Lock()

    async def upload(request: Request) -> Response:
        fps, path = _query(request, sent.Upload).fps, uploads.new_path()
        try:
            with path.open("wb") as file:
                async for chunk in chunks_of(request, MOST_UPLOAD_BYTES):
                    file.write(chunk)
            return JSONResponse({"upload": await pixels.run(uploads.keep, path, fps)})
        finally:
            path.unlink(missing_ok=True)

    async def ask(request: Request) -> Response:
        asked = await _read(request, sent.Question)

        def make(client: Client) -> Generator[Line, None, None]:
            subject = uploads.find(asked.upload) if asked.upload else None
            frame = subject or current_frame(engine, asked.camera)
            yield from answer_lines(client, asked.prompt, asked.mode, frame)

        lines = json_lines(partial(connect, engine), make, turn)
        return StreamingResponse(lines, media_type="application/x-ndjson")

    return [
        Route("/api/upload", upload, methods=["POST"]),
        Route("/api/ask", ask, methods=["POST"]),
    ]


def _download(path: Path, name: str, edge: int | None) -> Response:
    if edge:
        small = small_jpeg(path.read_bytes(), edge)
        return Response(small, headers=_CACHED, media_type="image/jpeg")
    return FileResponse(path, headers=_CACHED, filename=name, content_disposition_type="inline")


async def _read(request: Request, shape: type[Shape]) -> Shape:
    if request.method != "POST":
        return _query(request, shape)
    return _checked(shape.model_validate_json, await read_body(request, 64 * KIB))


def _query(request: Request, shape: type[Shape]) -> Shape:
    return _checked(shape.model_validate, dict(request.query_params))


def _checked(validate: Callable[[Any], Shape], given: Any) -> Shape:
    try:
        return validate(given)
    except ValidationError as error:
        field = next(iter(error.errors()[0]["loc"]), "request")
        raise HTTPException(400, f"The {field} is missing, too long or wrong.") from None


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, KitError):
        return JSONResponse(error_document(error), 409 if isinstance(error, BusyError) else 400)
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    why = getattr(error, "strerror", None) or "A file could not be used"
    return JSONResponse({"error": f"{why}.", "next": "check the board's disk"}, 500)
