"""The gateway as `serve` sees it: a public port, served from a thread of its own."""

import asyncio
import socket
import threading
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal

import uvicorn
from prometheus_client import start_http_server

from jetson_kit.gateway.app import App
from jetson_kit.gateway.connections import limited_protocol
from jetson_kit.gateway.decoders import Decoders
from jetson_kit.gateway.metrics import Metrics
from jetson_kit.gateway.queue import RequestQueue
from jetson_kit.gateway.relay import Relay
from jetson_kit.gateway.resources import MAX_BODY_BYTES
from jetson_kit.gateway.settings import Activity, GatewaySettings, Upstream
from jetson_kit.gateway.task_routes import TaskRoutes
from jetson_kit.gateway.tls import accept_both
from jetson_kit.host.network import listen, local_url
from jetson_kit.host.telemetry import Telemetry

__all__ = ["Activity", "Gateway", "GatewaySettings", "Upstream"]

# Longer than any client keeps an idle connection, so that none reuses one as we close it.
_KEEP_ALIVE_S = 120
_SHUTDOWN_S = 3


class Gateway:
    """A context manager. It answers 503 from the moment it is entered until `open`."""

    def __init__(self, settings: GatewaySettings, routes: TaskRoutes | None = None) -> None:
        self.settings, self._routes = settings, routes or TaskRoutes()
        self.port = settings.port
        self._queue, self._decoders, self._telemetry = (
            RequestQueue(settings.memory_budget),
            Decoders(),
            Telemetry(),
        )
        self._metrics = Metrics(self._queue, self._telemetry)
        self.on_reply: Callable[[str], None] = lambda text: None
        """Gets the start of each reply's text, on the gateway's thread."""
        relay = Relay(
            settings, self._queue, self._decoders, self._metrics, lambda text: self.on_reply(text)
        )
        self._app = App(settings, self._queue, relay, self._metrics, self._routes)
        self._cleanup = ExitStack()

    @property
    def url(self) -> str:
        """How this machine reaches it, without `/v1`."""
        return local_url(self.settings.host, self.port)

    def __enter__(self) -> "Gateway":
        with ExitStack() as cleanup:
            listener = cleanup.enter_context(listen(self.settings.host, self.settings.port))
            # Connections inherit this. Without it, each reply waits 40 ms for an acknowledgement.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.port = listener.getsockname()[1]
            cleanup.enter_context(self._telemetry)
            self._loop = asyncio.new_event_loop()
            cleanup.callback(self._loop.close)
            thread = threading.Thread(target=self._loop.run_forever, name="gateway", daemon=True)
            thread.start()
            cleanup.callback(thread.join)
            cleanup.callback(self._loop.call_soon_threadsafe, self._loop.stop)
            server = self._server()
            serving = asyncio.run_coroutine_threadsafe(self._serve(server, listener), self._loop)
            cleanup.callback(lambda: self._call(self._decoders.close()))
            cleanup.callback(serving.result)
            cleanup.callback(setattr, server, "should_exit", True)
            cleanup.callback(lambda: self._call(self._queue.pause("stopped", "")))
            while not (server.started or serving.done()):
                self._call(asyncio.sleep(0.001))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def open(self, upstream: Upstream) -> None:
        self._call(self._queue.open(upstream))

    def pause(self, state: Literal["starting", "recovering"], detail: str = "") -> None:
        """Answer 503 from now on, also to the requests under way."""
        self._call(self._queue.pause(state, detail))

    def serve_metrics(self, port: int) -> None:
        """Without a key, for a Prometheus that has none."""
        listen(self.settings.host, port).close()
        server, _ = start_http_server(port, self.settings.host, self._metrics.registry)
        self._cleanup.callback(server.server_close)
        self._cleanup.callback(server.shutdown)

    def count_restart(self) -> None:
        self._metrics.restarts.inc()

    def report_self_test(self, *, failed: bool) -> None:
        """For `/health`, where the engine's own probe under compose or Kubernetes reads it."""
        self._app.fails_self_test = failed

    def activity(self) -> Activity:
        return self._queue.activity()

    def _call(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _serve(self, server: uvicorn.Server, listener: socket.socket) -> None:
        if self.settings.tls is None:
            return await server.serve([listener])
        kind = limited_protocol(self._queue.limits.connections)
        protocol = partial(kind, server.config, server.server_state, {})
        accepting = asyncio.create_task(accept_both(listener, self.settings.tls, protocol))
        try:
            return await server.serve([])
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])

    def _server(self) -> uvicorn.Server:
        config = uvicorn.Config(
            self._app,
            http=limited_protocol(self._queue.limits.connections),
            interface="asgi3",
            lifespan="off",
            ws="websockets-sansio",
            ws_max_size=MAX_BODY_BYTES,
            ws_per_message_deflate=False,
            # A robot's client may be too busy to answer a ping.
            ws_ping_timeout=None,
            log_config=None,
            log_level="critical",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=_SHUTDOWN_S,
        )
        return uvicorn.Server(config)
