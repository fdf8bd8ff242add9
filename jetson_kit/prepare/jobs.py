"""From the user's choices and this machine to a job and its plan. No Docker, no network."""

import shutil
from dataclasses import replace
from functools import partial

from jetson_kit.catalog.engines import TaskName
from jetson_kit.catalog.load import load_catalog, lookup
from jetson_kit.catalog.schema import Catalog
from jetson_kit.engines import flags
from jetson_kit.engines.container import Container, Mount
from jetson_kit.engines.launch import DEFAULT_PORT, INBOX, Launch, Place
from jetson_kit.engines.registry import engine_named, engine_names, engine_of
from jetson_kit.errors import NotEnoughMemoryError, UnsupportedError, UsageError
from jetson_kit.events import Emit, ignore
from jetson_kit.host import overlay
from jetson_kit.host.facts import read_facts
from jetson_kit.host.home import Home
from jetson_kit.host.learned import load_learned, load_workaround
from jetson_kit.host.server_record import current_server
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.compatibility import (
    EngineTraits,
    choose_engine,
    choose_task,
    images_for,
)
from jetson_kit.planning.detect import Memory, release
from jetson_kit.planning.plan import Choices, Job, Plan
from jetson_kit.planning.remember import starting_plan
from jetson_kit.planning.target import Target, choose_target, pool_of
from jetson_kit.planning.tasks import TASKS
from jetson_kit.prepare.checkpoints import chosen_checkpoint, with_both_towers
from jetson_kit.prepare.image_choice import pinned, users_image
from jetson_kit.prepare.memory_advice import add_advice
from jetson_kit.units import MIB


def catalog_of(home: Home) -> Catalog:
    return load_catalog(home.config / "profiles")


def make_job(home: Home, choices: Choices) -> Job:
    return with_workaround(home, usual_job(home, choices))


def with_workaround(home: Home, usual: Job) -> Job:
    """The job that served here after the usual one failed, or else the usual one."""
    if (workaround := load_workaround(home, usual)) is None:
        return usual
    catalog, job = catalog_of(home), usual
    if workaround.engine != usual.engine:
        job = job_on(home, catalog, usual.target, replace(usual.choices, engine=workaround.engine))
    return workaround.applied_to([job, *with_other_images(home, job)], catalog) or usual


def usual_job(home: Home, choices: Choices) -> Job:
    catalog = catalog_of(home)
    return job_on(home, catalog, choose_target(read_facts(), catalog, choices.profile), choices)


def job_on(
    home: Home, catalog: Catalog, target: Target, choices: Choices, known: Checkpoint | None = None
) -> Job:
    """`known` is the model where its source has told more than this machine can."""
    if choices.engine:
        lookup(engine_names(catalog), choices.engine, "engine")
    flags.refuse_reserved(choices.engine_flags)
    if choices.engine_flags or choices.deploy_config:
        from jetson_kit.engines.generators.omni_choices import settle

        choices, target = settle(choices, target)
    own_image = users_image(choices, catalog)
    checkpoint = known or chosen_checkpoint(home, catalog, choices, target)
    task = choose_task(catalog, checkpoint, choices.engine, choices.task)
    if not TASKS[task].chats:
        checkpoint = with_both_towers(home, catalog, checkpoint)
    traits = partial(_traits, task)
    chosen = choose_engine(catalog, target, checkpoint, choices.engine, own_image, traits, task)
    engine = engine_named(chosen.engine, task)
    job = Job(
        engine.read_flags(choices),
        target,
        checkpoint,
        engine.name,
        pinned(home, chosen.image),
        engine.estimator(choices, target),
        engine.has_utilization,
        engine.gpus(choices, target, checkpoint) if TASKS[task].splits_over_gpus else 1,
        chosen.reason,
        task,
    )
    engine.validate(job)
    return job


def with_other_images(home: Home, job: Job) -> list[Job]:
    """The job on each other image that suits it, the best first. None after the user's --image."""
    if job.image is None or job.choices.image:
        return []
    suitable = images_for(job.target, job.checkpoint, job.engine, job.task)
    others = {image.tag: image for image in suitable if image.tag != job.image.tag}
    return [replace(job, image=pinned(home, image)) for image in others.values()]


def with_downloaded_model(home: Home, job: Job) -> Job:
    """The job as the model's real files describe it, with the same image and switches."""
    fresh = job_on(home, catalog_of(home), job.target, job.choices)
    if fresh.engine != job.engine:
        return fresh
    return replace(fresh, image=pinned(home, job.image), switches=job.switches)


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


def memory_now(job: Job) -> Memory:
    target = job.target
    return target.memory if target.assumed else pool_of(read_facts(), target.profile, job.gpus)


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


def launch_of(home: Home, plan: Plan, port: int = DEFAULT_PORT) -> Launch:
    name = plan.job.checkpoint.name
    path = f"/models/{name}" if plan.job.image else str(overlay.view_folder(home, name))
    job = plan.job
    engine_flags = flags.combined(job.switches.flags, job.choices.engine_flags)
    switched = replace(job, choices=replace(job.choices, engine_flags=engine_flags))
    launch = engine_of(job).launch(replace(plan, job=switched), Place(path, port))
    return replace(launch, env={**launch.env, **job.switches.env})


def container_of(home: Home, plan: Plan, launch: Launch) -> Container | None:
    """For another machine to run. None for an engine that runs as a local process."""
    if engine_of(plan.job).fetches_model:
        raise UnsupportedError(
            f"{plan.job.engine} needs your NGC key and fetches its own weights, "
            "so it cannot be carried to another machine.",
            next_step="jetson-cosmos export systemd, or --engine vllm",
        )
    return container_here(home, plan, launch)


def container_here(home: Home, plan: Plan, launch: Launch) -> Container | None:
    image, folder = plan.job.image, plan.job.checkpoint.folder
    if image is None:
        return None
    if engine_of(plan.job).fetches_model:
        return Container(launch, image.tag, image.digest, ())
    mounts = overlay.mounts_for(home, folder, launch.place.model_path, launch.files)
    mounts += tuple(Mount(source, target) for target, source in launch.host_files.items())
    if launch.needs_inbox:
        mounts += (Mount(home.inbox, INBOX),)
    return Container(launch, image.tag, image.digest, mounts)


def write_files(home: Home, plan: Plan, launch: Launch) -> None:
    """Put the changed config files where the launch expects them."""
    checkpoint = plan.job.checkpoint
    if launch.needs_inbox:
        shutil.rmtree(home.inbox, ignore_errors=True)
        home.inbox.mkdir(parents=True, exist_ok=True)
    if plan.job.image:
        overlay.write_overlay(home, launch.files)
    else:
        view = overlay.view_folder(home, checkpoint.name)
        overlay.write_view(home, view, checkpoint.folder, launch.files)


def _traits(task: TaskName, name: str) -> EngineTraits:
    engine = engine_named(name, task)
    return EngineTraits(
        engine.extra is not None, splits=bool(engine.gpu_flags or engine.gpu_counts)
    )
