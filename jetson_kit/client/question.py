"""From a question to the body of a chat request. Pure."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jetson_kit.client.scores import TOP_LOGPROBS
from jetson_kit.client.served import Served
from jetson_kit.errors import UsageError

Part = dict[str, Any]

MAX_PROMPT_CHARACTERS = 1_000_000
BEST_FPS = 4.0
_SYSTEM = "You are a helpful assistant."
# Cosmos reasons only when the prompt ends in this format, which it was trained on
# (nvidia-cosmos/cosmos-reason2, Apache-2.0).
_THINK_FORMAT = (
    "Answer the question using the following format:\n\n<think>\nYour reasoning.\n</think>\n\n"
    "Write your final answer immediately after the </think> tag."
)
_THINK_SAMPLING = {"temperature": 0.6, "top_p": 0.95, "top_k": 20, "presence_penalty": 0.0}
_PLAIN_SAMPLING = {"temperature": 0.7, "top_p": 0.8, "top_k": 20, "presence_penalty": 1.5}
_LONGEST_REPLY = 4096
_TEMPLATE_TOKENS, _TURN_TOKENS = 40, 12
_EXTRAS = ("top_k", "chat_template_kwargs")


@dataclass(frozen=True)
class Question:
    prompt: str
    think: bool = False
    schema: Mapping[str, Any] | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    fps: float | None = None
    constrain: bool = True
    """Whether to ask the engine to decode under the schema."""
    show_schema: bool | None = None
    """Whether the prompt quotes the schema. None: where that helps."""
    scored: bool = False
    """Whether to ask for the first token's log probabilities."""
    system: str | None = None
    history: tuple[tuple[str, str], ...] | None = None
    """In a conversation: the earlier questions, each with its answer."""

    def __post_init__(self) -> None:
        if not self.prompt.strip():
            raise UsageError(
                "The prompt is empty.", next_step='write a question, such as "What do you see?"'
            )
        if len(self.prompt) > MAX_PROMPT_CHARACTERS:
            raise UsageError("The prompt is over a million characters.", next_step="shorten it")
        if self.max_tokens is not None and self.max_tokens < 1:
            raise UsageError("max_tokens must be at least 1.")
        if self.temperature is not None and not 0 <= self.temperature <= 2:
            raise UsageError("The temperature must be between 0 and 2.")
        if self.fps is not None and not 0.001 <= self.fps <= 30:
            raise UsageError("fps must be between 0.001 and 30.")

    @property
    def constrained(self) -> bool:
        # A grammar would forbid the think block.
        return self.schema is not None and self.constrain and not self.think


def text_part(text: str) -> Part:
    return {"type": "text", "text": text}


def has_video(media: list[Part]) -> bool:
    return any(part["type"] == "video_url" for part in media)


def wording(question: Question, served: Served) -> str:
    paragraphs = [question.prompt]
    if question.schema is not None:
        schema = json.dumps(question.schema, separators=(",", ":"), ensure_ascii=False)
        if _shows_schema(question, served, schema):
            paragraphs.append(f"Reply only with JSON that follows this schema: {schema}")
    if question.think:
        paragraphs.append(_THINK_FORMAT)
    return "\n\n".join(paragraphs)


def media_tokens(question: Question, served: Served) -> int | None:
    """The tokens left for pictures once the text and a reply have room. None: not known."""
    if served.context is None:
        return None
    reply = min(
        question.max_tokens or (_LONGEST_REPLY if question.think else 512),
        served.context // (2 if question.think else 4),
    )
    text = _guess_tokens((question.system or "") + wording(question, served)) + _TEMPLATE_TOKENS
    history = 0 if question.history is None else _history_tokens(served)
    return max(served.context - text - history - reply, 0)


def chat_body(question: Question, served: Served, media: list[Part]) -> dict[str, Any]:
    turns: list[dict[str, Any]] = []
    for asked, answered in _recent_turns(question, served):
        turns += [_user_turn(asked), {"role": "assistant", "content": answered}]
    turns.append(_user_turn(wording(question, served)))
    # Old turns are dropped, and the media never. Coming first, they stay in the prefix cache.
    turns[0]["content"][:0] = media
    system_prompt = question.system or (_SYSTEM if served.is_cosmos else None)
    system = [{"role": "system", "content": system_prompt}] if system_prompt else []
    streams = served.streams and not question.scored
    body: dict[str, Any] = {
        "model": served.name,
        "messages": [*system, *turns],
        "stream": streams,
        # Cosmos 3 thinks by default, and vLLM's reasoning parser reads this too.
        "chat_template_kwargs": {"enable_thinking": question.think},
        **_sampling(question, served),
    }
    if question.scored and served.gives_logprobs:
        body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
    if streams and served.takes_stream_options:
        body["stream_options"] = {"include_usage": True}
    if max_tokens := _max_tokens(question, served):
        body["max_tokens"] = max_tokens
    if has_video(media):
        # The clip is sampled already. Left alone, the processor would thin it to 2 a second.
        body["mm_processor_kwargs"] = {"fps": question.fps or BEST_FPS, "do_sample_frames": False}
    if question.constrained:
        format_ = {"name": "answer", "schema": question.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": format_}
    return {key: value for key, value in body.items() if served.takes_extras or key not in _EXTRAS}


def _user_turn(text: str) -> dict[str, Any]:
    return {"role": "user", "content": [text_part(text)]}


def _history_tokens(served: Served) -> int:
    return (served.context or _LONGEST_REPLY) // 4


def _recent_turns(question: Question, served: Served) -> list[tuple[str, str]]:
    """As many as have room. The newest is shortened if it has none."""
    room, turns = _history_tokens(served), list[tuple[str, str]]()
    for asked, answered in reversed(question.history or ()):
        if (cost := _guess_tokens(asked + answered) + _TURN_TOKENS) > room:
            shortened = (_shortened(asked, room // 4), _shortened(answered, room // 2))
            return turns or [shortened]
        turns.insert(0, (asked, answered))
        room -= cost
    return turns


def _shortened(text: str, tokens: int) -> str:
    return text.encode(errors="replace")[: 3 * tokens].decode(errors="ignore")


def _shows_schema(question: Question, served: Served, schema: str) -> bool:
    if question.show_schema is not None:
        return question.show_schema
    if not question.constrained or served.context is None:
        return True
    # The engine enforces the format, and a very small model copies its answer from a schema.
    helps = served.is_cosmos or '"description":' in schema
    return helps and _guess_tokens(schema) <= served.context // 4


def _sampling(question: Question, served: Served) -> dict[str, Any]:
    if question.think:
        sampling = _THINK_SAMPLING
    elif served.is_cosmos and question.schema is None and question.temperature != 0:
        sampling = _PLAIN_SAMPLING
    else:
        # A presence penalty would fight JSON's repeated keys, and other models were not tuned so.
        sampling = {"temperature": 0.0}
    if question.temperature is None:
        return sampling
    return {**sampling, "temperature": question.temperature}


def _max_tokens(question: Question, served: Served) -> int | None:
    """None gives the reply all that is left of the context; bare vLLM refuses a number past it."""
    if served.context is None:
        return question.max_tokens or _LONGEST_REPLY
    if question.max_tokens is None:
        return _LONGEST_REPLY if served.limits and served.context > _LONGEST_REPLY else None
    return question.max_tokens if question.max_tokens < served.context else None


def _guess_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // 3 + 1
