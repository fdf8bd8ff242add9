"""Repeating the self-test while an engine serves, for `serve` and for the standalone gateway."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle

import httpx

from jetson_kit.backoff import Backoff
from jetson_kit.client import self_test
from jetson_kit.client.garbage import garbage, mixes_scripts, reads_as_english
from jetson_kit.client.self_test import Chat, Verdict
from jetson_kit.errors import ServerError
from jetson_kit.planning.limits import Vision

_RETRY_S = 5
_FIRST_COOLDOWN_S = 10
_SOUND_REPLIES = 3
_LONGEST_STRETCH = 5
_MOST_WORDLESS = 3


class HealthChecker:
    """Decides when the self-test is due, runs it, and keeps its last result.

    `passed` says that the engine has just passed it. `sparing` is for an engine that runs one
    request at a time, where each self-test holds up a client.
    """

    def __init__(
        self,
        every_s: float,
        *,
        passed: bool = False,
        sparing: bool = False,
        vision: Vision | None = None,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._every_s, self._sparing, self._now = every_s, sparing, now
        self._vision = vision or Vision()
        self._colours = cycle(self_test.COLOURS)
        self._cooldown = Backoff(_FIRST_COOLDOWN_S, every_s)
        self.fault: str | None
        self.start_over()
        if passed:
            self.fault, self._due = None, now() + every_s

    def start_over(self) -> None:
        """For an engine that went away: what it answered says nothing of the next one."""
        self.fault = "it has not had its self-test"
        self._due = self._tested = self._cooled = self._now()
        self._suspicious, self._sound_replies, self._wordless = False, 0, 0

    def observe(self, reply: str) -> None:
        """Take note of a reply to a client. This may be called from any thread."""
        # A scored check's reply is one token, which is too short to judge alone.
        if reply.strip():
            self._wordless = 0 if any(map(str.isalnum, reply)) else self._wordless + 1
        if garbage(reply) or mixes_scripts(reply) or self._wordless >= _MOST_WORDLESS:
            self._suspicious = True
        elif reads_as_english(reply):
            self._sound_replies += 1

    def is_due(self) -> bool:
        now = self._now()
        if self._suspicious and not self.fault:
            return now >= min(self._cooled, self._due)
        # Fluent replies can still be wrong, so they postpone the self-test only so far.
        if (
            now >= self._due
            and self._sparing
            and self._sound_replies >= _SOUND_REPLIES
            and not self.fault
        ):
            self._due = min(now + self._every_s, self._tested + _LONGEST_STRETCH * self._every_s)
            self._sound_replies = 0
        return now >= self._due

    def run(self, chat: Chat) -> Verdict:
        """The self-test, now. It waits for the engine, and a request that fails is `wrong`."""
        wait_s, suspicious = self._every_s, self._suspicious
        self._suspicious = False
        if self.fault:
            verdict = self_test.at_start(chat, self._vision)
        else:
            verdict = self_test.recheck(chat, next(self._colours))
        if verdict.error:
            wait_s = min(wait_s, _RETRY_S)
            if not self.fault and _is_busy(verdict.error):
                verdict = replace(verdict, outcome="inconclusive")
        self.fault = _fault(verdict)
        self._tested, self._sound_replies = self._now(), 0
        self._due = self._tested + wait_s
        # A client that asks for odd text must not keep the engine busy with self-tests.
        if suspicious:
            self._cooled = self._tested + self._cooldown.next_pause()
        else:
            self._cooldown.reset()
        return verdict

    def fault_of(self, chat: Chat) -> str | None:
        """Why the engine must get no requests, or None. Runs the self-test if it is due."""
        if self.is_due():
            self.run(chat)
        return self.fault


def _fault(verdict: Verdict) -> str | None:
    if verdict.outcome != "wrong":
        return None
    said = repr(verdict.answered[:200])
    if verdict.error:
        return f"its self-test request failed: {said}"
    return f"it fails the self-test and answers wrongly. Asked: {verdict.asked} It said {said}"


def _is_busy(error: ServerError) -> bool:
    cause = error.__cause__
    if isinstance(cause, httpx.HTTPStatusError):
        return cause.response.status_code == httpx.codes.TOO_MANY_REQUESTS
    return isinstance(cause, httpx.ReadTimeout)
