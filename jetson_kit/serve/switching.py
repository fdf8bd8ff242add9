"""Asking the running server to change its model, and waiting for the outcome.

The server makes the change and any rollback itself, so a dropped connection harms neither.
"""

import time
from dataclasses import asdict, replace

from jetson_kit.errors import (
    BusyError,
    EngineError,
    KitError,
    NotEnoughMemoryError,
    ServerError,
    UnsupportedError,
)
from jetson_kit.events import Emit, Note
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.server_record import ServerRecord, current_server
from jetson_kit.planning.plan import Choices, Job
from jetson_kit.prepare import jobs
from jetson_kit.prepare.refusals import refuse_to_serve
from jetson_kit.serve.launcher import Launcher
from jetson_kit.serve.reporting import choices_from

_POLL_S = 0.2


def switch_model(
    home: Home, typed: Choices, launcher: Launcher, emit: Emit, *, offline: bool
) -> ServerRecord:
    """`typed` has the model, and may have an engine and an image. The server keeps the rest."""
    server = _ready_server(home, typed)
    served = choices_from(server.choices or {})
    choices = replace(served, model=typed.model, engine=typed.engine or served.engine)
    # An image and engine flags belong to one engine.
    if _changes_engine(home, served, typed, server):
        choices = replace(choices, image=None, engine_flags=())
    choices = replace(choices, image=typed.image or choices.image)
    job = jobs.make_job(home, choices)
    refuse_to_serve(job)
    _refuse_another_task(job, server)
    if job.checkpoint.source is None:
        # The server has another working folder.
        choices = replace(choices, model=str(job.checkpoint.folder))
    is_default = (
        served.model is None and job.checkpoint.source and job.checkpoint.name == server.model
    )
    if served == (replace(choices, model=None) if is_default else choices):
        emit(Note(f"The server already runs {server.model}."))
        return server
    emit(Note(f"Getting {job.checkpoint.name} ready, while {server.model} goes on serving."))
    _refuse_another_task(launcher.prepare(job, emit, offline=offline).job, server)
    server = _ready_server(home, typed)
    _request(home, server, choices)
    emit(Note("The server answers 503 until a model is ready. Ctrl-C ends only this wait."))
    return _outcome(home, server, job.checkpoint.name, emit)


def _changes_engine(home: Home, served: Choices, typed: Choices, server: ServerRecord) -> bool:
    if typed.engine:
        return server.plan is None or typed.engine != server.plan.engine
    # A model can bring its own engine, as a GGUF one does.
    bare = replace(served, image=None, engine_flags=())
    try:
        old, new = (
            jobs.make_job(home, replace(bare, model=model), workaround=None)
            for model in (bare.model, typed.model)
        )
    except KitError:
        return False
    return old.engine != new.engine


def _ready_server(home: Home, typed: Choices) -> ServerRecord:
    server = current_server(home)
    if server.pid is None:
        raise ServerError(
            "No server is running, so there is no model to change.",
            next_step=f"jetson-cosmos serve --detach --model {typed.model}",
        )
    if server.state != "ready":
        raise _busy(server)
    return server


def _busy(server: ServerRecord) -> BusyError:
    return BusyError(
        "The server cannot change its model now.",
        evidence=[": ".join(filter(None, [f"It is {server.state}", server.detail]))],
        next_step="run this again when jetson-cosmos status says ready",
    )


def _refuse_another_task(job: Job, server: ServerRecord) -> None:
    task = server.plan.task if server.plan else job.task
    if job.task != task:
        raise UnsupportedError(
            f"The server has the task {task}, and {job.checkpoint.name} has the task {job.task}.",
            next_step=f"jetson-cosmos stop, then jetson-cosmos serve --model {job.choices.model}",
        )


def _request(home: Home, server: ServerRecord, choices: Choices) -> None:
    reply = Daemon(home, "server").ask(server.pid or 0, {"switch": asdict(choices)})
    if not reply:
        raise ServerError(
            "The server does not answer this command. It may have run since before an upgrade.",
            next_step="restart it (sudo systemctl restart jetson-cosmos), then run this again",
            alternatives=[f"jetson-cosmos stop, then jetson-cosmos serve --model {choices.model}"],
        )
    if not reply["accepted"]:
        raise _busy(current_server(home))


def _outcome(home: Home, before: ServerRecord, name: str, emit: Emit) -> ServerRecord:
    told = ""
    while (server := current_server(home)).pid == before.pid and server.state != "stopped":
        switch = server.last_switch or {}
        if switch.get("outcome") == "done":
            return server
        if error := switch.get("error"):
            raise (NotEnoughMemoryError if error["memory"] else EngineError)(
                f"{name} did not start, so the server is back on {server.model}.",
                evidence=[error["message"], *error["evidence"]],
                next_step=error["next_step"],
                alternatives=error["alternatives"],
            )
        if server.detail and (phase := f"  {server.model}: {server.detail}") != told:
            emit(Note(told := phase))
        time.sleep(_POLL_S)
    raise ServerError("The server ended during the change.", next_step="jetson-cosmos status")
