"""Keeping one engine in service behind the gateway, until `serve` is told to stop."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from jetson_kit.backoff import Backoff
from jetson_kit.diagnose.diagnosis import Diagnosis
from jetson_kit.errors import HostError, KitError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.gateway.server import Gateway
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.learned import save_learned
from jetson_kit.host.server_record import ServerRecord
from jetson_kit.planning.plan import Choices, Job, Plan
from jetson_kit.planning.recover import changes
from jetson_kit.planning.remember import learn
from jetson_kit.planning.workarounds import Workaround
from jetson_kit.prepare import jobs
from jetson_kit.prepare.plan_document import plan_document
from jetson_kit.prepare.plans import plan_job, warnings_of
from jetson_kit.serve.better_plan import BetterPlan
from jetson_kit.serve.clock import Clock
from jetson_kit.serve.instance import Instance, remove_leftovers
from jetson_kit.serve.ladder import Consent, Ladder
from jetson_kit.serve.launcher import Launcher
from jetson_kit.serve.recovery import plan_for_restart
from jetson_kit.serve.reporting import ServerState
from jetson_kit.serve.starting import Starter
from jetson_kit.serve.task import Task
from jetson_kit.serve.watchdog import Watchdog, WatchdogConfig

PAUSED_FOR_TUNE = "paused for tune"
_FIRST_PAUSE_S = 2
_LONGEST_PAUSE_S = 300
_LONGEST_PAUSE_FOR_DOCKER_S = 10


@dataclass
class Supervisor:
    home: Home
    task: Task
    gateway: Gateway
    state: ServerState
    emit: Emit
    launcher: Launcher
    clock: Clock = field(default_factory=Clock)
    config: WatchdogConfig = field(default_factory=WatchdogConfig)
    consent: Consent = field(default_factory=Consent)
    on_switched: Callable[[Choices], None] = lambda choices: None

    def __post_init__(self) -> None:
        self._better = BetterPlan(self.clock)
        self._starter = Starter(
            self.home,
            self.emit,
            self.config.verify,
            task=self.task,
            launcher=self.launcher,
            clock=self.clock,
            on_phase=self.state.on_phase,
            on_failure=self.state.on_failed_start,
        )

    def run(self, usual: Job, on_ready: Callable[[ServerRecord], None]) -> None:
        """Runs until it is interrupted. Only a first start that fails ends it."""
        instance = self._first_start(usual, self.consent)
        on_ready(self.state.record)
        while True:
            failure, plan = self._watch(instance), replace(instance.plan, proven=True)
            if failure:
                instance = self._keep_starting(self._plan_after(plan, failure))
                self.state.count_restart()
                self._open(instance)
            elif self.state.wanted:
                instance = self._switch(plan, self.state.wanted)
            elif self._is_tuning():
                instance = self._open(self._keep_starting(self._plan_after_tune(plan)))
            else:
                instance = self._open(self._try_better_plan(plan))
            self.emit(Note("Ready again."))

    def _first_start(self, usual: Job, consent: Consent) -> Instance:
        job = jobs.make_job(self.home, usual.choices, target=usual.target)
        # Before planning too: Thor's driver keeps freed pages until caches are dropped.
        self._starter.drop_caches(job)
        plan = self.launcher.prepare(job, self.emit, offline=consent.offline)
        if not job.checkpoint.present:
            self._starter.drop_caches(job)
        if Workaround.of(job) == Workaround.of(usual):
            usual = plan.job
        else:
            self.emit(Note(job.engine_reason))
        model, profile = plan.job.checkpoint.name, job.target.profile_name
        self.emit(Note(f"Serving {model} with the {profile} profile: {self.task.describe(plan)}."))
        for caution in warnings_of(plan):
            self.emit(WarningEvent(caution))
        ladder = Ladder(self.home, usual, consent, self.launcher, self.emit)
        instance = self._starter.start(plan, ladder)
        ladder.remember(instance.plan.job)
        self._better = BetterPlan(self.clock)
        # With the folder in full, so that `tune` finds it from anywhere.
        named = usual.choices.model if usual.checkpoint.source else str(usual.checkpoint.folder)
        return self._open(instance, replace(usual.choices, model=named))

    def _watch(self, instance: Instance) -> Diagnosis | None:
        """Until the engine fails, or has to make way. Either way it is removed."""

        def must_make_way() -> bool:
            self.state.keep_saved()
            return (
                self.state.wanted is not None
                or self._is_tuning()
                or self._better.is_worth_a_restart(self.gateway.activity())
            )

        try:
            watchdog = Watchdog(instance, self.config, self.gateway, self.clock)
            failure = watchdog.wait_for_failure(must_make_way)
            self.state.pause(failure)
            return failure
        finally:
            instance.remove()

    def _plan_after(self, plan: Plan, failure: Diagnosis) -> Plan:
        memory = self._starter.reclaim_memory(plan)
        following = plan_for_restart(plan, failure, memory, self._better)
        self.emit(WarningEvent(f"{failure.summary} Restarting with {changes(plan, following)}."))
        return following

    def _try_better_plan(self, plan: Plan) -> Instance:
        better = self._better.if_due() or plan
        self._starter.reclaim_memory(plan)
        self.emit(Note(f"The server is idle, so it restarts with {changes(plan, better)}."))
        with suppress(KitError, OSError):
            if isinstance(started := self._starter.start_once(better), Instance):
                return started
            self.emit(WarningEvent(f"{started.summary} Going back to the smaller plan."))
        self._better.give_up(better)
        self._starter.reclaim_memory(plan)
        return self._keep_starting(plan)

    def _switch(self, old: Plan, choices: Choices) -> Instance:
        self.state.report(f"changing the model to {choices.model}")
        self.emit(Note(f"Changing the model to {choices.model}."))
        self._starter.reclaim_memory(old)
        try:
            # `switch` has downloaded the model, and nobody may be at this process's terminal.
            usual = jobs.make_job(self.home, choices, workaround=None)
            instance = self._first_start(usual, Consent(offline=True))
        except (KitError, OSError) as error:
            failure = error if isinstance(error, KitError) else HostError(str(error))
            self.emit(WarningEvent(f"{failure.message} Going back to {old.job.checkpoint.name}."))
            self._starter.reclaim_memory(old)
            instance = self._open(self._keep_starting(old))
            self.state.end_switch(failure)
            return instance
        self.on_switched(choices)
        self.state.end_switch(None)
        return instance

    def _plan_after_tune(self, plan: Plan) -> Plan:
        self.state.report(PAUSED_FOR_TUNE)
        self.emit(Note("The engine is stopped while tune runs."))
        while self._is_tuning():
            self.clock.sleep(0.2)
        self.state.report("starting again after tune")
        remove_leftovers(self.home)
        self._starter.reclaim_memory(plan)
        self._better = BetterPlan(self.clock)
        try:
            return plan_job(self.home, plan.job)
        except KitError:
            return plan

    def _is_tuning(self) -> bool:
        return Daemon(self.home, "tune").pid() is not None

    def _keep_starting(self, plan: Plan) -> Instance:
        """At once, and then ever more slowly while starts keep failing."""
        pauses = Backoff(_FIRST_PAUSE_S, _LONGEST_PAUSE_S)
        while True:
            try:
                return self._starter.start(plan)
            except (KitError, OSError) as error:
                cause = error.message if isinstance(error, KitError) else str(error)
                pause_s = pauses.next_pause()
                if isinstance(error, HostError):
                    pause_s = min(pause_s, _LONGEST_PAUSE_FOR_DOCKER_S)
                self.state.report(f"{cause} The next try is in {pause_s:g} s.")
                self.emit(WarningEvent(self.state.record.detail))
            self.clock.sleep(pause_s)
            self._starter.reclaim_memory(plan)

    def _open(self, instance: Instance, choices: Choices | None = None) -> Instance:
        plan, upstream = replace(instance.plan, proven=True), instance.upstream()
        if instance.stands_in_for:
            self._better.give_up(instance.stands_in_for)
        self._better.on_ready(plan)
        if plan.job.chats:
            learned = learn(plan, instance.figures())
            # A restart that fails early prints no figures, so its next plan needs these.
            # They also show in the rows that other commands read.
            plan = instance.plan = replace(plan, correction=learned.correction)
            # A stopgap is not remembered, so the next `serve` starts with the better plan.
            if self._better.plan is None:
                with suppress(OSError):
                    save_learned(self.home, plan.job, learned)
        document = replace(
            plan_document(self.home, plan),
            max_model_len=upstream.limits.max_model_len if plan.job.chats else None,
            image_id=instance.running.image_id,
        )
        self.state.open(upstream, document, choices)
        return instance
