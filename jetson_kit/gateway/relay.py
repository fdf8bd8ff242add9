"""A request for the model, from its first byte to the last of its reply."""

import re
import time
from collections.abc import Callable
from functools import partial

from aiohttp import ClientResponse

from jetson_kit.client.reasoning import expected_thinking
from jetson_kit.errors import InputError
from jetson_kit.gateway import tools
from jetson_kit.gateway.arranging import merge_instructions
from jetson_kit.gateway.budget import Budget, lower_max_tokens
from jetson_kit.gateway.decoders import Decoders
from jetson_kit.gateway.engine import CONNECTION_ERRORS
from jetson_kit.gateway.exchange import HttpExchange
from jetson_kit.gateway.fetching import Fetcher
from jetson_kit.gateway.fitting import Fitting
from jetson_kit.gateway.lifecycle import (
    ended_by_disconnect,
    ended_by_stall,
    receive_json,
    run_request,
)
from jetson_kit.gateway.metrics import Metrics
from jetson_kit.gateway.parameters import screen_parameters
from jetson_kit.gateway.payloads import VIDEO, all_media, checked_payload
from jetson_kit.gateway.queue import InFlightRequest, RequestQueue
from jetson_kit.gateway.refusals import Json, RefusalError, bad_media, engine_lost, invalid
from jetson_kit.gateway.replies import ReplyRewriter, as_events
from jetson_kit.gateway.responses_reply import ResponsesFormat
from jetson_kit.gateway.responses_request import as_chat
from jetson_kit.gateway.settings import GatewaySettings, Upstream
from jetson_kit.gateway.shortening import shorten
from jetson_kit.units import format_size

CHAT_PATH = "/v1/chat/completions"
COMPLETIONS_PATH = "/v1/completions"
RESPONSES_PATH = "/v1/responses"
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}
_PROMPT_LENGTH = re.compile(r"(?:request has|prompt contains) (\d+) input tokens")

# NVIDIA's tutorial mounts every checkpoint here, so its commands work for any model.
_TUTORIAL_NAME = "/models/cosmos-reason2-2b"


class Relay:
    def __init__(
        self,
        settings: GatewaySettings,
        queue: RequestQueue,
        decoders: Decoders,
        metrics: Metrics,
        on_reply: Callable[[str], None],
    ) -> None:
        self._on_reply = on_reply
        self._settings, self._queue = settings, queue
        self._decoders, self._metrics = decoders, metrics

    async def __call__(self, exchange: HttpExchange) -> None:
        await run_request(self._queue, exchange.scope, partial(self._run, exchange))

    async def _run(self, exchange: HttpExchange, request: InFlightRequest) -> None:
        is_chat, upstream = exchange.path != COMPLETIONS_PATH, request.engine.upstream
        payload = checked_payload(await self._receive(exchange, request), is_chat)
        name = model_name(payload.get("model"), upstream)
        exchange.adjustments += screen_parameters(payload, upstream.limits, is_chat)
        payload["model"] = upstream.model
        self._queue.take_place(request)
        with ended_by_disconnect(exchange, request):
            await self._prepare(payload, exchange, request, is_chat)
            thinking = expected_thinking(payload, upstream.thinks) if is_chat else None
            hide_usage = await _ask_for_usage(payload, request) and exchange.path != RESPONSES_PATH
            reply = ReplyRewriter(name, thinking, hide_usage=hide_usage, on_text=self._on_reply)
            fitted = time.monotonic()
            async with self._queue.turn(request):
                self._metrics.waiting.observe(time.monotonic() - fitted)
                response = await self._generate(payload, exchange, request)
                is_stream = response.content_type == "text/event-stream"
                async with response:
                    try:
                        if is_stream:
                            await self._stream(response, reply, exchange, request)
                        else:
                            document = reply.whole(await self._read(response))
                            self._queue.note_progress()
                    except CONNECTION_ERRORS:
                        raise engine_lost() from None
        last = reply.last_events() if is_stream else b""
        self._metrics.count_tokens(reply.usage)
        self._metrics.duration.observe(time.monotonic() - request.arrived)
        with ended_by_stall(request):
            if is_stream:
                await exchange.write(exchange.reply_format.events(last), more=False)
            elif payload.get("stream"):
                await exchange.start(200, _STREAM_HEADERS)
                await exchange.write(exchange.reply_format.events(as_events(document)), more=False)
            else:
                await exchange.respond_json(exchange.reply_format.whole(document))

    async def _receive(self, exchange: HttpExchange, request: InFlightRequest) -> object:
        body = await receive_json(self._queue, exchange, request)
        if exchange.path != RESPONSES_PATH:
            return body
        chat = as_chat(body, exchange.adjustments)
        name = model_name(body.get("model"), request.engine.upstream)
        exchange.reply_format = ResponsesFormat(body, name)
        return chat

    async def _prepare(
        self, payload: Json, exchange: HttpExchange, request: InFlightRequest, is_chat: bool
    ) -> None:
        notes, engine = exchange.adjustments, request.engine
        if not is_chat:
            if self._settings.fit:
                notes += await Budget(payload, engine, is_chat).settle(0)
            return
        notes += merge_instructions(payload)
        tools.check_tools(payload)
        if "tools" in payload and not (engine.parses_tool_calls or tools.is_required(payload)):
            notes.append(tools.leave_out(payload, tools.CANNOT_PARSE))
        fetcher = Fetcher(self._settings, self._queue, request)
        limits = engine.upstream.limits
        if not self._settings.fit:
            await Fitting(payload, limits, fetcher, notes).only_inline()
            return
        budget = await shorten(payload, engine, notes)
        try:
            fitting = Fitting(payload, limits, fetcher, notes)
            await fitting.fit(budget, self._decoders, self._queue.limits)
        except InputError as error:
            raise bad_media(error) from None
        if all_media(payload, VIDEO) and await engine.is_vllm():
            # The frames are chosen. Sampling them again would make our count wrong.
            payload["mm_processor_kwargs"] = {"do_sample_frames": False}

    async def _generate(
        self, payload: Json, exchange: HttpExchange, request: InFlightRequest
    ) -> ClientResponse:
        """Only the engine's refusal tells that it was started without a parser for tool calls."""
        try:
            return await self._generate_within_context(payload, exchange, request)
        except RefusalError as refusal:
            if not (payload.get("tools") and tools.lacks_parser(refusal)):
                raise
        if tools.is_required(payload):
            raise tools.unserved()
        request.engine.parses_tool_calls = False
        exchange.adjustments.append(tools.leave_out(payload, tools.CANNOT_PARSE))
        return await self._generate_within_context(payload, exchange, request)

    async def _generate_within_context(
        self, payload: Json, exchange: HttpExchange, request: InFlightRequest
    ) -> ClientResponse:
        """Where our count was only an estimate, the engine's refusal earns one more try."""
        path = CHAT_PATH if exchange.path == RESPONSES_PATH else exchange.path
        try:
            return await request.engine.generate(path, payload)
        except RefusalError as refusal:
            asked = payload.get("max_tokens")
            if not (self._settings.fit and asked and refusal.code == "context_length_exceeded"):
                raise
            length = _PROMPT_LENGTH.search(refusal.message)
            left = request.engine.upstream.limits.max_model_len - int(length[1]) if length else 0
            if 0 < left < asked:
                exchange.adjustments.append(lower_max_tokens(payload, left))
            elif path != CHAT_PATH:
                raise
            else:
                # With no figure, a chat takes what is left, which is less than was asked.
                payload["max_tokens"] = None
                exchange.adjustments.append(f"max_tokens lowered from {asked} to what is left")
        return await request.engine.generate(path, payload)

    async def _stream(
        self,
        response: ClientResponse,
        reply: ReplyRewriter,
        exchange: HttpExchange,
        request: InFlightRequest,
    ) -> None:
        await exchange.start(200, _STREAM_HEADERS)
        is_first = True
        async for received in response.content.iter_any():
            self._queue.note_progress()
            if is_first:
                self._metrics.first_output.observe(time.monotonic() - request.arrived)
                is_first = False
            for events in reply.events(received):
                with ended_by_stall(request):
                    await exchange.write(exchange.reply_format.events(events), more=True)
            self._check_size(reply.pending_bytes + exchange.reply_format.kept_bytes)

    async def _read(self, response: ClientResponse) -> bytes:
        body = bytearray()
        async for received in response.content.iter_any():
            body += received
            self._check_size(len(body))
        return bytes(body)

    def _check_size(self, size: int) -> None:
        """A reply takes ten times its size once it is parsed."""
        if (most := self._queue.limits.reply_bytes) and size > most:
            raise invalid(
                f"The reply is over this server's limit of {format_size(most)} in one piece. "
                'Set "stream": true, or ask for fewer choices or logprobs.',
                None,
            )


def model_name(asked: object, upstream: Upstream) -> str:
    if not asked:
        return upstream.names[0]
    if isinstance(asked, str) and asked in upstream.names:
        return asked
    if asked == _TUTORIAL_NAME:
        return upstream.names[0]
    # NVIDIA's models from NGC have the same names on the Hub, there with capitals.
    hub_names = [upstream.hub_name or "", *(f"nvidia/{name}" for name in upstream.names)]
    if isinstance(asked, str) and asked.lower() in map(str.lower, hub_names):
        return asked
    raise RefusalError(
        404,
        "model_not_found",
        f"The model {str(asked)[:100]!r} is not served here. Use {' or '.join(upstream.names)}.",
        "model",
    )


async def _ask_for_usage(payload: Json, request: InFlightRequest) -> bool:
    """The metrics need a stream's token counts. Returns whether we asked, and not the client."""
    options = payload.get("stream_options") or {}
    if not payload.get("stream") or options.get("include_usage"):
        return False
    if not await request.engine.is_vllm():
        return False
    payload["stream_options"] = {**options, "include_usage": True}
    return True
