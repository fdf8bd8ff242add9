"""Diffusers, a library. `generate` runs it for one request, in a process of its own."""

from pathlib import Path

from jetson_kit.engines import generating
from jetson_kit.engines.launch import Engine, Launch, Place
from jetson_kit.errors import UsageError
from jetson_kit.planning.plan import Choices, Plan

_ENTRY = Path(__file__).with_name("entries") / "diffusers_pipeline.py"


def launch(plan: Plan, place: Place) -> Launch:
    job = plan.job
    gpu, guarded = job.target.profile.hardware != "cpu", not job.choices.no_guardrails
    return Launch(
        program=("python", str(_ENTRY), str(job.checkpoint.folder)),
        flags=("--device", "cuda" if gpu else "cpu", *(() if guarded else ("--no-guardrails",))),
        place=place,
        model_name="",
        limits=plan.limits,
        env=generating.environment(job, online=guarded),
        files={},
        gpu=gpu,
        listens=False,
        guardrails=guarded,
    )


def read_flags(choices: Choices) -> Choices:
    if choices.engine_flags:
        raise UsageError("Diffusers takes no flags after --.", next_step="leave them out")
    return choices


ENGINE = Engine(
    "diffusers",
    generating.estimate,
    launch,
    extra="diffusers",
    read_flags=read_flags,
    takes_image=False,
    serves=False,
    gated_repository=generating.guardrail_repository,
)
