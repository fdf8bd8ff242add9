"""From the user's choices and this machine to a job. No Docker, no network."""

from dataclasses import replace
from functools import partial
from typing import Literal

from jetson_kit.catalog.engines import TaskName
from jetson_kit.catalog.load import load_catalog, lookup
from jetson_kit.catalog.schema import Catalog
from jetson_kit.engines import flags
from jetson_kit.engines.registry import engine_named, engine_names
from jetson_kit.host.home import Home
from jetson_kit.host.learned import load_workaround
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.compatibility import (
    EngineTraits,
    choose_engine,
    choose_task,
)
from jetson_kit.planning.plan import Choices, Job
from jetson_kit.planning.target import Target
from jetson_kit.planning.tasks import TASKS
from jetson_kit.planning.workarounds import Workaround
from jetson_kit.prepare.checkpoints import chosen_checkpoint, with_both_towers
from jetson_kit.prepare.image_choice import other_images, pinned, users_image
from jetson_kit.prepare.reservations import target_here


def catalog_of(home: Home) -> Catalog:
    return load_catalog(home.config / "profiles")


def make_job(
    home: Home,
    choices: Choices,
    *,
    catalog: Catalog | None = None,
    target: Target | None = None,
    checkpoint: Checkpoint | None = None,
    workaround: Workaround | Literal["remembered"] | None = "remembered",
) -> Job:
    """The one way to a job. By default it is the one that `serve` would start on this machine.

    `target` is another machine, and `checkpoint` the model as its source has described it.
    Without a `workaround`, or with one that no longer applies, it is the usual job.
    """
    catalog = catalog or catalog_of(home)
    target = target or target_here(catalog, choices.profile)
    job = usual = _usual_job(home, catalog, target, choices, checkpoint)
    if workaround == "remembered":
        workaround = load_workaround(home, usual)
        if workaround and workaround.engine != usual.engine:
            on_fallback = replace(usual.choices, engine=workaround.engine)
            job = _usual_job(home, catalog, usual.target, on_fallback, None)
    if not isinstance(workaround, Workaround) or workaround.engine != job.engine:
        return usual
    others = (replace(job, image=pinned(home, image)) for image in other_images(job))
    return workaround.applied_to([job, *others], catalog) or usual


def _usual_job(
    home: Home, catalog: Catalog, target: Target, choices: Choices, known: Checkpoint | None
) -> Job:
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


def _traits(task: TaskName, name: str) -> EngineTraits:
    engine = engine_named(name, task)
    return EngineTraits(
        engine.extra is not None, splits=bool(engine.gpu_flags or engine.gpu_counts)
    )
