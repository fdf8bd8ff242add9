"""The routes. What is not listed here never reaches the engine."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict

from prometheus_client import generate_latest
from starlette.types import Receive, Scope, Send

from jetson_kit.gateway.exchange import Exchange
from jetson_kit.gateway.fitting import Workers
from jetson_kit.gateway.guard import Guard
from jetson_kit.gateway.metrics import Metrics
from jetson_kit.gateway.refusals import Json, RefusalError
from jetson_kit.gateway.relay import CHAT_PATH, Relay, model_name
from jetson_kit.gateway.settings import GatewaySettings, Upstream
from jetson_kit.gateway.traffic import Traffic

_MODELS = "/v1/models"
_ONE_MODEL = f"{_MODELS}/NAME"
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_log = logging.getLogger(__name__)


class App:
    def __init__(
        self, settings: GatewaySettings, traffic: Traffic, workers: Workers, metrics: Metrics
    ) -> None:
        self._guard, self._traffic, self._metrics = Guard(settings), traffic, metrics
        self._created = int(time.time())
        relay = Relay(settings, traffic, workers, metrics)
        self._routes: dict[str, tuple[str, Callable[[Exchange], Awaitable[None]]]] = {
            "/health": ("GET", self._health),
            "/ready": ("GET", self._ready),
            "/metrics": ("GET", self._show_metrics),
            _MODELS: ("GET", self._models),
            _ONE_MODEL: ("GET", self._one_model),
            CHAT_PATH: ("POST", relay),
            "/v1/completions": ("POST", relay),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        route = _ONE_MODEL if exchange.path.startswith(f"{_MODELS}/") else exchange.path
        try:
            await self._answer(exchange, route)
        except Exception as error:
            with suppress(asyncio.TimeoutError):
                await exchange.refuse(_as_refusal(error))
        finally:
            label = route if route in self._routes else "other"
            self._metrics.requests.labels(label, exchange.status).inc()

    async def _answer(self, exchange: Exchange, route: str) -> None:
        exchange.reply_headers.update(self._guard.check_caller(exchange.headers))
        if exchange.method == "OPTIONS" and "origin" in exchange.headers:
            return await _preflight(exchange)
        if route != "/health":
            self._guard.check_key(exchange.headers)
        if route not in self._routes:
            raise RefusalError(
                404, "unknown_route", f"No such route. There are: {', '.join(self._routes)}."
            )
        method, handle = self._routes[route]
        if exchange.method.replace("HEAD", "GET") != method:
            exchange.reply_headers["Allow"] = method
            raise RefusalError(405, "wrong_method", f"{route} takes {method}.")
        return await handle(exchange)

    async def _health(self, exchange: Exchange) -> None:
        await exchange.respond_json({"alive": True})

    async def _ready(self, exchange: Exchange) -> None:
        traffic = self._traffic
        document = {"state": traffic.state, "detail": traffic.detail}
        if traffic.engine:
            return await exchange.respond_json(document)
        refusal = traffic.unavailable()
        exchange.reply_headers.update(refusal.headers)
        return await exchange.respond_json(document | refusal.body, refusal.status)

    async def _show_metrics(self, exchange: Exchange) -> None:
        await exchange.respond(200, generate_latest(self._metrics.registry), _METRICS_TYPE)

    async def _models(self, exchange: Exchange) -> None:
        upstream = self._traffic.open_engine().upstream
        entries = [self._entry(name, upstream) for name in upstream.names]
        await exchange.respond_json({"object": "list", "data": entries})

    async def _one_model(self, exchange: Exchange) -> None:
        upstream = self._traffic.open_engine().upstream
        name = model_name(exchange.path.removeprefix(f"{_MODELS}/"), upstream)
        await exchange.respond_json(self._entry(name, upstream))

    def _entry(self, name: str, upstream: Upstream) -> Json:
        return {
            "id": name,
            "object": "model",
            "created": self._created,
            "owned_by": "jetson-cosmos",
            "max_model_len": upstream.limits.max_model_len,
            "limits": asdict(upstream.limits),
        }


async def _preflight(exchange: Exchange) -> None:
    asked = exchange.headers.get("access-control-request-headers", "authorization, content-type")
    headers = {
        "Access-Control-Allow-Methods": "GET, POST",
        "Access-Control-Allow-Headers": asked,
        "Access-Control-Max-Age": "600",
    }
    await exchange.start(204, headers)
    await exchange.write(b"", more=False)


def _as_refusal(error: Exception) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    _log.error("The gateway failed a request", exc_info=error)
    return RefusalError(500, "gateway_error", "The gateway failed. Its log has the cause.")
