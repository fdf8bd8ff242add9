"""From a plan to what starts its engine: the launch, its container and its files."""

import shutil
from dataclasses import replace

from jetson_kit.engines import flags
from jetson_kit.engines.container import Container, Mount
from jetson_kit.engines.launch import DEFAULT_PORT, INBOX, Launch, Place
from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import UnsupportedError
from jetson_kit.host import overlay
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Plan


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
