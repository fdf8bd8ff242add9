"""The model that rules are tested on: which one it is, and its answers, each asked only once."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from jetson_kit.client.api import Client
from jetson_kit.client.errors import ServerUnavailableError
from jetson_kit.errors import ServerError
from jetson_kit.evaluation.saved_answers import SavedAnswers, model_entry, server_identity
from jetson_kit.events import Emit, Note, ignore
from jetson_kit.host.home import Home
from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.checking.clues import log_odds
from jetson_kit.watch.settings import Rule

_SPOT_CHECKS = 2
# In log odds. A GPU's rounding moves a score by less.
_SAME_SCORE = 0.5


@dataclass(frozen=True)
class Setup:
    """What a score depends on, beside the rule and the picture."""

    model: str
    engine: str
    most_pixels: int | None

    def pixels_for(self, rule: Rule) -> int:
        return min(rule.max_pixels, self.most_pixels or rule.max_pixels)


def setup_of(entry: dict[str, Any], name: str) -> Setup:
    """From an entry of `/v1/models`. Only the kit's gateway gives `weights` and `engine`."""
    limits = entry.get("limits")
    pixels = limits.get("max_image_pixels") if isinstance(limits, dict) else None
    name, root = str(entry.get("id") or name), entry.get("root")
    return Setup(
        str(entry.get("weights") or (f"{name} ({root})" if root and root != name else name)),
        str(entry.get("engine") or entry.get("owned_by") or "unknown"),
        pixels if isinstance(pixels, int) and pixels > 0 else None,
    )


def current_setup(url: str | None, name: str | None) -> Setup:
    with Client(url, model=name, timeout=30) as client:
        return setup_of(model_entry(url, client.model), client.model)


@dataclass(frozen=True)
class TimedAnswer:
    judgement: Judgement
    seconds: float | None = None
    was_first: bool = True
    """Whether the picture was new to the server. Further questions reuse its work on it."""


def _agree(new: Judgement, old: Judgement) -> bool:
    if new.score is None or old.score is None:
        return (new.score, new.verdict) == (old.score, old.verdict)
    return abs(log_odds(new.score) - log_odds(old.score)) < _SAME_SCORE


class ModelUnderTest:
    """For up to `wait` seconds, a server that is starting is waited for."""

    def __init__(
        self,
        home: Home,
        url: str | None,
        name: str | None = None,
        *,
        wait: float = 0.0,
        fresh: bool = False,
        emit: Emit = ignore,
    ) -> None:
        self.home, self.reused = home, 0
        self._url, self._wait, self._emit = url, wait, emit
        with ExitStack() as stack:
            self.client = stack.enter_context(Client(url, model=name, wait=wait, emit=emit))
            self.name = self.client.model
            entry = model_entry(url, self.name)
            self.setup = setup_of(entry, self.name)
            path, server = home.state / "eval/answers.db", server_identity(url, self.name)
            self.saved = stack.enter_context(closing(SavedAnswers(path, server, fresh=fresh)))
            self._open = stack.pop_all()
        # Another server may have changed its model and still describe it in the same words.
        self._spot_checks = 0 if "weights" in entry else _SPOT_CHECKS

    def __enter__(self) -> "ModelUnderTest":
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def answer(self, key: object, ask: Callable[[], Judgement], is_first: bool) -> TimedAnswer:
        fields = self.saved.recall(key)
        known = TimedAnswer(Judgement(*fields[:3]), *fields[3:]) if fields else None
        if known and not self._spot_checks:
            self.reused += 1
            return known
        started = time.monotonic()
        new = ask()
        answer = TimedAnswer(new, round(time.monotonic() - started, 4), is_first)
        self._confirm_setup()
        if known:
            self._spot_checks -= 1
            if _agree(new, known.judgement):
                return known
            self._spot_checks = 0
            self.saved.forget()
            self._emit(Note("The model answers differently, so no saved answer is used."))
        if new.verdict != "unknown":
            self.saved.remember(key, [new.answer, new.score, new.reason, answer.seconds, is_first])
        return answer

    def once(self, key: object, ask: Callable[[], list[Any]]) -> list[Any]:
        """For what the model gives beside a check's answer."""
        if (found := self.saved.recall(key)) is None:
            found = ask()
            self._confirm_setup()
            self.saved.remember(key, found)
        return found

    def _confirm_setup(self) -> None:
        """The client follows a `switch` in silence, and that would mix two models' scores."""
        try:
            entry = model_entry(self._url, self.name)
        except ServerUnavailableError:
            self.client.wait_until_ready(self._wait)
            entry = model_entry(self._url, self.name)
        if setup_of(entry, self.name) != self.setup:
            raise ServerError(
                "The server changed its model, engine or picture size during the test.",
                next_step="run the test again",
            )
