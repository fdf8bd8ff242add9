"""From the user's choices and this machine to a job and its plan. No Docker, no network."""

import re
from dataclasses import replace

from jetson_kit.catalog.load import load_catalog, lookup
from jetson_kit.catalog.schema import Catalog, Image
from jetson_kit.engines import flags
from jetson_kit.engines.launch import DEFAULT_PORT, Engine, Launch, Place
from jetson_kit.engines.registry import MODULES, engine_named
from jetson_kit.errors import NotEnoughMemoryError, UnsupportedError, UsageError
from jetson_kit.events import Emit, ignore
from jetson_kit.export.container import Container
from jetson_kit.flows.checkpoints import find_checkpoint, published_as
from jetson_kit.host import overlay
from jetson_kit.host.digests import recorded_digest
from jetson_kit.host.facts import read_facts
from jetson_kit.host.home import Home
from jetson_kit.host.learned import load_learned
from jetson_kit.host.server_record import current_server
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.detect import Memory, release
from jetson_kit.planning.paths import Traits, choose_route, gpus_for
from jetson_kit.planning.plan import Choices, Job, Plan
from jetson_kit.planning.remember import starting_plan
from jetson_kit.planning.target import Target, choose_target, pool_of
from jetson_kit.units import MIB

_IMAGE_NAME = re.compile(r"[A-Za-z0-9\[][\w.:/@\[\]-]*", re.ASCII)


def catalog_of(home: Home) -> Catalog:
    return load_catalog(home.config / "profiles")


def make_job(home: Home, choices: Choices) -> Job:
    catalog = catalog_of(home)
    return job_on(home, catalog, choose_target(read_facts(), catalog, choices.profile), choices)


def job_on(
    home: Home, catalog: Catalog, target: Target, choices: Choices, known: Checkpoint | None = None
) -> Job:
    """`known` is the model where its source has told more than this machine can."""
    if choices.engine:
        lookup(MODULES, choices.engine, "engine")
    flags.refuse_reserved(choices.engine_flags)
    own_image = _own_image(choices, catalog)
    checkpoint = known or _checkpoint(home, catalog, choices, target)
    route = choose_route(catalog, target, checkpoint, choices.engine, own_image, _traits)
    engine = engine_named(route.engine)
    on_cpu = target.profile.hardware == "cpu"
    return Job(
        engine.read_flags(choices),
        target,
        checkpoint,
        engine.name,
        _pinned(home, route.image),
        engine.cpu_estimate if on_cpu and engine.cpu_estimate else engine.estimate,
        engine.has_utilization,
        _gpus(engine, choices, target, checkpoint),
        route.reason,
    )


def memory_now(job: Job) -> Memory:
    target = job.target
    return target.memory if target.assumed else pool_of(read_facts(), target.profile, job.gpus)


def memory_for_a_start(home: Home, target: Target, memory: Memory) -> Memory:
    """What our own server holds would be free for the next start."""
    server = current_server(home)
    if server.pid and server.plan and server.plan["profile"] == target.profile_name:
        before = server.plan["memory"]["available_mib"] * MIB
        return replace(memory, available=max(memory.available, before))
    return memory


def plan_job(home: Home, job: Job, emit: Emit = ignore) -> Plan:
    """The plan that `serve` would start with."""
    memory = memory_for_a_start(home, job.target, memory_now(job))
    try:
        return starting_plan(job, memory, load_learned(home, job, emit))
    except NotEnoughMemoryError as error:
        from jetson_kit.flows.shortfall import with_advice

        raise with_advice(error, home, job, memory) from None


def cautions_of(plan: Plan) -> list[str]:
    job = plan.job
    cautions = [*job.target.cautions, job.checkpoint.caution, *plan.cautions]
    cautions.append(engine_named(job.engine).caution(plan))
    if job.image and not job.image.verified and not job.choices.image:
        cautions.append(f"{job.image.tag} is unverified: nobody has reported it serving here.")
    l4t = job.target.device.l4t
    if job.image and l4t and (36,) <= release(l4t) < (36, 4):
        cautions.append(f"L4T {l4t} predates the image's CUDA 12.6. Upgrade to JetPack 6.1 or 6.2.")
    if job.choices.gpu_memory_utilization and not job.has_utilization:
        cautions.append(f"--gpu-memory-utilization means nothing to {job.engine}.")
    return [each for each in cautions if each]


def launch_of(home: Home, plan: Plan, port: int = DEFAULT_PORT) -> Launch:
    name = plan.job.checkpoint.name
    path = f"/models/{name}" if plan.job.image else str(overlay.view_folder(home, name))
    return engine_named(plan.job.engine).launch(plan, Place(path, port))


def container_of(home: Home, plan: Plan, launch: Launch) -> Container | None:
    """For another machine to run. None for an engine that runs as a local process."""
    if engine_named(plan.job.engine).fetches_model:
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
    if engine_named(plan.job.engine).fetches_model:
        return Container(launch, image.tag, image.digest, ())
    mounts = overlay.mounts_for(home, folder, launch.place.model_path, launch.files)
    return Container(launch, image.tag, image.digest, mounts)


def write_files(home: Home, plan: Plan, launch: Launch) -> None:
    """Put the changed config files where the launch expects them."""
    checkpoint = plan.job.checkpoint
    if plan.job.image:
        overlay.write_overlay(home, launch.files)
    else:
        view = overlay.view_folder(home, checkpoint.name)
        overlay.write_view(home, view, checkpoint.folder, launch.files)


def check_image_name(name: str) -> None:
    if not _IMAGE_NAME.fullmatch(name):
        raise UsageError(f"{name!r} is not an image's name.", next_step="write it as NAME:TAG")


def _checkpoint(home: Home, catalog: Catalog, choices: Choices, target: Target) -> Checkpoint:
    """To ask for llama.cpp is to ask for the model's conversion, whose caution says so."""
    typed = choices.model or target.profile.model
    published = published_as(catalog, typed) if choices.engine == "llama.cpp" else None
    conversion = published[2].gguf if published and published[2] else None
    return find_checkpoint(home, catalog, conversion or typed)


def _traits(name: str) -> Traits:
    engine = engine_named(name)
    return Traits(is_process=engine.extra is not None, splits=bool(engine.gpu_flags))


def _own_image(choices: Choices, catalog: Catalog) -> Image | None:
    own = choices.image
    if not own:
        return None
    if choices.engine and not engine_named(choices.engine).takes_image:
        raise UsageError(
            f"{choices.engine} runs as a local process, so it takes no --image.",
            next_step="leave out --image, or pass --engine vllm",
        )
    check_image_name(own)
    listed = (image for image in catalog.images.values() if image.tag == own)
    unlisted = Image.model_construct(engine=choices.engine or "vllm", tag=own, disk_gb=0)
    return next(listed, unlisted)


def _pinned(home: Home, image: Image | None) -> Image | None:
    if image and image.floating and not image.digest:
        return image.model_copy(update={"digest": recorded_digest(home, image.tag)})
    return image


def _gpus(engine: Engine, choices: Choices, target: Target, checkpoint: Checkpoint) -> int:
    if not engine.gpu_flags:
        return 1
    asked = flags.number(choices.engine_flags, *engine.gpu_flags)
    if asked and asked > target.gpus and target.profile.hardware != "cpu":
        raise UnsupportedError(
            f"{engine.gpu_flags[0]} {asked} needs {asked} GPUs, and there are {target.gpus}.",
            next_step="leave it out, and the kit takes as few as hold the model",
        )
    return asked or gpus_for(target, checkpoint)
