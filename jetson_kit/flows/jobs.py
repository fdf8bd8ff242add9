"""From the user's choices and this machine to a job and its plan. No Docker, no network."""

import re
from dataclasses import replace

from jetson_kit.catalog.load import load_catalog
from jetson_kit.catalog.schema import Catalog, Image
from jetson_kit.engines import flags
from jetson_kit.engines.launch import DEFAULT_PORT, Engine, Launch, Place
from jetson_kit.engines.registry import engine_named
from jetson_kit.errors import NotEnoughMemoryError, UnsupportedError, UsageError
from jetson_kit.events import Emit, ignore
from jetson_kit.export.container import Container
from jetson_kit.flows.checkpoints import find_checkpoint
from jetson_kit.host import overlay
from jetson_kit.host.facts import read_facts
from jetson_kit.host.home import Home
from jetson_kit.host.learned import load_learned
from jetson_kit.host.server_record import current_server
from jetson_kit.planning.detect import Memory, release
from jetson_kit.planning.plan import Choices, Job, Plan
from jetson_kit.planning.remember import starting_plan
from jetson_kit.planning.target import Target, choose_target, pool_of
from jetson_kit.units import MIB

_IMAGE_NAME = re.compile(r"[A-Za-z0-9\[][\w.:/@\[\]-]*", re.ASCII)


def catalog_of(home: Home) -> Catalog:
    return load_catalog(home.config / "profiles")


def make_job(home: Home, choices: Choices) -> Job:
    catalog = catalog_of(home)
    target = choose_target(read_facts(), catalog, choices.profile)
    engine = _engine(choices, target)
    flags.refuse_reserved(choices.engine_flags)
    choices = engine.read_flags(choices)
    checkpoint = find_checkpoint(home, catalog, choices.model or target.profile.model)
    image = None if engine.extra else _image(choices.image, engine, target, catalog)
    return Job(
        choices, target, checkpoint, engine.name, image, engine.estimate, engine.has_utilization
    )


def memory_now(job: Job) -> Memory:
    target = job.target
    return target.memory if target.assumed else pool_of(read_facts(), target.profile)


def plan_job(home: Home, job: Job, emit: Emit = ignore) -> Plan:
    """The plan that `serve` would start with."""
    memory = memory_now(job)
    server = current_server(home)
    if (
        server.plan
        and server.state == "ready"
        and server.plan["profile"] == job.target.profile_name
    ):
        # What our own server holds would be free for the next start.
        before = server.plan["memory"]["available_mib"] * MIB
        memory = replace(memory, available=max(memory.available, before))
    try:
        return starting_plan(job, memory, load_learned(home, job, emit))
    except NotEnoughMemoryError as error:
        from jetson_kit.flows.shortfall import with_advice

        raise with_advice(error, home, job, memory) from None


def cautions_of(plan: Plan) -> list[str]:
    job = plan.job
    cautions = [*job.target.cautions, job.checkpoint.caution, *plan.cautions]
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
    """None for an engine that runs as a local process."""
    image, folder = plan.job.image, plan.job.checkpoint.folder
    if image is None:
        return None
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


def _engine(choices: Choices, target: Target) -> Engine:
    engine = engine_named(choices.engine or target.profile.engine)
    if engine.extra and choices.image:
        if choices.engine:
            raise UsageError(
                f"{engine.name} runs as a local process, so it takes no --image.",
                next_step="leave out --image, or pass --engine vllm",
            )
        return engine_named("vllm")
    return engine


def _image(own: str | None, engine: Engine, target: Target, catalog: Catalog) -> Image:
    if own:
        if not _IMAGE_NAME.fullmatch(own):
            raise UsageError(f"{own!r} is not an image's name.", next_step="write it as NAME:TAG")
        listed = (image for image in catalog.images.values() if image.tag == own)
        return next(listed, Image.model_construct(engine=engine.name, tag=own, disk_gb=0))
    for image in target.images:
        if image.engine == engine.name:
            return image
    device = target.device
    where = f"the {target.profile_name} profile"
    if device.is_jetson and target.profile.hardware != "cpu":
        where = (
            f"{device.name or 'this Jetson'} on L4T {device.l4t or '(no /etc/nv_tegra_release)'}"
        )
    raise UnsupportedError(
        f"We know no {engine.name} image for {where}.", next_step="name one with --image"
    )
