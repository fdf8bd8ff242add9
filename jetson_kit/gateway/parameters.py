"""Which of a request's parameters reach the engine. Some legal ones end vLLM, or hold it for hours.

A parameter passes only if it is listed here. The figures are vLLM's where it has any, and otherwise
wide enough for any real use.
"""

from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

from jetson_kit.gateway.payloads import all_media
from jetson_kit.gateway.refusals import Json, invalid
from jetson_kit.planning.limits import Limits

_INT32, _INT64 = 2**31 - 1, 2**63 - 1
_MOST_WORDS, _LONGEST_WORD = 256, 1000


class _Bound(NamedTuple):
    holds: Callable[[object], bool]
    words: str


def _number(least: float, most: float) -> _Bound:
    return _Bound(
        lambda value: isinstance(value, int | float) and least <= value <= most,
        f"a number from {least} to {most}",
    )


def _are_token_ids(value: object) -> bool:
    return isinstance(value, list) and all(type(n) is int and 0 <= n <= _INT32 for n in value)


def _are_words(value: object) -> bool:
    words = value if isinstance(value, list) else [value]
    return len(words) <= _MOST_WORDS and all(
        isinstance(word, str) and len(word) <= _LONGEST_WORD for word in words
    )


def _are_biases(value: object) -> bool:
    return isinstance(value, dict) and all(map(_number(-100, 100).holds, value.values()))


_TOKEN_IDS = _Bound(_are_token_ids, "a list of token ids")
_WORDS = _Bound(_are_words, f"at most {_MOST_WORDS} texts of up to {_LONGEST_WORD} characters")
_BOUNDED = {
    "temperature": _number(0, 100),
    "top_p": _number(0, 1),
    "min_p": _number(0, 1),
    "top_k": _number(-1, _INT32),
    "presence_penalty": _number(-2, 2),
    "frequency_penalty": _number(-2, 2),
    "repetition_penalty": _number(0.01, 100),
    "seed": _number(-_INT64, _INT64),
    "min_tokens": _number(0, _INT32),
    "logprobs": _number(0, 20),
    "top_logprobs": _number(0, 20),
    "logit_bias": _Bound(_are_biases, "an object with values from -100 to 100"),
    "stop": _WORDS,
    "bad_words": _WORDS,
    "stop_token_ids": _TOKEN_IDS,
    "allowed_token_ids": _TOKEN_IDS,
}
# Harmless, or checked where they are used.
_PASSED = {
    *("model", "messages", "prompt", "max_tokens", "n", "stream", "stream_options", "user"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format", "structured_outputs"),
    *("echo", "suffix", "ignore_eos", "truncate_prompt_tokens", "cache_salt", "priority"),
    *("mm_processor_kwargs", "media_io_kwargs", "chat_template_kwargs", "documents"),
    *("add_generation_prompt", "continue_final_message", "add_special_tokens"),
    *("skip_special_tokens", "spaces_between_special_tokens", "include_stop_str_in_output"),
    *("return_token_ids", "return_tokens_as_token_ids", "repetition_detection"),
    *("reasoning_effort", "include_reasoning", "thinking_token_budget"),
    # Those of llama.cpp and of the NIM.
    *("cache_prompt", "grammar", "json_schema", "repeat_penalty", "repeat_last_n", "typical_p"),
    *("nvext", "guided_json", "guided_regex", "guided_choice", "guided_grammar"),
}
_ALL_LOGITS = "it takes memory for every token of the prompt, which the plan does not have"
_MANY_SEQUENCES = "it runs many sequences in one place of the queue"
_RUNS_CODE = "it changes what the engine runs"
_REFUSED = {
    "prompt_logprobs": _ALL_LOGITS,
    "use_beam_search": _MANY_SEQUENCES,
    **dict.fromkeys(("chat_template", "logits_processors", "prompt_embeds"), _RUNS_CODE),
    **dict.fromkeys(("kv_transfer_params", "vllm_xargs"), _RUNS_CODE),
}


def screen_parameters(payload: Json, limits: Limits, is_chat: bool) -> list[str]:
    """Refuses what is unsafe, and removes what is unknown. Returns the notes for the header."""
    for name, value in payload.items():
        if name in _REFUSED and _is_set(value):
            raise invalid(f"`{name}` is not served: {_REFUSED[name]}. Leave it out.", name)
        if name in _BOUNDED and value is not None and not _BOUNDED[name].holds(value):
            raise invalid(f"`{name}` must be {_BOUNDED[name].words}.", name)
    _refuse_unsafe_pairs(payload, is_chat)
    _refuse_too_many_sequences(payload, limits, is_chat)
    unknown = [name for name in payload if name not in _PASSED and name not in _BOUNDED]
    named = [quote(name[:40], errors="replace") for name in unknown if _is_set(payload.pop(name))]
    return [f"unknown parameters left out: {', '.join(named[:8])}"] if named else []


def _is_set(value: object) -> bool:
    """0 counts: `prompt_logprobs: 0` costs as much as any other number."""
    return value is not None and value is not False and value not in ("", [], {})


def _refuse_unsafe_pairs(payload: Json, is_chat: bool) -> None:
    if payload.get("echo") and (is_chat or payload.get("logprobs") is not None):
        where = "in a chat" if is_chat else "with `logprobs`"
        raise invalid(f"`echo` is not served {where}: {_ALL_LOGITS}. Leave it out.", "echo")
    if payload.get("stop_token_ids") and payload.get("min_tokens"):
        raise invalid(
            "`stop_token_ids` is not served with `min_tokens`, because an id outside the "
            "vocabulary would end the engine. Use `stop`.",
            "stop_token_ids",
        )
    if is_chat and payload.get("truncate_prompt_tokens") and all_media(payload):
        raise invalid(
            "`truncate_prompt_tokens` could cut a picture in two. Leave it out: a long chat is "
            "shortened anyway.",
            "truncate_prompt_tokens",
        )
    if {"chat_template", "tokenize"} & set(payload.get("chat_template_kwargs") or ()):
        raise invalid(
            "`chat_template_kwargs` may not hold `chat_template` or `tokenize`.",
            "chat_template_kwargs",
        )


def _refuse_too_many_sequences(payload: Json, limits: Limits, is_chat: bool) -> None:
    counts = {name: payload.get(name) for name in ("n", "best_of")}
    for name, count in counts.items():
        if count is not None and (type(count) is not int or count < 1):
            raise invalid(f"`{name}` must be a whole number of at least 1.", name)
    name = max(counts, key=lambda each: counts[each] or 1)
    prompts = 1 if is_chat else _count_prompts(payload["prompt"])
    if (asked := prompts * (counts[name] or 1)) > limits.max_num_seqs:
        name = "prompt" if prompts > 1 else name
        raise invalid(
            f"`{name}` asks for {asked} answers, and this server makes {limits.max_num_seqs} at a "
            "time. Send a request for each.",
            name,
        )


def _count_prompts(prompt: str | list[object]) -> int:
    if isinstance(prompt, str) or _are_token_ids(prompt):
        return 1
    if not all(isinstance(each, str) or _are_token_ids(each) for each in prompt):
        raise invalid("`prompt` must hold texts, or token ids of 0 or more.", "prompt")
    return len(prompt)
