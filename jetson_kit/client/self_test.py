"""The self-test: questions about coloured circles.

An engine's `/health` can say 200 while the model talks nonsense, while a score would kill it, or
while it sees a picture in scrambled pieces.
"""

import base64
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import httpx

from jetson_kit.client.garbage import reads_as_english
from jetson_kit.client.scores import TOP_LOGPROBS, read_top_tokens, score_prompt, yes_share
from jetson_kit.errors import ServerError
from jetson_kit.planning.limits import Vision

QUESTION = "What color is the circle? Answer with one word."
COLOURS = {"red": (230, 20, 20), "blue": (20, 40, 230)}

_POSITION = "What color is the circle on the {side}? Answer with one word."
_ALSO_CALLED = {"red": "red|crimson|scarlet|maroon", "blue": "blue|navy|azure|cobalt|indigo"}
_SIDE, _MARGIN = 256, 8
_BRIEF_TOKENS, _PATIENT_TOKENS = 16, 128

_CUT_OFF = "The model's reply to the self-test was cut off, so its answers are not verified."
_NO_SCORES = "This engine gives no scores, so rules go by the model's yes or no, with no threshold."
_NO_YES_OR_NO = "Asked for a yes or a no, the model began with neither, so rules may stay unknown."
_NO_POSITIONS = "The model did not tell left from right in the self-test, so do not ask it where."

Outcome = Literal["right", "wrong", "inconclusive"]
Chat = Callable[[dict[str, Any]], dict[str, Any]]
"""Sends a chat request, given without its model, and returns the reply's first choice."""


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    asked: str
    answered: str
    error: ServerError | None = None
    """Set if the request itself failed."""
    doubt: str = ""
    """What the user is told of an outcome that is inconclusive."""


def at_start(chat: Chat, vision: Vision) -> Verdict:
    """All that an engine must pass before it serves: colours, scores and a position."""
    # Cosmos is trained to point at things. A small model may be sound and still miss the side.
    knows_positions = vision.family == "qwen3_vl"

    def parts() -> Iterator[Verdict]:
        yield from (_colour(chat, colour) for colour in COLOURS)
        yield _scores(chat)
        position = _position(chat)
        excused = position.outcome == "wrong" and not (position.error or knows_positions)
        yield replace(position, outcome="inconclusive") if excused else position

    return _worst(parts())


def recheck(chat: Chat, colour: str) -> Verdict:
    """One picture as a rule. A server out of service costs more than a second try."""
    verdict = _colour(chat, colour)
    if verdict.outcome != "wrong":
        return verdict
    return _worst(_colour(chat, each) for each in COLOURS)


def judge(colour: str, content: str, reasoning: str, cut_off: bool) -> Outcome:
    """Lenient about wording. A reply that was cut off is wrong only if it is not language."""
    thoughts, closed, answer = content.rpartition("</think>")
    if not closed and "<think>" in content:
        thoughts, answer = content, ""
    # With vLLM's reasoning parser, a finished reply without tags arrives as reasoning.
    if not answer.strip() and not cut_off:
        answer = reasoning
    named = _colours_in(answer)
    if named == {colour}:
        return "right"
    said = f"{reasoning} {thoughts} {answer}".replace("<think>", "")
    is_language = reads_as_english(said) or not said.strip()
    return "inconclusive" if cut_off and not named and is_language else "wrong"


def chat_over(http: httpx.Client, model: str, timeout: httpx.Timeout) -> Chat:
    def chat(body: dict[str, Any]) -> dict[str, Any]:
        try:
            response = http.post(
                "/v1/chat/completions", json={"model": model, **body}, timeout=timeout
            )
            return dict(response.raise_for_status().json()["choices"][0])
        except httpx.HTTPStatusError as error:
            raise ServerError(f"HTTP {response.status_code}: {response.text[:500]}") from error
        except (httpx.HTTPError, RuntimeError, ValueError, LookupError, TypeError) as error:
            raise ServerError(f"No reply: {error}") from error

    return chat


def _worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The first that is wrong, after which nothing more is asked. Otherwise all the doubts."""
    passed = []
    for verdict in verdicts:
        if verdict.outcome == "wrong":
            return verdict
        passed.append(verdict)
    unsure = [each for each in passed if each.outcome == "inconclusive"]
    doubts = dict.fromkeys(each.doubt for each in unsure)
    return replace(unsure[0], doubt=" ".join(doubts)) if unsure else passed[0]


def _colour(chat: Chat, colour: str) -> Verdict:
    return _name_colour(chat, QUESTION, (colour,), colour)


def _scores(chat: Chat) -> Verdict:
    """A small model may lean to yes, so the true question only has to score above the false one."""
    # The picture that was shown last, which the engine may still have.
    false, true = COLOURS
    asked = f'Scores for "Is the circle {true}?" and "Is the circle {false}?" (It was {true}.)'
    scores = []
    for colour in (true, false):
        request = _request(score_prompt(f"Is the circle {colour}?"), (true,), max_tokens=1)
        try:
            choice = chat({**request, "logprobs": True, "top_logprobs": TOP_LOGPROBS})
        except ServerError as error:
            if _is_refusal(error):
                return Verdict("inconclusive", asked, error.message, doubt=_NO_SCORES)
            return Verdict("wrong", asked, error.message, error)
        tokens = read_top_tokens(choice.get("logprobs"))
        if (score := yes_share(tokens)) is None:
            said = "".join(_text_of(choice))
            doubt = _NO_SCORES if said and not tokens else _NO_YES_OR_NO
            return Verdict("inconclusive", asked, said, doubt=doubt)
        scores.append(score)
    answered = " and ".join(f"{score:.3f}" for score in scores)
    return Verdict("right" if scores[0] > scores[1] else "wrong", asked, answered)


def _position(chat: Chat) -> Verdict:
    """Bugs that scramble a picture's patches keep its colours and its rows, and lose its sides.

    A picture and its mirror image leave nothing to guess. One slip in four is forgiven.
    """
    verdicts: list[Verdict] = []
    for index, side in enumerate(("left", "right")):
        for row in (("red", "blue"), ("blue", "red")):
            verdict = _name_colour(chat, _POSITION.format(side=side), row, row[index])
            if verdict.error:
                return verdict
            verdicts.append(verdict)
        misses = [each for each in verdicts if each.outcome != "right"]
        if len(misses) <= index:
            return next(each for each in verdicts if each.outcome == "right")
    # A reply that names both colours may well be right, in more words than we can judge.
    mixed_up = [each for each in misses if len(_colours_in(each.answered)) == 1]
    if len(mixed_up) > 1:
        return replace(mixed_up[0], doubt=_NO_POSITIONS)
    return replace(misses[0], outcome="inconclusive", doubt=_NO_POSITIONS)


def _name_colour(chat: Chat, question: str, circles: tuple[str, ...], colour: str) -> Verdict:
    asked = f"{question} (It was {colour}.)"
    for max_tokens in (_BRIEF_TOKENS, _PATIENT_TOKENS):
        try:
            choice = chat(_request(question, circles, max_tokens))
        except ServerError as error:
            return Verdict("wrong", asked, error.message, error)
        content, reasoning = _text_of(choice)
        outcome = judge(colour, content, reasoning, choice.get("finish_reason") == "length")
        if outcome != "inconclusive":
            return Verdict(outcome, asked, content or reasoning)
    return Verdict(outcome, asked, content or reasoning, doubt=_CUT_OFF)


def _text_of(choice: dict[str, Any]) -> tuple[str, str]:
    message = choice.get("message") or {}
    reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
    return message.get("content") or "", reasoning


def _colours_in(text: str) -> set[str]:
    return {name for name, words in _ALSO_CALLED.items() if re.search(rf"(?i)\b({words})", text)}


def _is_refusal(error: ServerError) -> bool:
    cause = error.__cause__
    return isinstance(cause, httpx.HTTPStatusError) and cause.response.status_code in (400, 422)


def _request(question: str, circles: tuple[str, ...], max_tokens: int) -> dict[str, Any]:
    picture = {"type": "image_url", "image_url": {"url": _picture_url(circles)}}
    return {
        "messages": [{"role": "user", "content": [picture, {"type": "text", "text": question}]}],
        "temperature": 0,
        "max_tokens": max_tokens,
        "chat_template_kwargs": {"enable_thinking": False},
    }


def _picture_url(circles: tuple[str, ...]) -> str:
    """Circles of these colours in a row, from left to right."""
    from PIL import Image, ImageDraw

    picture, width = Image.new("RGB", (_SIDE, _SIDE), "white"), _SIDE // len(circles)
    for index, colour in enumerate(circles):
        centre = ((index + 0.5) * width, _SIDE / 2)
        radius = width / 2 - _MARGIN
        corners = [each + reach for reach in (-radius, radius) for each in centre]
        ImageDraw.Draw(picture).ellipse(corners, fill=COLOURS[colour])
    png = io.BytesIO()
    picture.save(png, "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
