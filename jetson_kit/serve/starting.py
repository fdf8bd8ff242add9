"""Starting an engine until it passes the self-test, with other plans where a start fails."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from jetson_kit.client.self_test import Verdict
from jetson_kit.diagnose.diagnosis import Diagnosis
from jetson_kit.diagnose.milestones import phase_of
from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import ServerError
from jetson_kit.events import Emit, WarningEvent
from jetson_kit.host.caches import drop_caches
from jetson_kit.host.home import Home
from jetson_kit.host.systemd_notify import extend_start_timeout, in_a_unit
from jetson_kit.planning.detect import Memory
from jetson_kit.planning.failures import MEMORY_NOISE, Failure
from jetson_kit.planning.plan import Job, Plan
from jetson_kit.prepare.plans import memory_now
from jetson_kit.serve.clock import Clock
from jetson_kit.serve.instance import Instance
from jetson_kit.serve.ladder import Ladder
from jetson_kit.serve.launcher import Launcher
from jetson_kit.serve.phases import PhaseTimer
from jetson_kit.serve.recovery import Recovery
from jetson_kit.serve.task import Task

_POLL_S = 0.1
_INSPECT_EVERY_S = 2
_DYING_S = 5
_SETTLE_LIMIT_S = 60
_SETTLED_AFTER_S = 3
_BETWEEN_STARTS_S = 600


class Starter:
    def __init__(
        self,
        home: Home,
        emit: Emit,
        verify: bool = True,
        *,
        task: Task | None = None,
        launcher: Launcher | None = None,
        clock: Clock | None = None,
        on_phase: Callable[[Plan, str], None] = lambda plan, phase: None,
        on_failure: Callable[[Failure], None] = lambda failure: None,
    ) -> None:
        self.home, self.emit, self._verify = home, emit, verify
        self._task, self._clock = task or Task(), clock or Clock()
        self._launcher = launcher or Launcher(home)
        self._on_phase, self._on_failure = on_phase, on_failure
        self._told_of_caches, self._unit_dropped_caches = False, in_a_unit()

    def start(self, plan: Plan, ladder: Ladder | None = None) -> Instance:
        recovery = Recovery(self.home, self.emit, self.reclaim_memory, ladder)
        while isinstance(started := self._attempt(plan), Failure):
            self._on_failure(started)
            plan = recovery.next_plan(started)
        started.stands_in_for = recovery.better_than(plan)
        return started

    def start_once(self, plan: Plan, limit_s: float = math.inf) -> Instance | Diagnosis:
        """An engine that is ready, or why it is not, with nothing left of it."""
        started = self._attempt(plan, limit_s)
        return started.diagnosis if isinstance(started, Failure) else started

    def drop_caches(self, job: Job) -> None:
        target = job.target
        on_board = target.memory.shared and target.profile.hardware != "cpu" and not target.assumed
        # Our unit does it as root, but only before the first start.
        just_done, self._unit_dropped_caches = self._unit_dropped_caches, False
        if on_board and not (drop_caches() or just_done or self._told_of_caches):
            self._told_of_caches = True
            self.emit(
                WarningEvent(
                    "The page cache was not dropped, because that needs root, so the engine may "
                    "find less memory. jetson-cosmos setup offers a sudo rule for it."
                )
            )

    def reclaim_memory(self, plan: Plan, diagnosis: Diagnosis | None = None) -> Memory:
        """Wait until what an engine held is back, or until nothing more comes."""
        self.drop_caches(plan.job)
        must_settle = diagnosis is not None and diagnosis.step == "race"
        began = changed = self._clock.now()
        level = memory = memory_now(plan.job)
        while must_settle or memory.available < plan.memory.available - MEMORY_NOISE:
            now = self._clock.now()
            if abs(memory.available - level.available) > MEMORY_NOISE:
                level, changed = memory, now
            if now - changed > _SETTLED_AFTER_S or now - began > _SETTLE_LIMIT_S:
                break
            self._clock.sleep(0.25)
            memory = memory_now(plan.job)
        return memory

    def _attempt(self, plan: Plan, limit_s: float = math.inf) -> Instance | Failure:
        limit_s = min(limit_s, engine_of(plan.job).start_limit_s)
        extend_start_timeout(limit_s + _BETWEEN_STARTS_S)
        timer = PhaseTimer(self._clock, self.emit, partial(self._on_phase, plan))
        timer.enter(f"starting {plan.job.engine}")
        instance = self._launcher.start(plan, self._task, lambda line: timer.enter(phase_of(line)))
        ready = False
        try:
            diagnosis = self._wait_until_ready(instance, timer, limit_s)
            ready = diagnosis is None
            return Failure(plan, diagnosis, instance.oom_killed) if diagnosis else instance
        finally:
            timer.stop()
            if not ready:
                instance.remove()

    def _wait_until_ready(
        self, instance: Instance, timer: PhaseTimer, limit_s: float
    ) -> Diagnosis | None:
        self_test: Future[Verdict] | None = None
        next_inspection = 0.0
        while not (self_test and self_test.done()):
            if instance.log.ended.is_set() or timer.elapsed() > next_inspection:
                next_inspection = timer.elapsed() + _INSPECT_EVERY_S
                if ended := instance.running.exit():
                    return instance.explain_exit(ended, was_ready=False)
            if timer.elapsed() > limit_s:
                return instance.record(_too_slow(limit_s))
            timer.reassure()
            if self_test or not instance.probe.is_healthy():
                self._clock.sleep(_POLL_S / 4 if self_test else _POLL_S)
            elif not self._verify:
                return None
            else:
                timer.enter(self._task.self_test_phase)
                self_test = self._clock.in_background(partial(self._task.self_test, instance))
        return self._judge(instance, self_test)

    def _judge(self, instance: Instance, self_test: Future[Verdict]) -> Diagnosis | None:
        try:
            verdict = self_test.result()
        except ServerError as error:
            verdict = Verdict("wrong", self._task.self_test_request, error.message, error)
        if verdict.error:
            # An engine that dies on a request fails it a moment before it exits.
            self._clock.wait(instance.log.ended, _DYING_S)
            self._clock.sleep(_POLL_S * 5)
            if ended := instance.running.exit():
                return instance.explain_exit(ended, was_ready=False)
            if logged := instance.explain_from_log():
                return logged
        if verdict.outcome == "wrong":
            return instance.explain_failed_self_test(verdict.asked, verdict.answered)
        if verdict.outcome == "inconclusive":
            self.emit(WarningEvent(self._task.explain_inconclusive(verdict)))
        return None


def _too_slow(limit_s: float) -> Diagnosis:
    return Diagnosis(
        "start_timeout",
        f"The engine was not ready after {limit_s / 60:.0f} minutes.",
        "Read jetson-cosmos logs for where it stopped, and check for swapping with free -h.",
        switches=("eager", "other_image"),
    )
