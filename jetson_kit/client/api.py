"""The Python client. It works with the kit's server and with any OpenAI-compatible one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from jetson_kit.client.answers import Answer, Box, Piece, Usage, Window
from jetson_kit.client.boxes import BOXES_SCHEMA, boxes_prompt, read_boxes
from jetson_kit.client.clips import talk_about_clip
from jetson_kit.client.connection import Connection
from jetson_kit.client.errors import InvalidAnswerError, ServerUnavailableError
from jetson_kit.client.exchange import Exchange, Talk, outcome
from jetson_kit.client.inputs import Media, as_input, clip_info, load
from jetson_kit.client.pictures import PictureScene
from jetson_kit.client.question import Question
from jetson_kit.errors import InputError
from jetson_kit.events import Emit, ignore

__all__ = [
    "Answer",
    "Box",
    "Client",
    "InvalidAnswerError",
    "Media",
    "Piece",
    "ServerUnavailableError",
    "Usage",
    "Window",
]


class Client:
    """Asks a server about pictures and clips. Threads may share one client.

    `url` defaults to the server of this machine, and `model` to the one that it serves.
    `timeout` is the longest silence in seconds. For up to `wait` seconds, a server that is
    starting, recovering or full is asked again. Nothing is sent before the first question.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        model: str | None = None,
        timeout: float = 300.0,
        wait: float = 0.0,
        emit: Emit = ignore,
    ) -> None:
        self._connection = Connection(url, api_key, timeout)
        self._exchange = Exchange(self._connection, model, wait, emit)
        self._emit = emit

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @property
    def model(self) -> str:
        """The name of the model that answers. It asks the server if need be."""
        return self._exchange.served().name

    def ask(
        self,
        prompt: str,
        *media: Media,
        think: bool = False,
        schema: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        fps: float | None = None,
    ) -> Answer:
        """Ask about pictures (paths, bytes, PIL images or RGB arrays), or about one clip.

        `fps` fixes the frames a second of a clip. By default it gets 4, or down to 1 to fit.
        """
        question = Question(prompt, think, schema, max_tokens, temperature, fps)
        return outcome(self._talk(question, media, live=False))

    def stream(
        self,
        prompt: str,
        *media: Media,
        think: bool = False,
        schema: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        fps: float | None = None,
    ) -> Iterator[Piece | Answer]:
        """Like `ask`, giving pieces as they arrive and the whole `Answer` last."""
        question = Question(prompt, think, schema, max_tokens, temperature, fps)
        answer = yield from self._talk(question, media, live=True)
        yield answer

    def locate(
        self,
        what: str,
        picture: Media,
        *,
        think: bool = False,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> Answer:
        """Find what `what` names. The answer's `boxes` are in the upright picture's own pixels."""
        asked = Question(what, think, BOXES_SCHEMA, max_tokens, temperature, show_schema=False)
        question = replace(asked, prompt=boxes_prompt(what))
        source = as_input(picture)
        if clip_info(source):
            raise InputError("Boxes are found in a picture, not a clip.", next_step="give a frame")
        size = load(source, 1).original_size
        scene = PictureScene([source], self._emit)
        reply = outcome(self._exchange.reply(question, scene, live=False))
        boxes = read_boxes(reply.answer, size, what)
        if boxes is None:
            raise InvalidAnswerError(
                "The answer was cut off." if reply.cut_off else "The answer holds no boxes.",
                reply=reply,
                evidence=[f"It began: {reply.answer[:200]!r}"],
                next_step="allow more tokens"
                if reply.cut_off
                else 'name the things alone, as in "every forklift", and use a Cosmos model',
            )
        return replace(reply, boxes=boxes)

    def _talk(self, question: Question, media: tuple[Media, ...], *, live: bool) -> Talk:
        sources = [as_input(each) for each in media]
        for source in sources:
            if isinstance(source, bytes | Path) and (info := clip_info(source)):
                if len(sources) > 1:
                    raise InputError(
                        "A clip must be the only file of its question.",
                        next_step="ask about each file by itself with --each",
                    )
                return talk_about_clip(self._exchange, question, source, info, self._emit, live)
        return self._exchange.talk(question, PictureScene(sources, self._emit), live=live)
