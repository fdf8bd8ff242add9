"""The Python client. It works with the kit's server and with any OpenAI-compatible one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from jetson_kit.client.answers import Answer, Piece, Score
from jetson_kit.client.clips import ClipQuestion
from jetson_kit.client.connection import Connection
from jetson_kit.client.errors import InvalidAnswerError
from jetson_kit.client.grounding import (
    BOXES_SCHEMA,
    POINTS_SCHEMA,
    Size,
    boxes_prompt,
    points_prompt,
    read_boxes,
    read_points,
    trajectory_prompt,
)
from jetson_kit.client.inputs import Media, load, still
from jetson_kit.client.pictures import PictureFitter
from jetson_kit.client.prepared import PreparedMedia, Subject, subject_of
from jetson_kit.client.question import Question
from jetson_kit.client.scores import score_prompt
from jetson_kit.client.session import AnswerStream, ChatSession, final_answer
from jetson_kit.events import Emit, ignore, noting_once

__all__ = ["Answer", "Client", "Conversation", "Media", "Piece", "PreparedMedia", "Score"]


class Client:
    """Asks a server about pictures and clips. Threads may share one client.

    `url` defaults to the server of this machine, and `model` to the one that it serves.
    `timeout` is the longest silence in seconds. For up to `wait` seconds, a server that is
    starting, recovering or full is asked again. Nothing is sent before the first question.
    `headers` are added to every request.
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
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._connection = Connection(url, api_key, timeout, headers)
        self._session = ChatSession(self._connection, model, wait, emit)
        self._emit = noting_once(emit)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Another thread may call it, which ends the questions that are under way."""
        self._connection.close()

    @property
    def model(self) -> str:
        """The name of the model that answers. It asks the server if need be."""
        return self._session.served().name

    def wait_until_ready(self, timeout: float = 1800.0) -> None:
        """Block until the server takes questions, even if it has not been started yet.

        After `timeout` seconds it raises `ServerUnavailableError`.
        """
        self._session.wait_until_ready(timeout)

    @property
    def sequences(self) -> int:
        """How many questions the server answers at once. 1 if it does not say."""
        limits = self._session.served().limits
        return limits.max_num_seqs if limits else 1

    def ask(
        self,
        prompt: str,
        *media: Media | PreparedMedia,
        think: bool = False,
        schema: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        fps: float | None = None,
        system: str | None = None,
        start_s: float | None = None,
        end_s: float | None = None,
        per_window: bool = False,
    ) -> Answer:
        """Ask about pictures (paths, bytes, PIL images or RGB arrays), or about one clip.

        `fps` fixes the frames a second of a clip. By default it gets 4, or down to 1 to fit.
        A long clip is seen in windows, whose answers are merged into one unless `per_window`.
        """
        question = Question(prompt, think, schema, max_tokens, temperature, fps, system=system)
        subject = subject_of(media, start_s, end_s, self._emit)
        return final_answer(self._ask(question, subject, live=False, per_window=per_window))

    def stream(
        self,
        prompt: str,
        *media: Media | PreparedMedia,
        think: bool = False,
        schema: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        fps: float | None = None,
        system: str | None = None,
        start_s: float | None = None,
        end_s: float | None = None,
        per_window: bool = False,
    ) -> Iterator[Piece | Answer]:
        """Like `ask`, giving pieces as they arrive and the whole `Answer` last."""
        question = Question(prompt, think, schema, max_tokens, temperature, fps, system=system)
        subject = subject_of(media, start_s, end_s, self._emit)
        answer = yield from self._ask(question, subject, live=True, per_window=per_window)
        yield answer

    def chat(
        self,
        *media: Media,
        system: str | None = None,
        fps: float | None = None,
        start_s: float | None = None,
        end_s: float | None = None,
    ) -> "Conversation":
        """For follow-up questions about the same pictures or clip."""
        subject = PreparedMedia(*media, start_s=start_s, end_s=end_s)
        return Conversation(partial(self._ask, subject=subject), system, fps)

    def score(
        self,
        question: str,
        *media: Media | PreparedMedia,
        system: str | None = None,
        fps: float | None = None,
        start_s: float | None = None,
        end_s: float | None = None,
    ) -> Score:
        """How strongly the model answers yes to a yes-or-no question. It costs one token.

        For several questions about one picture, pass the same `PreparedMedia` to each.
        A long clip gets the highest score of its windows.
        """
        asked = Question(question, max_tokens=1, temperature=0, fps=fps, scored=True, system=system)
        asked = replace(asked, prompt=score_prompt(question))
        subject = subject_of(media, start_s, end_s, self._emit, prepare=True)
        if subject.clip:
            return ClipQuestion(
                self._session, asked, subject.clip, subject.window, self._emit
            ).score()
        return replace(self._session.score(asked, subject.pictures), frames=subject.count)

    def locate(
        self,
        what: str,
        picture: Media,
        *,
        think: bool = False,
        max_tokens: int | None = None,
        temperature: float | None = None,
        system: str | None = None,
        at_s: float | None = None,
    ) -> Answer:
        """Find what `what` names. The answer's `boxes` are in the upright picture's own pixels.

        For a clip, `at_s` chooses the moment.
        """
        asked = Question(what, think, BOXES_SCHEMA, max_tokens, temperature, system=system)
        reply, size = self._ground(asked, boxes_prompt(what), picture, at_s)
        if (boxes := read_boxes(reply.answer, size, what)) is None:
            raise _holds_no("boxes", reply, 'name the things alone, as in "every forklift"')
        return replace(reply, boxes=boxes)

    def point(
        self,
        what: str,
        picture: Media,
        *,
        think: bool = False,
        max_tokens: int | None = None,
        temperature: float | None = None,
        system: str | None = None,
        at_s: float | None = None,
    ) -> Answer:
        """Like `locate`, with one of the answer's `points` on each match."""
        asked = Question(what, think, POINTS_SCHEMA, max_tokens, temperature, system=system)
        reply, size = self._ground(asked, points_prompt(what), picture, at_s)
        if (points := read_points(reply.answer, size, what)) is None:
            raise _holds_no("points", reply, 'name the things alone, as in "every handle"')
        return replace(reply, points=tuple(dict.fromkeys(points)))

    def trajectory(
        self,
        task: str,
        picture: Media,
        *,
        think: bool = False,
        max_tokens: int | None = None,
        temperature: float | None = None,
        system: str | None = None,
        at_s: float | None = None,
    ) -> Answer:
        """The path that a gripper should take in the picture, as the answer's `points` in order."""
        asked = Question(task, think, POINTS_SCHEMA, max_tokens, temperature, system=system)
        reply, size = self._ground(asked, trajectory_prompt(task), picture, at_s)
        if (points := read_points(reply.answer, size, "trajectory")) is None:
            raise _holds_no("trajectory", reply, 'give a task, as in "Put the cup in the box"')
        return replace(reply, points=points)

    def _ground(
        self, asked: Question, prompt: str, picture: Media, at_s: float | None
    ) -> tuple[Answer, Size]:
        source = still(picture, at_s)
        size = load(source, 1).original_size
        question = replace(asked, prompt=prompt, show_schema=False)
        fitter = PictureFitter([source], self._emit)
        reply = final_answer(self._session.reply(question, fitter, live=False))
        return replace(reply, frames=1), size

    def _ask(
        self, question: Question, subject: Subject, *, live: bool, per_window: bool = False
    ) -> AnswerStream:
        if subject.clip:
            asked = ClipQuestion(self._session, question, subject.clip, subject.window, self._emit)
            return (yield from asked.ask(live=live, per_window=per_window))
        answer = yield from self._session.ask(question, subject.pictures, live=live)
        return replace(answer, frames=subject.count)


class Conversation:
    """From `Client.chat`. Each question goes with the media, and with the latest turns that fit."""

    def __init__(
        self, ask: Callable[..., AnswerStream], system: str | None, fps: float | None
    ) -> None:
        self._ask, self._system, self._fps = ask, system, fps
        self.history: list[tuple[str, str]] = []
        """Each question so far, with its answer."""

    def ask(
        self,
        prompt: str,
        *,
        think: bool = False,
        schema: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> Answer:
        question = Question(prompt, think, schema, max_tokens, temperature)
        return final_answer(self._turn(question, live=False))

    def stream(
        self,
        prompt: str,
        *,
        think: bool = False,
        schema: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> Iterator[Piece | Answer]:
        question = Question(prompt, think, schema, max_tokens, temperature)
        answer = yield from self._turn(question, live=True)
        yield answer

    def _turn(self, question: Question, *, live: bool) -> AnswerStream:
        asked = replace(question, system=self._system, fps=self._fps, history=tuple(self.history))
        answer = yield from self._ask(asked, live=live)
        self.history.append((question.prompt, answer.answer))
        return answer


def _holds_no(what: str, reply: Answer, advice: str) -> InvalidAnswerError:
    return InvalidAnswerError(
        "The answer was cut off." if reply.cut_off else f"The answer holds no {what}.",
        reply=reply,
        evidence=[f"It began: {reply.answer[:200]!r}"],
        next_step="allow more tokens" if reply.cut_off else f"{advice}, and use a Cosmos model",
    )
