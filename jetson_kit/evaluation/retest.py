"""Testing a fitted rule again on its saved labels, once another model or engine answers."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from jetson_kit.errors import InputError, KitError
from jetson_kit.events import Emit, Event, Note, WarningEvent
from jetson_kit.host.home import Home
from jetson_kit.watch.history.retests import Retest, Retests
from jetson_kit.watch.threads import start_thread

if TYPE_CHECKING:
    from jetson_kit.evaluation.model import ModelUnderTest, Setup
    from jetson_kit.watch.events import Listener, WatchEvent
    from jetson_kit.watch.settings import Rule, WatchSettings

LOOK_EVERY_S = 30.0

# One more wrong answer in forty is no news.
_WORSE_BY = 0.03


class _StoppedError(Exception):
    pass


def what_changed(rule: "Rule", setup: "Setup") -> str | None:
    """None for a rule that runs as it was fitted, or that never was."""
    if not (fitted := rule.fitted):
        return None
    changes = [
        f"the {what} is {now} instead of {before}"
        for what, before, now in (
            ("model", fitted.model, setup.model),
            ("engine", fitted.engine, setup.engine),
            ("largest picture", f"{fitted.pixels}", f"{setup.pixels_for(rule)}"),
        )
        if before != now
    ]
    if not changes:
        return None
    return f"Since the rule {rule.name} was fitted, {', and '.join(changes)}."


def how_much_worse(rule: "Rule", right: float) -> str | None:
    """`right` is its balanced accuracy today."""
    if not rule.fitted or right >= rule.fitted.right - _WORSE_BY:
        return None
    return (
        f"The rule {rule.name} got worse: it is right on {right:.0%} of its labels, "
        f"and was right on {rule.fitted.right:.0%}."
    )


@contextmanager
def retesting(home: Home, emit: Emit) -> Iterator["Listener"]:
    """A listener for the rule engine. Its questions wait behind those of live checks."""
    retester = _Retester(home, emit)
    try:
        yield retester.on_event
        retester.finish()
    finally:
        retester.stop()


class _Retester:
    def __init__(self, home: Home, emit: Emit) -> None:
        self._home, self._emit = home, emit
        self._settings: WatchSettings | None = None
        self._watcher = ""
        self._thread: threading.Thread | None = None
        self._wake = threading.Event()
        self._is_last_round = self._is_stopped = self._reads_files = False
        self._told: set[str] = set()

    def on_event(self, event: "WatchEvent") -> None:
        from jetson_kit.watch.events import CheckResult, RulesApplied
        from jetson_kit.watch.run import watcher_name

        if isinstance(event, CheckResult):
            self._reads_files = event.is_file
        elif isinstance(event, RulesApplied):
            self._settings = event.settings
            self._watcher = self._watcher or watcher_name(event.settings)
            self._wake.set()
            self._thread = self._thread or start_thread(self._run, "retest")

    def finish(self) -> None:
        """Somebody who watched a file should learn whether its answers can be trusted."""
        if self._thread and self._reads_files:
            self._is_last_round = True
            self._wake.set()
            self._thread.join()

    def stop(self) -> None:
        self._is_stopped = True
        self._wake.set()

    def _run(self) -> None:
        while not self._is_stopped and (settings := self._settings):
            self._wake.clear()
            is_last = self._is_last_round
            # The watch itself reports a server that is away, or a disk that is full.
            with suppress(KitError, OSError, _StoppedError):
                self._look(settings)
            if is_last:
                return
            self._wake.wait(LOOK_EVERY_S)

    def _look(self, settings: "WatchSettings") -> None:
        retests = Retests(self._home, self._watcher)
        for rule in settings.rule:
            if (known := retests.of(rule.name)) and known.digest != _digest(rule):
                retests.remove(rule.name)
        if not (rules := [rule for rule in settings.rule if rule.fitted and rule.alert]):
            return
        from jetson_kit.evaluation.model import ModelUnderTest, current_setup
        from jetson_kit.media.addresses import expand

        url = settings.url and expand(settings.url)
        setup = current_setup(url, settings.model)
        for rule in rules:
            if (known := retests.of(rule.name)) and known.setup != repr(setup):
                retests.remove(rule.name)
                known = None
            if not known and (change := what_changed(rule, setup)):
                with ModelUnderTest(self._home, url, settings.model) as model:
                    known = self._test(rule, change, model) if model.setup == setup else None
                if known:
                    retests.put(known)
            if known and known.worse:
                self._tell(WarningEvent(known.worse))

    def _test(self, rule: "Rule", change: str, model: "ModelUnderTest") -> Retest | None:
        from jetson_kit.evaluation.fitted import saved_cases
        from jetson_kit.evaluation.run import evaluate

        def stop_if_asked(_: Event) -> None:
            if self._is_stopped:
                raise _StoppedError

        refit = "Fit it again with jetson-cosmos eval --improve, or teach it in the dashboard."
        cases, every_s = saved_cases(self._home, rule)
        untested = WarningEvent(f"{change} Its labelled files are not here to test it. {refit}")
        if not cases:
            self._tell(untested)
            return None
        self._tell(Note(f"{change} Testing it again on {len(cases)} labelled files."))
        try:
            (tested,) = evaluate([cases], model, every_s=every_s, emit=stop_if_asked).rules
        except InputError:
            self._tell(untested)
            return None
        right = tested.result.current.balanced_accuracy
        if worse := how_much_worse(rule, right):
            worse = f"{worse} {change} {refit}"
        else:
            self._emit(Note(f"The rule {rule.name} is still right on {right:.0%} of its labels."))
        return Retest(rule.name, _digest(rule), repr(model.setup), worse)

    def _tell(self, event: Note | WarningEvent) -> None:
        if event.text not in self._told:
            self._told.add(event.text)
            self._emit(event)


def _digest(rule: "Rule") -> str:
    return hashlib.sha256(ascii(rule).encode()).hexdigest()[:16]
