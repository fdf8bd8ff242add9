"""`tune --engines`: start each candidate, run the self-test, and time it."""

import signal
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from jetson_kit.bench.tune import session
from jetson_kit.bench.tune.candidates import Candidate
from jetson_kit.bench.tune.session import TuneOptions
from jetson_kit.errors import KitError
from jetson_kit.events import Emit, Note
from jetson_kit.host.home import Home
from jetson_kit.planning import tuning
from jetson_kit.planning.plan import Job, Plan
from jetson_kit.planning.remember import Learned, learn
from jetson_kit.prepare.plans import memory_now, plan_job
from jetson_kit.prepare.setup import ensure_ready
from jetson_kit.serve.instance import Instance
from jetson_kit.serve.starting import Starter

_LONGEST_TIMER_S = 10**8
_DOWNLOAD_SHARE = 0.5
"""Of the time budget. A slow network must leave time to measure what is here."""


@dataclass(frozen=True)
class EngineFigures:
    plan: Plan
    learned: Learned
    rounds_s: tuple[float, ...]
    memory_bytes: int
    prompt_tokens: float | None

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds_s)


@dataclass(frozen=True)
class EngineResult:
    candidate: Candidate
    verdict: str
    figures: EngineFigures | None = None


class _OutOfTime(BaseException):
    """Unwinds a download or a start as Ctrl-C does, which both are built for."""


def compare(
    home: Home, candidates: Sequence[Candidate], options: TuneOptions, emit: Emit
) -> list[EngineResult]:
    """A result for each candidate, in their order. The server runs on during the downloads."""
    began, budget_s = time.monotonic(), 60 * options.minutes
    prepared = [_download(home, c, began + budget_s * _DOWNLOAD_SHARE, emit) for c in candidates]
    ready = [each for each in prepared if isinstance(each, Plan)]
    if not ready:
        return [EngineResult(c, str(why)) for c, why in zip(candidates, prepared, strict=True)]
    concurrency = session.concurrency_for(options.goal, ready[0].sizes.max_num_seqs)
    starter, results = Starter(home, emit), []
    with session.server_paused(home, emit):
        for candidate, plan in zip(candidates, prepared, strict=True):
            if isinstance(plan, str):
                results.append(EngineResult(candidate, plan))
                continue
            try:
                with _until(began + budget_s):
                    emit(Note(f"Trying {candidate.name}."))
                    starter.reclaim_memory(plan)
                    figures = _measure(starter, plan.job, options, concurrency)
                results.append(EngineResult(candidate, "passed the self-test", figures))
            except KitError as error:
                results.append(EngineResult(candidate, f"dropped: {error.message}"))
            except _OutOfTime:
                results.append(EngineResult(candidate, "skipped: out of time. Raise --minutes."))
            emit(Note(f"{candidate.name}: {results[-1].verdict}"))
    return results


def winner_of(results: Sequence[EngineResult]) -> EngineResult | None:
    """The first result is the current choice, which stays unless another is clearly faster."""
    measured = [(result, result.figures) for result in results if result.figures]
    if not measured:
        return None
    fastest, figures = min(measured, key=lambda each: each[1].seconds)
    current = results[0]
    if current.figures:
        return fastest if tuning.wins(current.figures.rounds_s, figures.rounds_s) else current
    # One that was never tried has not lost.
    return fastest if current.verdict.startswith("dropped") else None


def _download(home: Home, candidate: Candidate, deadline: float, emit: Emit) -> Plan | str:
    """Its plan, or why it can't be tried."""
    if candidate.skipped:
        return f"skipped: {candidate.skipped}"
    try:
        if not candidate.download_bytes:
            # This also holds back one that counted on an earlier candidate's failed download.
            return ensure_ready(home, candidate.job, emit, offline=True)
        with _until(deadline):
            emit(Note(f"Downloading what {candidate.name} needs."))
            return ensure_ready(home, candidate.job, emit)
    except KitError as error:
        return f"skipped: {error.message}"
    except _OutOfTime:
        return "skipped: its download ran out of time. Run this again to resume it."


def _measure(starter: Starter, job: Job, options: TuneOptions, concurrency: int) -> EngineFigures:
    before = memory_now(job).available
    instance = starter.start(plan_job(starter.home, job))
    try:
        rounds = session.measure_rounds(instance, options, concurrency, starter.emit)
        return EngineFigures(
            instance.plan,
            learn(instance.plan, instance.figures()),
            tuple(session.seconds_per_request(each, options) for each in rounds),
            _resident_bytes(instance) or max(0, before - memory_now(job).available),
            rounds[0].prompt_tokens,
        )
    finally:
        instance.remove()


def _resident_bytes(instance: Instance) -> int | None:
    """For an engine on the CPU. A GPU's memory is in no process, and shows only as less free."""
    if instance.plan.job.target.profile.hardware != "cpu":
        return None
    with suppress(psutil.Error):
        for socket in psutil.net_connections("tcp"):
            listens = socket.status == psutil.CONN_LISTEN
            if listens and socket.pid and socket.laddr[1:] == (instance.launch.place.port,):
                root = psutil.Process(socket.pid)
                return sum(p.memory_full_info().pss for p in (root, *root.children(recursive=True)))
    return None


@contextmanager
def _until(deadline: float) -> Iterator[None]:
    def expire(number: int, frame: object) -> None:
        raise _OutOfTime

    if (left_s := deadline - time.monotonic()) <= 0:
        raise _OutOfTime
    before = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, min(left_s, _LONGEST_TIMER_S))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
