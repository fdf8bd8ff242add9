"""Jobs that can be planned, but that a command must not run."""

from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import UnsupportedError, UsageError
from jetson_kit.planning.plan import Job


def refuse_unless_it_reasons(job: Job, what: str, next_step: str) -> None:
    if not job.chats:
        raise UnsupportedError(
            f"{what} is for reasoners, which answer questions. "
            f"{job.checkpoint.name} would run with --task {job.task}.",
            next_step=next_step,
        )


def refuse_to_serve(job: Job) -> None:
    """What `plan` and `setup` allow, and a server must not do."""
    engine = engine_of(job)
    if not engine.serves:
        raise UsageError(
            f"{job.engine} is a library, so there is nothing to serve.",
            next_step=f"jetson-cosmos generate PROMPT --engine {job.engine} --model MODEL",
        )
    if not job.choices.no_guardrails and (cause := engine.guardrails_off_by(job)):
        raise UsageError(
            f"{cause} turns the guardrails off.",
            evidence=["Without them, keeping to the model's licence is up to you."],
            next_step="pass --no-guardrails to agree",
        )
