"""A chat reply, whole or streamed, in the shape of OpenAI's Responses API."""

import json
import secrets
import time
from collections.abc import Iterator

from jetson_kit.gateway.refusals import Json, RefusalError
from jetson_kit.gateway.replies import ChatFormat, as_events, event

_ECHOED: Json = {
    **dict.fromkeys(("instructions", "max_output_tokens", "temperature", "top_p", "metadata")),
    "text": {"format": {"type": "text"}},
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
}
_PREFIXES = {"reasoning": "rs", "message": "msg", "function_call": "fc"}
_TEXT_TYPES = {"reasoning": "reasoning_text", "message": "output_text"}


class ResponsesFormat(ChatFormat):
    """Serves one request. The last event repeats the whole reply, so its text is kept."""

    def __init__(self, request: Json, model: str) -> None:
        echo = {k: usual if request.get(k) is None else request[k] for k, usual in _ECHOED.items()}
        self._output: list[Json] = []
        self._response: Json = {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "in_progress",
            "output": self._output,
            "store": False,
            **dict.fromkeys(("error", "incomplete_details", "previous_response_id", "usage")),
            # A data URL among these fields is not sent back.
            **json.loads(json.dumps(echo, default=lambda _: None)),
        }
        self._sequence, self._is_cut = 0, False
        self._open: dict[int | str, int] = {}
        """The place in the output of each unfinished item, by its kind or its call's index."""

    def whole(self, document: Json) -> Json:
        self.events(as_events(document))
        return self._response

    def events(self, chat_events: bytes) -> bytes:
        written = []
        if not self._sequence:
            for kind in ("response.created", "response.in_progress"):
                written.append(self._event(kind, response=self._response))
        for line in filter(None, chat_events.split(b"\n")):
            data = line.removeprefix(b"data: ")
            written += self._finish() if data == b"[DONE]" else self._chunk(json.loads(data))
        return b"".join(written)

    def error(self, refusal: RefusalError) -> bytes:
        """Libraries raise on the `error` key, and the API's own fields stand beside it."""
        fields = {"code": refusal.code, "message": refusal.message, "param": refusal.param}
        return self._event("error", **fields, **refusal.body)

    def _chunk(self, chunk: Json) -> Iterator[bytes]:
        if usage := chunk.get("usage"):
            self._response["usage"] = _usage(usage)
        for choice in chunk["choices"][:1]:
            delta = choice.get("delta") or {}
            self._is_cut |= choice.get("finish_reason") == "length"
            yield from self._add_text("reasoning", delta.get("reasoning"))
            yield from self._add_text("message", delta.get("content"))
            for call in delta.get("tool_calls") or ():
                yield from self._add_call(call)

    def _add_text(self, kind: str, text: str | None) -> Iterator[bytes]:
        if not text:
            return
        if kind not in self._open:
            yield from self._begin_text(kind)
        place = self._open[kind]
        self._output[place]["content"][0]["text"] += text
        self.kept_bytes += len(text)
        yield self._about_text(place, "delta", delta=text)

    def _begin_text(self, kind: str) -> Iterator[bytes]:
        part: Json = {"type": _TEXT_TYPES[kind], "text": ""}
        if kind == "message":
            part["annotations"] = []
        fields: Json = {"role": "assistant"} if kind == "message" else {"summary": []}
        yield from self._begin(kind, {"type": kind, "content": [], **fields})
        self._output[-1]["content"].append(part)
        yield self._about(self._open[kind], "content_part.added", content_index=0, part=part)

    def _add_call(self, call: Json) -> Iterator[bytes]:
        index, function = call.get("index", 0), call.get("function") or {}
        if index not in self._open:
            names = {"call_id": call.get("id") or _new_id("call"), "name": function.get("name")}
            yield from self._begin(index, {"type": "function_call", "arguments": "", **names})
        place = self._open[index]
        item = self._output[place]
        item["name"] = item["name"] or function.get("name")
        if piece := function.get("arguments"):
            item["arguments"] += piece
            self.kept_bytes += len(piece)
            yield self._about(place, "function_call_arguments.delta", delta=piece)

    def _begin(self, key: int | str, item: Json) -> Iterator[bytes]:
        # Calls stay open until the end, since an engine may interleave their arguments.
        for kind in _TEXT_TYPES.keys() & self._open.keys():
            yield from self._end(kind, "completed")
        item |= {"id": _new_id(_PREFIXES[item["type"]]), "status": "in_progress"}
        place = self._open[key] = len(self._output)
        self._output.append(item)
        yield self._event("response.output_item.added", output_index=place, item=item)

    def _end(self, key: int | str, status: str) -> Iterator[bytes]:
        place = self._open.pop(key)
        item = self._output[place]
        item["status"] = status
        if item["type"] == "function_call":
            fields = {"name": item["name"], "arguments": item["arguments"]}
            yield self._about(place, "function_call_arguments.done", **fields)
        else:
            (part,) = item["content"]
            yield self._about_text(place, "done", text=part["text"])
            yield self._about(place, "content_part.done", content_index=0, part=part)
        yield self._event("response.output_item.done", output_index=place, item=item)

    def _finish(self) -> Iterator[bytes]:
        status = self._response["status"] = "incomplete" if self._is_cut else "completed"
        if self._is_cut:
            self._response["incomplete_details"] = {"reason": "max_output_tokens"}
        if not self._output:
            yield from self._begin_text("message")
        for key in list(self._open):
            yield from self._end(key, status)
        yield self._event(f"response.{status}", response=self._response)

    def _about_text(self, place: int, stage: str, **fields: object) -> bytes:
        kind = self._output[place]["type"]
        if kind == "message":
            fields["logprobs"] = []
        return self._about(place, f"{_TEXT_TYPES[kind]}.{stage}", content_index=0, **fields)

    def _about(self, place: int, name: str, /, **fields: object) -> bytes:
        item_id = self._output[place]["id"]
        return self._event(f"response.{name}", item_id=item_id, output_index=place, **fields)

    def _event(self, kind: str, /, **fields: object) -> bytes:
        document = {"type": kind, "sequence_number": self._sequence, **fields}
        self._sequence += 1
        return f"event: {kind}\n".encode() + event(document)


def _usage(chat: Json) -> Json:
    given, made = chat.get("prompt_tokens") or 0, chat.get("completion_tokens") or 0
    cached = (chat.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    reasoning = (chat.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    return {
        "input_tokens": given,
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
        "output_tokens": made,
        "output_tokens_details": {"reasoning_tokens": reasoning},
        "total_tokens": given + made,
    }


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(16)}"
