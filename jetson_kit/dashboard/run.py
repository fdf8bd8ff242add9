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
from jetson_kit.dashboard.model import Dashboard
from jetson_kit.dashboard.record import DashboardOptions
from jetson_kit.dashboard.routes import build_app
from jetson_kit.dashboard.rules_file import BROWSER, RulesFile
from jetson_kit.dashboard.scores import ScoreLog
from jetson_kit.errors import UsageError
from jetson_kit.events import Emit, Note
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.network import listen, local_url
from jetson_kit.host.oom import CLIENT_SCORE, set_oom_score
from jetson_kit.pages.access import Access
from jetson_kit.pages.record import PageRecord
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.run import watching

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
    with (
        daemon.claim() as lock,
        listen(options.bound_host, options.port) as listener,
        _emptied(home.state / "dashboard-uploads") as uploads,
        watching(
            rules.load(),
            [scores.on_event],
            emit,
            file=rules.edits,
            pushed=(BROWSER,),
            command="dashboard",
        ) as engine,
    ):
        url, pem, password = _protection(home, options, emit)
        app = build_app(Dashboard(home, engine, rules, scores, uploads, emit))
        access = Access(password, options.port, "dashboard", "jetson-cosmos")
        with _serving(AccessGuard(app, access), listener, pem), _charting(engine, scores):
            record = PageRecord(url, os.getpid(), options.protected)
            on_ready(record)
            record.publish(lock)
            engine.run(until_files_end=False)


def _protection(
    home: Home, options: DashboardOptions, emit: Emit
) -> tuple[str, str | None, str | None]:
    """The address to open, the certificate and the password."""
    if options.protected:
        # Only now, since making certificates takes a library of 10 MiB.
        from jetson_kit.pages.lan import protect

        safe = protect(home, options.bound_host, options.port, emit)
        return safe.url, safe.tls_pem, safe.password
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
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(3)


@contextmanager
def _charting(engine: RuleEngine, scores: ScoreLog) -> Iterator[None]:
    ended = threading.Event()

    def follow() -> None:
        while not ended.wait(_SNAPSHOT_EVERY_S):
            scores.on_snapshot(engine.snapshot())

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
