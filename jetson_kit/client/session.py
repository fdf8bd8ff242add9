"""One question to one answer: waiting for the server, and adapting to its refusals."""

import time
from collections.abc import Callable, Generator
from dataclasses import replace

from jetson_kit.client.adapting import RequestAttempt, adapt, is_too_long
from jetson_kit.client.answers import Answer, Piece, Score, total_usage
from jetson_kit.client.connection import Connection, not_the_api
from jetson_kit.client.errors import (
    BrokenReplyError,
    InvalidAnswerError,
    RefusedError,
    ServerFullError,
    ServerUnavailableError,
    SilentServerError,
    TooLongError,
)
from jetson_kit.client.question import Part, Question, chat_body
from jetson_kit.client.reply import ReplyParser
from jetson_kit.client.scores import AnswerWithLogprobs, yes_share
from jetson_kit.client.served import Served, choose_model
from jetson_kit.errors import ServerError
from jetson_kit.events import Emit, Note

MediaFitter = Callable[[RequestAttempt], list[Part]]
"""The pictures of a question, fitted to an attempt."""
AnswerStream = Generator[Piece, None, Answer]

_LONGEST_PAUSE_S = 15.0
_POLL_S = 0.5
_NOTE_EVERY_S = 60.0
_DRAFT_CHARACTERS = 400
# A question that brings the engine down must not do so for ever.
_MOST_OUTAGES = 3


class ChatSession:
    def __init__(self, connection: Connection, model: str | None, wait: float, emit: Emit) -> None:
        self._connection = connection
        self._model = model
        self._wait = wait
        self._emit = emit
        self._served: Served | None = None
        self._has_scored = False

    def served(self) -> Served:
        retries = _RetryWait(self._wait, self._emit, self._connection)
        while True:
            try:
                return self._find_model()
            except ServerUnavailableError as error:
                retries.pause_or_raise(error)

    def wait_until_ready(self, timeout: float) -> None:
        retries, deadline = (
            _RetryWait(timeout, self._emit, self._connection),
            time.monotonic() + timeout,
        )
        while True:
            silence_s = min(max(deadline - time.monotonic(), 1), self._connection.timeout)
            try:
                self._connection.content("GET", "/v1/models", timeout=round(silence_s, 1))
                return
            except RefusedError as refusal:
                # A server may list no models, and then the caller has named one.
                if refusal.status == 404 and self._model:
                    return
                raise
            except (ServerUnavailableError, SilentServerError) as error:
                away = ServerUnavailableError(
                    error.message,
                    retry_after=_POLL_S,
                    evidence=error.evidence,
                    next_step=error.next_step,
                )
            if time.monotonic() >= deadline:
                raise away
            retries.pause_or_raise(away)

    def ask(self, question: Question, fitter: MediaFitter, *, live: bool) -> AnswerStream:
        """Pieces come only if `live`, and those of a schema's answer only once it is valid."""
        if question.schema is None:
            return (yield from self.reply(question, fitter, live=live))
        from jetson_kit.client.schema import Schema, as_text

        schema = Schema(question.schema)
        question = replace(question, schema=schema.document)
        replies: list[Answer] = []
        while True:
            replies.append((yield from self.reply(question, fitter, live=live, hold_answer=True)))
            whole = replace(
                replies[-1], reasoning=replies[0].reasoning, usage=total_usage(*replies)
            )
            try:
                if whole.cut_off and not whole.answer.endswith(("}", "]", '"', "```")):
                    raise ValueError("the reply was cut off")
                data = schema.read(whole.answer)
            except ValueError as problem:
                if len(replies) > 1 or (whole.cut_off and not question.think):
                    raise _invalid(whole, str(problem)) from None
                question = _corrected(question, whole.answer, str(problem))
                continue
            if live:
                yield Piece("answer", as_text(data))
            return replace(whole, answer=as_text(data), data=data)

    def score(self, question: Question, fitter: MediaFitter) -> Score:
        if not self.served().gives_logprobs:
            return Score(None, supported=False)
        reply = final_answer(self.reply(question, fitter, live=False))
        tokens = reply.top_tokens if isinstance(reply, AnswerWithLogprobs) else ()
        # Some engines ignore the field. An empty reply does not show that, nor does one lapse.
        self._has_scored = supported = self._has_scored or bool(tokens)
        supported = supported or not reply.answer
        if not supported and (served := self._served):
            self._served = replace(served, gives_logprobs=False)
        return Score(yes_share(tokens), supported, reply.answer, reply.usage)

    def reply(
        self, question: Question, fitter: MediaFitter, *, live: bool, hold_answer: bool = False
    ) -> AnswerStream:
        retries = _RetryWait(self._wait, self._emit, self._connection)
        outages = 0
        while True:
            attempt, shown = RequestAttempt(question, self.served()), False
            try:
                for item in self._adapting(attempt, fitter, live):
                    if isinstance(item, Answer):
                        return item
                    if live and not (hold_answer and item.kind == "answer"):
                        shown = True
                        yield item
            except ServerUnavailableError as error:
                if not isinstance(error, ServerFullError):
                    # A recovered server may have come back with smaller limits.
                    self._served = None
                outages += isinstance(error, BrokenReplyError)
                if shown or outages == _MOST_OUTAGES:
                    raise
                retries.pause_or_raise(error)

    def _find_model(self) -> Served:
        if served := self._served:
            return served
        try:
            entries = self._connection.models()
        except RefusedError as refusal:
            if self._model is None and refusal.status == 404:
                raise ServerError(
                    "The server has no list of models (HTTP 404).",
                    next_step="check the URL, or name the model with --model",
                ) from refusal
            if self._model is None:
                raise
            entries = []
        served = self._served = choose_model(entries, self._model)
        self._has_scored = False
        return served

    def _adapting(
        self, attempt: RequestAttempt, fitter: MediaFitter, live: bool
    ) -> Generator[Piece | Answer, None, None]:
        while True:
            media = fitter(attempt)
            reply = ReplyParser(attempt.question, live=live)
            try:
                yield from self._send(attempt, media, reply)
                return
            except RefusedError as refusal:
                if reply.began:
                    raise _broke_off(refusal.reason) from refusal
                if refusal.status == 404 and self._served_changed(attempt.served):
                    attempt = RequestAttempt(attempt.question, self._find_model())
                    continue
                adapted = adapt(attempt, refusal, media)
                if adapted is None and is_too_long(refusal):
                    raise TooLongError(
                        "The question does not fit the model's context length.",
                        evidence=[refusal.reason],
                        next_step="shorten the prompt, or serve with a larger --max-model-len",
                    ) from refusal
                if adapted is None:
                    raise
                attempt, self._served = adapted, adapted.served

    def _served_changed(self, known: Served) -> bool:
        """The server may have been started again with another model since the last question."""
        self._served = None
        return self._find_model().name != known.name

    def _send(
        self, attempt: RequestAttempt, media: list[Part], reply: ReplyParser
    ) -> Generator[Piece | Answer, None, None]:
        for chunk in self._connection.chat(chat_body(attempt.question, attempt.served, media)):
            try:
                pieces = reply.feed(chunk)
            except (AttributeError, KeyError, TypeError) as error:
                raise not_the_api() from error
            yield from pieces
        if not reply.whole:
            self._connection.refuse_if_closed()
        if not reply.began:
            raise not_the_api()
        if not reply.whole:
            raise _broke_off("")
        pieces, answer = reply.finish()
        yield from pieces
        yield answer


def _broke_off(reason: str) -> BrokenReplyError:
    return BrokenReplyError(
        "The server broke off its reply.",
        retry_after=2.0,
        evidence=[reason] if reason else [],
        next_step="ask again, or see why: jetson-cosmos logs",
    )


def final_answer(stream: AnswerStream) -> Answer:
    while True:
        try:
            next(stream)
        except StopIteration as end:
            answer: Answer = end.value
            return answer


class _RetryWait:
    def __init__(self, seconds: float, emit: Emit, connection: Connection) -> None:
        self._connection = connection
        self._seconds = seconds
        self._emit = emit
        self._deadline: float | None = None
        self._next_note = 0.0

    def pause_or_raise(self, error: ServerUnavailableError) -> None:
        """Pause before another try, or raise the error."""
        now = time.monotonic()
        self._deadline = self._deadline or now + self._seconds
        if error.retry_after is None or now >= self._deadline:
            raise error
        if now >= self._next_note:
            self._next_note = now + _NOTE_EVERY_S
            self._emit(Note(" ".join([error.message, *error.evidence, "Waiting for it."])))
        self._connection.closed.wait(min(error.retry_after, _LONGEST_PAUSE_S, self._deadline - now))
        self._connection.refuse_if_closed()


def _corrected(question: Question, draft: str, problem: str) -> Question:
    """The second try does not think again, so the engine can decode under the schema."""
    note = f"A first reply was refused, because {problem}. It was: {draft[:_DRAFT_CHARACTERS]}"
    prompt = f"{question.prompt}\n\n{note}" if draft else question.prompt
    return replace(question, prompt=prompt, think=False, show_schema=True)


def _invalid(reply: Answer, problem: str) -> InvalidAnswerError:
    return InvalidAnswerError(
        "The answer was cut off before its JSON was complete."
        if reply.cut_off
        else "The answer does not follow the schema.",
        reply=reply,
        evidence=[problem, f"It began: {reply.answer[:200]!r}"],
        next_step="allow more tokens, or bound the schema with maxLength and maxItems"
        if reply.cut_off
        else "simplify the schema, or use an engine with constrained decoding, such as vLLM",
    )
