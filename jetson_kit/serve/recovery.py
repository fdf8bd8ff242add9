"""What to start after an engine has failed. Every such decision of `serve` is made here."""

from collections.abc import Callable

from jetson_kit.diagnose.diagnosis import Diagnosis
from jetson_kit.errors import EngineError, KitError, NotEnoughMemoryError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host.home import Home
from jetson_kit.planning.detect import Memory
from jetson_kit.planning.failures import MEMORY_NOISE, Failure, is_stopgap
from jetson_kit.planning.plan import Plan
from jetson_kit.planning.recover import MAX_STARTS, GiveUp, changes, recover
from jetson_kit.prepare.plans import with_advice
from jetson_kit.serve.better_plan import BetterPlan
from jetson_kit.serve.ladder import Ladder


class Recovery:
    """Of one round of starts. Without a ladder, only a lack of memory leads to another start."""

    def __init__(
        self,
        home: Home,
        emit: Emit,
        reclaim_memory: Callable[[Plan, Diagnosis], Memory],
        ladder: Ladder | None,
    ) -> None:
        self._home, self._emit, self._reclaim, self._ladder = home, emit, reclaim_memory, ladder
        self._failures: list[Failure] = []
        """Those since the last change of switch, image or engine."""

    def next_plan(self, failure: Failure) -> Plan:
        """A switch, another image, a plan for less memory, another engine, or else the error."""
        plan, diagnosis, ladder = failure.plan, failure.diagnosis, self._ladder
        self._failures.append(failure)
        may_go_on = diagnosis.memory or (ladder and diagnosis.switches)
        memory = self._reclaim(plan, diagnosis) if may_go_on else plan.memory
        if ladder:
            ladder.record(failure)
            if other := ladder.with_switch(failure) or ladder.on_other_image(failure):
                return self._afresh(other)
        resized = recover(self._failures, memory)
        if isinstance(resized, Plan):
            self._announce(failure, resized)
            return resized
        if ladder and (other := ladder.on_other_engine(failure)):
            return self._afresh(other)
        error = self._error(failure, resized, memory)
        raise ladder.with_attempts(error) if ladder else error

    def better_than(self, serving: Plan) -> Plan | None:
        """The plan that was given up for this one, if its cause may pass."""
        return self._failures[0].plan if is_stopgap(serving, self._failures) else None

    def _afresh(self, plan: Plan) -> Plan:
        self._failures = []
        return plan

    def _announce(self, failure: Failure, following: Plan) -> None:
        plan, summary = failure.plan, failure.diagnosis.summary
        count = f"Start {len(self._failures) + 1} of {MAX_STARTS}"
        self._emit(Note(f"{summary} {count}, with {changes(plan, following)}."))
        for caution in following.cautions:
            if caution not in plan.cautions:
                self._emit(WarningEvent(caution))

    def _error(self, failure: Failure, verdict: GiveUp, memory: Memory) -> KitError:
        diagnosis = failure.diagnosis
        if not diagnosis.memory:
            return EngineError(
                diagnosis.summary,
                evidence=[*diagnosis.evidence, "The whole log: jetson-cosmos logs"],
                next_step=diagnosis.remedy,
            )
        error = NotEnoughMemoryError(
            f"{diagnosis.summary} {verdict.reason}", evidence=diagnosis.evidence
        )
        return with_advice(error, self._home, failure.plan.job, memory)


def plan_for_restart(served: Plan, failure: Diagnosis, memory: Memory, better: BetterPlan) -> Plan:
    """After an engine that was ready has failed: a smaller plan, a better one, or the same."""
    smaller = recover([Failure(served, failure, oom_killed=True)], memory)
    if isinstance(smaller, Plan) and smaller.settings != served.settings:
        better.give_up(served)
        return smaller
    due = None if failure.memory else better.if_due()
    return due if due and memory.available >= due.memory.available - MEMORY_NOISE else served
