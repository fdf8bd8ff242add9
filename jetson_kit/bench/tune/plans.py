"""`tune`: let this board choose among a few plans. Nothing is saved until the end."""

import time
from dataclasses import dataclass, replace
from typing import Any

from jetson_kit.bench.tune import session
from jetson_kit.bench.tune.session import TuneOptions
from jetson_kit.diagnose.diagnosis import Diagnosis
from jetson_kit.errors import KitError, UnsupportedError
from jetson_kit.events import Emit, Note
from jetson_kit.host.home import Home
from jetson_kit.host.learned import save_learned
from jetson_kit.host.server_record import current_server
from jetson_kit.planning import tuning
from jetson_kit.planning.plan import Job, Plan
from jetson_kit.planning.recover import changes
from jetson_kit.planning.remember import Learned, learn
from jetson_kit.prepare.launches import launch_of
from jetson_kit.prepare.plans import memory_now
from jetson_kit.prepare.setup import ensure_ready
from jetson_kit.serve.instance import Instance
from jetson_kit.serve.starting import Starter
from jetson_kit.units import MIB, format_size

_MEMORY_NOISE = 64 * MIB


@dataclass(frozen=True)
class PlanResult:
    change: str
    verdict: str
    rounds_s: tuple[float, ...] = ()
    """A request's median latency, or the window over its requests, in each round."""


@dataclass(frozen=True)
class Tuned:
    trials: list[PlanResult]
    plan: Plan
    gain: float | None
    """None if the current plan stays."""


@dataclass(frozen=True)
class _Run:
    plan: Plan
    rounds_s: tuple[float, ...]
    available: int
    learned: Learned


def tune(home: Home, job: Job, options: TuneOptions, emit: Emit) -> Tuned:
    if not job.has_utilization:
        raise UnsupportedError(
            f"{job.engine} has none of the settings that tune tries.",
            next_step="jetson-cosmos tune --engines",
        )
    if current_server(home).pid:
        # Whatever is missing or wrong shows before the server is disturbed.
        ensure_ready(home, job, emit)
    with session.server_paused(home, emit):
        starter = Starter(home, emit, options.verify)
        starter.drop_caches(job)
        return _Tuner(home, options, emit, starter).run(ensure_ready(home, job, emit))


class _Tuner:
    def __init__(self, home: Home, options: TuneOptions, emit: Emit, starter: Starter) -> None:
        self._home, self._options, self._emit, self._starter = home, options, emit, starter
        self._deadline = time.monotonic() + 60 * options.minutes
        self._concurrency = 1

    def run(self, plan: Plan) -> Tuned:
        began = time.monotonic()
        self._concurrency = session.concurrency_for(self._options.goal, plan.sizes.max_num_seqs)
        self._emit(Note("Measuring the current plan."))
        best = current = self._measure(self._starter.start(plan))
        trial_s = time.monotonic() - began
        trials = [PlanResult("the current plan", "measured", current.rounds_s)]
        for change in tuning.candidates(current.plan.sizes, self._options.goal):
            name = changes(best.plan, replace(best.plan, sizes=replace(best.plan.sizes, **change)))
            run = self._try(best, change, name, trial_s)
            if isinstance(run, str):
                trials.append(PlanResult(name, run))
            elif tuning.wins(best.rounds_s, run.rounds_s):
                trials.append(PlanResult(name, "faster", run.rounds_s))
                best = run
            else:
                noise = tuning.noise(best.rounds_s, run.rounds_s)
                trials.append(
                    PlanResult(name, f"not faster by the noise, {noise:.0%}", run.rounds_s)
                )
            self._emit(Note(f"{name}: {trials[-1].verdict}"))
        if not tuning.wins(current.rounds_s, best.rounds_s):
            return Tuned(trials, current.plan, None)
        save_learned(self._home, plan.job, best.learned)
        return Tuned(trials, best.plan, tuning.gain(current.rounds_s, best.rounds_s))

    def _try(self, best: _Run, change: dict[str, Any], name: str, trial_s: float) -> _Run | str:
        """The run, or why there is none."""
        plan = tuning.changed(replace(best.plan, correction=best.learned.correction), change)
        if plan is None:
            return "dropped: it would leave too little memory"
        if launch_of(self._home, plan).flags == launch_of(self._home, best.plan).flags:
            return "skipped: your own engine flags set this"
        time_left_s = self._deadline - time.monotonic()
        if time_left_s < trial_s:
            return "skipped: out of time"
        self._emit(Note(f"Trying {name}."))
        self._starter.reclaim_memory(plan)
        started = self._starter.start_once(plan, limit_s=time_left_s)
        if isinstance(started, Diagnosis):
            return f"dropped: {started.summary}"
        try:
            run = self._measure(started)
        except KitError as error:
            return f"dropped: {error.message}"
        kept = plan.job.target.profile.system_reserve_mib * MIB + plan.job.choices.reserve
        if run.available < min(kept, best.available - _MEMORY_NOISE):
            return f"dropped: it left only {format_size(run.available)} free"
        return run

    def _measure(self, instance: Instance) -> _Run:
        plan, options = instance.plan, self._options
        try:
            rounds = session.measure_rounds(instance, options, self._concurrency, self._emit)
            rounds_s = tuple(session.seconds_per_request(each, options) for each in rounds)
            available = memory_now(plan.job).available
            return _Run(plan, rounds_s, available, learn(plan, instance.figures()))
        finally:
            instance.remove()
