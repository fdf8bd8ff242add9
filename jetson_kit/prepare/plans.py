"""From a job and the memory that is free to its plan. No Docker, no network."""

from dataclasses import replace
from functools import partial

from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import NotEnoughMemoryError
from jetson_kit.events import Emit, ignore
from jetson_kit.host.facts import read_facts
from jetson_kit.host.home import Home
from jetson_kit.host.learned import load_learned
from jetson_kit.host.server_record import current_server
from jetson_kit.planning.detect import Memory, release
from jetson_kit.planning.plan import Job, Plan
from jetson_kit.planning.remember import starting_plan
from jetson_kit.planning.target import Target, pool_of
from jetson_kit.prepare.jobs import catalog_of, make_job
from jetson_kit.prepare.memory_advice import add_advice
from jetson_kit.prepare.reservations import installed_reservation
from jetson_kit.units import MIB


def memory_now(job: Job) -> Memory:
    target = job.target
    if target.assumed:
        return target.memory
    pool, installed = pool_of(read_facts(), target.profile, job.gpus), installed_reservation()
    # It has its own row, so what it holds must not count twice.
    held = installed.resident if installed and pool.shared else 0
    return replace(pool, available=pool.available + held)


def memory_for_a_start(home: Home, target: Target, memory: Memory) -> Memory:
    """What our own server holds would be free for the next start."""
    server = current_server(home)
    if server.pid and server.plan and server.plan.profile == target.profile_name:
        before = server.plan.memory.available_mib * MIB
        return replace(memory, available=max(memory.available, before))
    return memory


def plan_job(home: Home, job: Job, emit: Emit = ignore) -> Plan:
    """The plan that `serve` would start with."""
    memory = memory_for_a_start(home, job.target, memory_now(job))
    try:
        return starting_plan(job, memory, load_learned(home, job, emit))
    except NotEnoughMemoryError as error:
        raise with_advice(error, home, job, memory) from None


def with_advice(
    error: NotEnoughMemoryError, home: Home, job: Job, memory: Memory
) -> NotEnoughMemoryError:
    return add_advice(error, job, memory, catalog_of(home), partial(make_job, home))


def warnings_of(plan: Plan) -> list[str]:
    job = plan.job
    cautions = [*job.target.cautions, job.checkpoint.caution, *plan.cautions]
    cautions.append(engine_of(job).warning(plan))
    if not job.choices.no_guardrails and (cause := engine_of(job).guardrails_off_by(job)):
        cautions.append(f"{cause} turns the guardrails off, so serve needs --no-guardrails.")
    elif job.choices.no_guardrails and not job.chats:
        cautions.append("The guardrails are off. Keeping to the model's licence is up to you.")
    if not job.chats and (job.choices.max_model_len or job.choices.max_image_pixels):
        cautions.append(
            "--max-model-len and --max-image-pixels are ignored: they apply only to --task reason."
        )
    if job.image and not job.image.verified and not job.choices.image:
        cautions.append(f"{job.image.tag} is unverified: nobody has reported it serving here.")
    l4t = job.target.device.l4t
    if job.image and l4t and (36,) <= release(l4t) < (36, 4):
        cautions.append(f"L4T {l4t} predates the image's CUDA 12.6. Upgrade to JetPack 6.1 or 6.2.")
    if job.choices.gpu_memory_utilization and not job.has_utilization:
        cautions.append(f"--gpu-memory-utilization is ignored: {job.engine} has no such setting.")
    return [each for each in cautions if each]
