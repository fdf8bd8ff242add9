"""One engine, from its start to its removal."""

from contextlib import suppress
from dataclasses import dataclass, replace

from jetson_kit.client.probe import Probe
from jetson_kit.diagnose import conclusion
from jetson_kit.diagnose.diagnosis import Diagnosis, Figures
from jetson_kit.engines.launch import Launch
from jetson_kit.engines.registry import engine_of
from jetson_kit.gateway.settings import Upstream
from jetson_kit.host import last_start
from jetson_kit.host.home import Home
from jetson_kit.host.running import EngineLog, Exit, Running
from jetson_kit.host.signals import uninterrupted
from jetson_kit.planning.compatibility import images_for
from jetson_kit.planning.plan import Plan
from jetson_kit.serve.task import Task

_DOCKER_LOST = Diagnosis(
    "docker_unreachable",
    "Docker stopped answering.",
    "Start it again: sudo systemctl start docker.",
)


@dataclass
class Instance:
    home: Home
    plan: Plan
    task: Task
    launch: Launch
    key: str
    probe: Probe
    log: EngineLog
    running: Running
    oom_killed: bool = False
    """Docker reported that the kernel killed it."""
    stands_in_for: Plan | None = None
    """A better plan, which failed for a reason that may pass."""

    def upstream(self) -> Upstream:
        return self.task.upstream(self)

    def remove(self) -> None:
        with uninterrupted():
            self.running.remove()
            self.probe.close()

    def figures(self) -> Figures:
        return conclusion.read_figures(self.log.lines())

    def explain_exit(self, ended: Exit, *, was_ready: bool) -> Diagnosis:
        if ended.docker_lost:
            return self.record(_DOCKER_LOST)
        self.oom_killed = ended.oom_killed
        with suppress(OSError):
            last_start.save_exit(self.home, ended.code, ended.oom_killed, was_ready)
        rules = engine_of(self.plan.job).rules()
        found = conclusion.diagnose(
            self.log.lines(),
            exit_code=ended.code,
            oom_killed=ended.oom_killed,
            was_ready=was_ready,
            extra_rules=rules,
        )
        # The `diagnose` command does not know which engine wrote the log.
        return self.record(found) if rules else found

    def explain_from_log(self) -> Diagnosis | None:
        """A failure that the engine logged and outlived, if it is one that a switch can mend."""
        found = conclusion.diagnose(self.log.lines(), extra_rules=engine_of(self.plan.job).rules())
        return self.record(found) if found.switches and found.kind != "unknown" else None

    def explain_failed_self_test(self, asked: str, answered: str) -> Diagnosis:
        job = self.plan.job
        found = self.task.explain_failure(job, asked, answered, list(self.log.lines()))
        suitable = images_for(job.target, job.checkpoint, job.engine, job.task)
        others = [each.tag for each in suitable if job.image and each.tag != job.image.tag]
        if others:
            remedy = f"{found.remedy} Other images for this board: {', '.join(others)}"
            found = replace(found, remedy=remedy)
        return self.record(found)

    def record(self, diagnosis: Diagnosis) -> Diagnosis:
        """Keep, for the `diagnose` command, a failure that the log cannot show."""
        with suppress(OSError):
            last_start.save_verdict(self.home, diagnosis)
        return diagnosis


def remove_leftovers(home: Home) -> bool:
    """End the engine that a killed `serve` left, of either kind."""
    from jetson_kit.host import engine_container, engine_process

    return any([engine_process.remove_leftovers(home), engine_container.remove_leftovers(home)])
