"""From a server's chunks to reasoning and an answer, whichever way it marks them. Pure."""

from typing import Any

from jetson_kit.client.answers import Answer, Piece, Usage

_OPEN, _CLOSE = "<think>", "</think>"


class Reply:
    """Feed it chunks. The pieces of each kind add up to that part of the final answer."""

    def __init__(self, think: bool) -> None:
        self._think = think
        self._content = ""
        self._field = ""
        self._finish_reason: str | None = None
        self._usage: Usage | None = None
        self._shown = {"reasoning": "", "answer": ""}
        self.began = False
        self.whole = False

    def feed(self, chunk: dict[str, Any]) -> list[Piece]:
        self._usage = _usage(chunk.get("usage")) or self._usage
        self.whole |= bool(chunk.get("done"))
        for choice in (chunk.get("choices") or [])[:1]:
            said = choice.get("delta") or choice.get("message") or {}
            self._content += said.get("content") or ""
            self._field += said.get("reasoning") or said.get("reasoning_content") or ""
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            self.began = True
            self.whole |= "message" in choice or self._finish_reason is not None
        return self._news(*self._so_far())

    def finish(self) -> tuple[list[Piece], Answer]:
        tagged, answer = _split(self._content)
        reasoning = self._field + (tagged or "")
        finish_reason = self._finish_reason or "stop"
        # vLLM's parser calls everything reasoning until it meets </think>, and a model may
        # forget that tag. Only a thought that was cut off is really without an answer.
        thought_cut_off = finish_reason == "length" and (self._think or tagged is not None)
        if not answer.strip() and _CLOSE not in self._content and not thought_cut_off:
            reasoning, answer = "", reasoning
        whole = Answer(answer.strip(), reasoning.strip() or None, finish_reason, self._usage)
        return self._news(reasoning, answer), whole

    def _so_far(self) -> tuple[str, str]:
        """The reasoning and the answer, as far as later text cannot change them."""
        content = self._content.lstrip()
        if not content:
            return self._field if self._think else "", ""
        if _OPEN.startswith(content):
            return self._field, ""
        tagged, answer = _split(content)
        if _CLOSE in content:
            return self._field + (tagged or ""), answer
        if tagged is not None:
            return self._field + _before_tag(tagged), ""
        # A chat template may have opened the think block itself.
        undecided = self._think and not self._field
        return self._field, "" if undecided else _before_tag(answer)

    def _news(self, reasoning: str, answer: str) -> list[Piece]:
        pieces = []
        for piece in (Piece("reasoning", reasoning.strip()), Piece("answer", answer.strip())):
            shown = self._shown[piece.kind]
            if piece.text and piece.text != shown:
                # After an unasked-for thought with no opening tag, the answer starts afresh.
                fresh = not piece.text.startswith(shown)
                pieces.append(
                    Piece(piece.kind, "\n" + piece.text if fresh else piece.text[len(shown) :])
                )
                self._shown[piece.kind] = piece.text
        return pieces


def _split(content: str) -> tuple[str | None, str]:
    text = content.lstrip()
    if not text.startswith(_OPEN) and _CLOSE not in text:
        return None, text
    reasoning, _, answer = text.removeprefix(_OPEN).partition(_CLOSE)
    return reasoning, answer


def _before_tag(text: str) -> str:
    """Hold back what may be the start of a closing tag."""
    start = text.rfind("<")
    return text[:start] if start >= 0 and _CLOSE.startswith(text[start:]) else text


def _usage(counts: Any) -> Usage | None:
    try:
        prompt, completion = int(counts["prompt_tokens"]), int(counts["completion_tokens"])
    except (KeyError, TypeError, ValueError):
        return None
    return Usage(prompt, completion, prompt + completion)
