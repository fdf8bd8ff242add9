"""Starts the rule engine and the page's server in one process, and ends them."""

import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from jetson_kit.dashboard.guard import AccessGuard
from jetson_kit.dashboard.labels import LabelStore
from jetson_kit.dashboard.parts import Dashboard
from jetson_kit.dashboard.protection import protection
from jetson_kit.dashboard.record import DashboardOptions
from jetson_kit.dashboard.routes import build_app
from jetson_kit.dashboard.rules_file import RulesFile
from jetson_kit.dashboard.scores import ScoreLog
from jetson_kit.errors import UsageError
from jetson_kit.evaluation.retest import retesting
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.network import listen, local_url
from jetson_kit.host.oom import CLIENT_SCORE, set_oom_score
from jetson_kit.pages.access import Access
from jetson_kit.pages.record import PageRecord
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.events import RulesApplied, WatchEvent
from jetson_kit.watch.history.folders import watcher_folder
from jetson_kit.watch.memory import return_free_memory
from jetson_kit.watch.run import watcher_name, watching
from jetson_kit.watch.settings.sources import BROWSER
from jetson_kit.watch.threads import start_thread

_SNAPSHOT_EVERY_S = 0.5
_MOST_CONNECTIONS = 100


def run(
    home: Home, options: DashboardOptions, emit: Emit, on_ready: Callable[[PageRecord], None]
) -> None:
    """Be the dashboard until interrupted. It needs no settings file and no server to start."""
    if options.config and not options.config.parent.is_dir():
        raise UsageError(
            f"The folder {options.config.parent} does not exist.", next_step="correct --config"
        )
    set_oom_score(CLIENT_SCORE)
    daemon, scores = Daemon(home, "dashboard"), ScoreLog()
    rules = RulesFile(options.config or home.config / "watch.toml", options.url)
    settings = rules.load()
    labels = LabelStore(
        watcher_folder(home, watcher_name(settings)) / "labels", settings.rule, emit
    )

    def follow_renames(event: WatchEvent) -> None:
        try:
            if isinstance(event, RulesApplied):
                labels.rename(event.renamed_rules, event.renamed_cameras)
        except OSError as error:
            emit(WarningEvent(f"The labels could not be saved: {error.strerror}."))

    with (
        daemon.claim() as lock,
        listen(options.bound_host, options.port) as listener,
        _emptied(home.state / "dashboard-uploads") as uploads,
        retesting(home, emit) as retester,
        watching(
            settings,
            [scores.on_event, follow_renames, retester],
            emit,
            file=rules.edits,
            pushed=(BROWSER,),
            command="dashboard",
        ) as engine,
    ):
        url, pem, password = _protection(home, options, emit)
        parts = Dashboard(home, engine, rules, labels, scores, uploads, has_password=bool(password))
        app = build_app(parts)
        access = Access(password, options.port, "dashboard", "jetson-cosmos")
        with _serving(AccessGuard(app, access), listener, pem), _housekeeping(engine, scores):
            record = PageRecord(url, os.getpid(), options.protected)
            on_ready(record)
            record.publish(lock)
            try:
                engine.run(until_files_end=False)
            finally:
                labels.tidy()


def _protection(
    home: Home, options: DashboardOptions, emit: Emit
) -> tuple[str, str | None, str | None]:
    """The address to open, the certificate and the password."""
    if options.protected:
        return protection(home, options.bound_host, options.port, emit)
    if os.environ.get("SSH_CONNECTION"):
        forward = f"ssh -L {options.port}:127.0.0.1:{options.port} USER@{socket.gethostname()}"
        emit(Note(f"You are connected by SSH. To open the page on your own computer: {forward}"))
    return local_url(options.bound_host, options.port), None, None


@contextmanager
def _emptied(folder: Path) -> Iterator[Path]:
    """Not in /tmp, which may be memory."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _serving(app: ASGIApp, listener: socket.socket, pem: str | None) -> Iterator[None]:
    with tempfile.NamedTemporaryFile("w") as certificate:
        certificate.write(pem or "")
        certificate.flush()
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=1,
            ssl_certfile=certificate.name if pem else None,
        )
        config.load()
    server = uvicorn.Server(config)
    thread = start_thread(lambda: server.run([listener]), "page")
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(3)


@contextmanager
def _housekeeping(engine: RuleEngine, scores: ScoreLog) -> Iterator[None]:
    ended = threading.Event()

    def follow() -> None:
        while not ended.wait(_SNAPSHOT_EVERY_S):
            scores.on_snapshot(engine.snapshot())
            return_free_memory()

    start_thread(follow, "housekeeping")
    try:
        yield
    finally:
        ended.set()
