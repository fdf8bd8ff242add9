"""What differs between the things that a server can do. The command line hands the task in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from jetson_kit.client.probe import Probe
from jetson_kit.client.self_test import QUESTION, Verdict
from jetson_kit.diagnose import conclusion
from jetson_kit.diagnose.diagnosis import Diagnosis
from jetson_kit.engines.launch import Launch
from jetson_kit.gateway.settings import Activity, Upstream
from jetson_kit.gateway.task_routes import TaskRoutes
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Job, Plan


class StartedEngine(Protocol):
    home: Home
    plan: Plan
    launch: Launch
    probe: Probe
    key: str


class Task:
    """The defaults are those of reasoning: chat about pictures and clips."""

    self_test_phase = "running the self-test: colours, scores and a position"
    self_test_request = QUESTION
    """What a report says was asked, when no reply came."""
    repeats_self_test = True
    """Whether the self-test also runs as a health check while serving."""

    def routes(self, job: Job) -> TaskRoutes:
        """What the gateway serves beside its own routes."""
        return TaskRoutes()

    def describe(self, plan: Plan) -> str:
        sizes = plan.sizes
        share = f", utilization {plan.utilization}" if plan.utilization else ""
        return f"{sizes.max_model_len} tokens, {sizes.max_image_pixels} pixels{share}"

    def next_step(self, url: str) -> str:
        """What to try once the server is ready at `url`."""
        return "jetson-cosmos ask 'What is this?' photo.jpg, or jetson-cosmos webui"

    def self_test(self, engine: StartedEngine) -> Verdict:
        return engine.probe.check()

    def explain_inconclusive(self, verdict: Verdict) -> str:
        return verdict.doubt

    def explain_failure(self, job: Job, asked: str, answered: str, log: Sequence[str]) -> Diagnosis:
        """Why the self-test failed."""
        return conclusion.wrong_answer(asked, answered, log)

    def last_progress(self, activity: Activity, now: float) -> float:
        """The time from which the engine's silence counts as a stall."""
        return activity.last_progress

    def upstream(self, engine: StartedEngine) -> Upstream:
        """How the gateway reaches the engine, with the context length that it really has."""
        launch, probe, name = engine.launch, engine.probe, engine.plan.job.checkpoint.name
        own_name = launch.model_name if launch.model_name != launch.place.model_path else None
        job = engine.plan.job
        source = job.checkpoint.source
        context = probe.max_model_len() or launch.limits.max_model_len
        return Upstream(
            url=probe.url,
            api_key=engine.key,
            model=probe.model_name(),
            names=tuple(dict.fromkeys(filter(None, [own_name, f"/models/{name}", name]))),
            limits=replace(launch.limits, max_model_len=context),
            thinks=launch.thinks,
            hub_name=source.ref if source and source.kind == "hub" else None,
            weights=f"{source.ref if source else name} ({job.checkpoint.weights_bytes} bytes)",
            engine=_engine_name(job),
        )


def _engine_name(job: Job) -> str:
    if job.image is None:
        return job.engine
    moved_to = f"@{job.image.digest[:19]}" if job.image.floating and job.image.digest else ""
    return f"{job.engine} in {job.image.tag}{moved_to}"
