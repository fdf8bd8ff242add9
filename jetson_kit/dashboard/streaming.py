"""Lines that a thread makes, sent to the page as they come."""

import asyncio
import json
import threading
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import AsyncExitStack, closing, suppress
from typing import Any

from jetson_kit.client.api import Client
from jetson_kit.dashboard.asking import Line
from jetson_kit.dashboard.refusals import error_document
from jetson_kit.errors import KitError

_HEARTBEAT_S = 2


async def json_lines(
    connect: Callable[[], Client],
    make: Callable[[Client], Generator[Line, None, None]],
    turn: asyncio.Lock,
) -> AsyncIterator[str]:
    """An empty line goes out in each pause, so that the page can tell waiting from a lost link.

    When the page goes away, the model's server is let go at once, and so is the question's turn.
    """
    lines = asyncio.Queue[Line | None]()
    answering = asyncio.create_task(_answer(connect, make, turn, lines))
    try:
        while True:
            try:
                line = await asyncio.wait_for(lines.get(), _HEARTBEAT_S)
            except asyncio.TimeoutError:
                yield "\n"
                continue
            if line is None:
                return
            yield json.dumps(line) + "\n"
    finally:
        answering.cancel()


async def _answer(
    connect: Callable[[], Client],
    make: Callable[[Client], Generator[Line, None, None]],
    turn: asyncio.Lock,
    lines: "asyncio.Queue[Line | None]",
) -> None:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()

    def in_loop(call: Callable[..., None], *arguments: Any) -> None:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(call, *arguments)

    def work(client: Client) -> None:
        try:
            with closing(make(client)) as made:
                for line in made:
                    in_loop(lines.put_nowait, line)
        except KitError as error:
            in_loop(lines.put_nowait, {"kind": "error", **error_document(error)})
        finally:
            in_loop(ended.set)

    async with AsyncExitStack() as held:
        held.callback(lines.put_nowait, None)
        await held.enter_async_context(turn)
        try:
            client = connect()
        except KitError as error:
            lines.put_nowait({"kind": "error", **error_document(error)})
            return
        threading.Thread(target=work, args=[client], daemon=True).start()
        try:
            await ended.wait()
        finally:
            client.close()
            # Its turn stands for its memory, which it holds until its thread has ended.
            await ended.wait()
