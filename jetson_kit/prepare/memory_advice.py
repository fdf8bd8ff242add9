"""What to do about a lack of memory: who holds it, and what would fit."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from jetson_kit.catalog.schema import Catalog
from jetson_kit.errors import KitError, NotEnoughMemoryError
from jetson_kit.host import memory_users
from jetson_kit.planning.budget import first_plan, over_by
from jetson_kit.planning.detect import Memory
from jetson_kit.planning.plan import Choices, Job, Plan
from jetson_kit.planning.tokens import picture_words
from jetson_kit.secrets import redact, redact_flags
from jetson_kit.units import MIB, format_size

JobFor = Callable[[Choices], Job]

_MOST_MODELS = 4
_CONTEXT_STEP = 256
_CLOSE_DESKTOP = "sudo systemctl isolate multi-user.target"


def add_advice(
    error: NotEnoughMemoryError, job: Job, memory: Memory, catalog: Catalog, job_for: JobFor
) -> NotEnoughMemoryError:
    """The error with its remedies, the best first. Those that keep the user's model come first."""
    evidence = list(error.evidence)
    resident = memory_users.resident_by_program()
    users = memory_users.largest(resident) if memory.shared and not job.target.assumed else []
    if users:
        listed = ", ".join(f"{name} {format_size(size)}" for name, size in users)
        evidence.append(f"Largest users: {listed}")
    remedies = [error.next_step, *error.alternatives] if error.next_step else []
    idle = _plan(job, replace(memory, available=_when_idle(job, memory)))
    if not remedies and idle and not job.target.assumed:
        if memory.shared and memory_users.has_desktop(resident):
            remedies.append(f"close the desktop: {_CLOSE_DESKTOP}")
        remedies.append("stop other programs, then run jetson-cosmos serve again")
    remedies += [*_without_a_flag(job, memory), *_other_models(job, memory, catalog, job_for)]
    best, *others = remedies or ["use a machine with more memory: no listed model fits this one"]
    return NotEnoughMemoryError(
        error.message, evidence=evidence, next_step=best, alternatives=others
    )


def command_that_fits(
    plan: Plan,
    fits: Callable[[Plan], bool],
    catalog: Catalog,
    job_for: JobFor,
    reserve: int = 0,
) -> str | None:
    """The command after which a plan `fits`, found by planning again. The cheapest comes first.

    `reserve` is the size of a program that --reserve is for.
    """
    job, memory, choices = plan.job, plan.memory, plan.job.choices

    def works(other: Job, free: Memory = memory) -> bool:
        # A changed choice has no learned plan, so its figures are the estimate's.
        return (found := _plan(other, free)) is not None and fits(found)

    if plan.proven and works(job):
        return _serve_command(choices, "--replan")
    is_here = memory.shared and not job.target.assumed
    idle = replace(memory, available=_when_idle(job, memory))
    if (
        is_here
        and works(job, idle)
        and memory_users.has_desktop(memory_users.resident_by_program())
    ):
        return _CLOSE_DESKTOP
    for changed in _leaner(plan, reserve):
        if works(replace(job, choices=changed)):
            return _serve_command(changed)
    for other in _smaller_jobs(job, catalog, job_for):
        if works(other):
            engine = other.engine if choices.engine or other.engine != job.engine else None
            return _serve_command(replace(other.choices, engine=engine, task=choices.task))
    return None


def _leaner(plan: Plan, reserve: int) -> Iterator[Choices]:
    choices, least = plan.job.choices, plan.job.target.profile.min_model_len
    if reserve:
        yield replace(choices, reserve=reserve)
    choices = replace(choices, gpu_memory_utilization=None)
    for each in (choices, replace(choices, max_image_pixels=None)) if plan.job.chats else ():
        yield each
        longest = (plan.sizes.max_model_len - 1) // _CONTEXT_STEP * _CONTEXT_STEP
        for context in range(longest, least - 1, -_CONTEXT_STEP):
            yield replace(each, max_model_len=context)


def _serve_command(choices: Choices, *more: str) -> str:
    given = {
        "profile": choices.profile,
        "model": choices.model,
        "engine": choices.engine,
        "image": choices.image,
        "task": choices.task,
        "deploy-config": choices.deploy_config,
        "max-model-len": choices.max_model_len,
        "max-image-pixels": choices.max_image_pixels,
        "gpu-memory-utilization": choices.gpu_memory_utilization,
        "reserve": choices.reserve and f"{-(-choices.reserve // MIB)}M",
    }
    words = [word for name, value in given.items() if value for word in (f"--{name}", str(value))]
    words += [*["--no-guardrails"] * choices.no_guardrails, *more]
    if choices.engine_flags:
        words += ["--", *map(redact, redact_flags(choices.engine_flags))]
    return shlex.join(["jetson-cosmos", "serve", *words])


def _when_idle(job: Job, memory: Memory) -> int:
    """The system never leaves all memory free."""
    profile = job.target.profile
    return int(memory.total * profile.typical_available_mib / profile.typical_total_mib)


def _without_a_flag(job: Job, memory: Memory) -> Iterator[str]:
    choices = job.choices
    left_out = {
        "--reserve": replace(choices, reserve=0),
        "--max-model-len": replace(choices, max_model_len=None),
        "--max-image-pixels": replace(choices, max_image_pixels=None),
        "--gpu-memory-utilization": replace(choices, gpu_memory_utilization=None),
    }
    for flag, fewer in left_out.items():
        if fewer != choices and (plan := _plan(replace(job, choices=fewer), memory)):
            pictures = picture_words(plan.sizes.max_image_pixels)
            sizes = f"{plan.sizes.max_model_len} tokens and pictures of {pictures}"
            yield (f"leave out {flag}" + (f", for {sizes}" if job.chats else "") + _over(plan))


def _other_models(job: Job, memory: Memory, catalog: Catalog, job_for: JobFor) -> list[str]:
    """Those that fit come before tight ones."""
    plans = filter(None, (_plan(other, memory) for other in _smaller_jobs(job, catalog, job_for)))
    offers = []
    for plan in sorted(plans, key=over_by)[:_MOST_MODELS]:
        other, name = plan.job, plan.job.checkpoint.name
        engine = f" --engine {other.engine}" if other.engine != job.engine else ""
        summary = "" if other.checkpoint.generator else f" ({catalog.models[name].summary})"
        offers.append(f"pass --model {name}{engine}{summary}{_over(plan)}")
    return offers


def _smaller_jobs(job: Job, catalog: Catalog, job_for: JobFor) -> Iterator[Job]:
    """Copies of the user's model come first, then the largest."""
    own, models = job.checkpoint, catalog.models
    smaller = [
        name
        for name, model in models.items()
        if model.weights_bytes < own.weights_bytes and name != own.name
    ]
    smaller.sort(
        key=lambda name: (models[name].conversion_of != own.name, -models[name].weights_bytes)
    )
    for other in filter(None, (_other_job(job, name, job_for) for name in smaller)):
        # A policy is no substitute for a generator, nor the other way round.
        generator = other.checkpoint.generator
        if not generator or generator.task == job.task:
            yield other


def _other_job(job: Job, model: str, job_for: JobFor) -> Job | None:
    """With the same engine if that serves the model, else with the one that the kit would pick."""
    same = replace(job.choices, model=model, engine=job.engine, task=job.task)
    for choices in (same, replace(same, engine=None, image=None, engine_flags=())):
        with suppress(KitError):
            other = job_for(choices)
            if other.checkpoint.name == model:
                return other
    return None


def _over(plan: Plan) -> str:
    return f"; it is {format_size(over)} over, and may fail" if (over := over_by(plan)) else ""


def _plan(job: Job, memory: Memory) -> Plan | None:
    try:
        return first_plan(job, memory)
    except KitError:
        return None
