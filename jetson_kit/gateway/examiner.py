"""The question with the known answer, for an engine that the kit cannot restart."""

import time
from itertools import cycle

import httpx

from jetson_kit.client import known_answer
from jetson_kit.errors import ServerError

_TIMEOUT = httpx.Timeout(10 * 60, connect=10)


class Examiner:
    def __init__(self, http: httpx.Client, every_s: float) -> None:
        self._http, self._every_s = http, every_s
        self._colours = cycle(known_answer.COLOURS)
        self._asked: float | None = None
        self._fault: str | None = None

    def start_over(self) -> None:
        """For an engine that went away: what it answered says nothing of the next one."""
        self._asked = None

    def fault_of(self, model: str) -> str | None:
        """What was wrong with its last answer. It is asked again when that is due."""
        if self._asked is None or time.monotonic() - self._asked >= self._every_s:
            self._fault = self._ask(model, trusted=self._asked is not None and not self._fault)
            self._asked = time.monotonic()
        return self._fault

    def _ask(self, model: str, trusted: bool) -> str | None:
        chat = known_answer.chat_over(self._http, model, _TIMEOUT)
        try:
            if trusted:
                verdict = known_answer.recheck(chat, next(self._colours))
            else:
                verdict = known_answer.check(chat)
        except ServerError as error:
            # A long queue is no wrong answer.
            if trusted and isinstance(error.__cause__, httpx.ReadTimeout):
                return None
            return f"it failed a question about a picture: {error.message[:200]!r}"
        if verdict.outcome == "wrong":
            return f"it answers wrongly. Asked: {verdict.asked} It said {verdict.answered[:200]!r}"
        return None
