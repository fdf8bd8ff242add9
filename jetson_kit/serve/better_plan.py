"""When to try again a plan that was given up for a lack of memory, which may have passed."""

from jetson_kit.backoff import Backoff
from jetson_kit.gateway.settings import Activity
from jetson_kit.planning.failures import MEMORY_NOISE
from jetson_kit.planning.plan import Plan
from jetson_kit.prepare.plans import memory_now
from jetson_kit.serve.clock import Clock

_FIRST_WAIT_S = 15 * 60
_LONGEST_WAIT_S = 24 * 60 * 60
_IDLE_S = 5 * 60
_LONGEST_WAIT_FOR_IDLE_S = 6 * 60 * 60


class BetterPlan:
    def __init__(self, clock: Clock) -> None:
        self.plan: Plan | None = None
        self._clock = clock
        self._waits = Backoff(_FIRST_WAIT_S, _LONGEST_WAIT_S, factor=4)
        self._due = 0.0
        self._needs_available = 0

    def give_up(self, plan: Plan) -> None:
        """Each time, the wait before the next try grows."""
        self.plan = self.plan or plan
        self._due = self._clock.now() + self._waits.next_pause()

    def on_ready(self, serving: Plan) -> None:
        if self.plan and serving.settings == self.plan.settings:
            self.plan = None
        elif self.plan:
            # What other programs have taken since the better plan was made must come back.
            taken = self.plan.memory.available - serving.memory.available
            self._needs_available = memory_now(serving.job).available + taken - MEMORY_NOISE

    def if_due(self) -> Plan | None:
        """For a restart that happens anyway."""
        return self.plan if self._clock.now() >= self._due else None

    def is_worth_a_restart(self, activity: Activity) -> bool:
        """A restart takes minutes, so it waits for a quiet time. A watch never leaves one."""
        plan, now = self.if_due(), self._clock.now()
        is_quiet = now - activity.last_progress >= _IDLE_S
        is_overdue = now - self._due >= _LONGEST_WAIT_FOR_IDLE_S
        if plan is None or activity.in_flight or not (is_quiet or is_overdue):
            return False
        return memory_now(plan.job).available >= self._needs_available
