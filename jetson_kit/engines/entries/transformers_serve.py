"""Usage: transformers_serve.py serve MODEL FLAGS...

Runs Transformers' own command, and adds the log probabilities that it ignores. They are given for
a reply of one token, which is what a score asks for. It knows releases 5.20 and 5.27.
"""

import copy
import inspect
from contextvars import ContextVar
from functools import wraps
from importlib import import_module
from typing import Any

_MOST_TOP_LOGPROBS = 20
_top_logprobs: ContextVar[int | None] = ContextVar("top_logprobs", default=None)


def likeliest_tokens(
    model: Any, processor: Any, inputs: dict[str, Any], count: int
) -> tuple[dict[str, Any], ...]:
    """Runs where the model is, in turn with its other work."""
    reuse_last_picture(model.base_model)
    on_device = {name: value.to(model.device) for name, value in inputs.items()}
    output = model.generate(
        **on_device,
        max_new_tokens=1,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    best = output.logits[0][0].float().log_softmax(-1).topk(count)
    texts = (processor.decode([token], skip_special_tokens=True) for token in best.indices.tolist())
    return tuple(
        {"token": text, "logprob": logprob, "bytes": list(text.encode())}
        for text, logprob in zip(texts, best.values.tolist(), strict=True)
    )


def reuse_last_picture(model: Any) -> None:
    """Rules ask about the same frame in turn, and encoding it is most of a score's work."""
    encode = getattr(model, "get_image_features", None)
    if encode is None or "get_image_features" in vars(model):
        return
    last_arguments: list[Any] = []
    last_features = None

    @wraps(encode)
    def encode_once(*args: Any, **kwargs: Any) -> Any:
        nonlocal last_arguments, last_features
        arguments = [*args, *kwargs, *kwargs.values()]
        if len(arguments) != len(last_arguments) or not all(map(_same, arguments, last_arguments)):
            last_features, last_arguments = encode(*args, **kwargs), arguments
        return copy.copy(last_features)

    model.get_image_features = encode_once


def _same(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    return bool(one.equal(other) if hasattr(one, "equal") else one == other)


def add_logprobs() -> None:
    handler = import_module("transformers.cli.serving.chat_completion").ChatCompletionHandler
    handle, generate = handler.handle_request, handler._non_streaming

    async def handle_request(self: Any, body: dict[str, Any], request_id: str) -> Any:
        one_token = (body.get("max_completion_tokens") or body.get("max_tokens")) == 1
        count = None
        if body.get("logprobs") and one_token and not body.get("stream"):
            del body["logprobs"]
            count = body.pop("top_logprobs", None) or 0
            if not (isinstance(count, int) and 0 <= count <= _MOST_TOP_LOGPROBS):
                refusal = f"top_logprobs must be a whole number from 0 to {_MOST_TOP_LOGPROBS}."
                raise import_module("fastapi").HTTPException(400, refusal)
        _top_logprobs.set(count)
        return await handle(self, body, request_id)

    async def reply(*args: Any, **kwargs: Any) -> Any:
        if (count := _top_logprobs.get()) is None:
            return await generate(*args, **kwargs)
        return await _scored(inspect.signature(generate).bind(*args, **kwargs).arguments, count)

    handler.handle_request, handler._non_streaming = handle_request, reply


async def _scored(call: dict[str, Any], count: int) -> dict[str, Any]:
    """`call` has the arguments of the handler's `_non_streaming`, by name."""
    inputs = dict(call["inputs"])
    if engine := call.get("engine"):
        name, work = engine.model_id, engine.submit(likeliest_tokens, inputs, count or 1)
    else:
        name, submit = call["model_id"], call["gen_manager"].async_submit
        work = submit(likeliest_tokens, call["model"], call["processor"], inputs, count or 1)
    tokens, prompt = await work, inputs["input_ids"].shape[-1]
    usage = import_module("openai.types").CompletionUsage(
        prompt_tokens=prompt, completion_tokens=1, total_tokens=prompt + 1
    )
    completion: dict[str, Any] = call["self"]._build_completion(
        call["request_id"], tokens[0]["token"], name, finish_reason="length", usage=usage
    )
    first = {**tokens[0], "top_logprobs": tokens[:count]}
    completion["choices"][0]["logprobs"] = {"content": [first]}
    return completion


if __name__ == "__main__":
    add_logprobs()
    import_module("transformers.cli.transformers").main()
