"""The engines and checkpoints that suit this machine, and what each would download."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from jetson_kit.catalog.schema import Catalog
from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import KitError, UnsupportedError
from jetson_kit.host import docker
from jetson_kit.host.environments import find_environment
from jetson_kit.host.home import Home
from jetson_kit.planning.compatibility import paths_for
from jetson_kit.planning.plan import Job
from jetson_kit.prepare import images, jobs
from jetson_kit.prepare.checkpoints import find_checkpoint
from jetson_kit.prepare.plans import plan_job
from jetson_kit.units import GIB, format_size

_ENVIRONMENT_BYTES = 8 * GIB
"""An estimate for an engine that pip installs, most of which is PyTorch with CUDA."""


@dataclass(frozen=True)
class Candidate:
    job: Job
    download_bytes: int = 0
    """Without what an earlier candidate downloads."""
    skipped: str | None = None

    @property
    def name(self) -> str:
        return f"{self.job.checkpoint.name} on {self.job.engine}"


def find_candidates(
    home: Home, current: Job, more_models: Sequence[str], disk_bytes: int
) -> list[Candidate]:
    """The current choice, then the others from the smallest weights up, which tend to be faster."""
    others = sorted(
        _other_jobs(home, current, more_models), key=lambda j: j.checkpoint.weights_bytes
    )
    distinct: dict[tuple[str, str], Job] = {}
    for job in (current, *others):
        distinct.setdefault((job.engine, job.checkpoint.identity), job)
    found, planned = [], dict[str, int]()
    for job in distinct.values():
        try:
            plan_job(home, job)
            new = {name: size for name, size in _missing(home, job).items() if name not in planned}
        except KitError as error:
            found.append(Candidate(job, skipped=error.message))
            continue
        size = sum(new.values())
        if size + sum(planned.values()) > disk_bytes:
            over = f"It needs {format_size(size)} of downloads, which is more than --disk leaves."
            found.append(Candidate(job, skipped=over))
        else:
            planned |= new
            found.append(Candidate(job, size))
    return found


def _other_jobs(home: Home, current: Job, more_models: Sequence[str]) -> Iterator[Job]:
    catalog = jobs.catalog_of(home)
    # An image, engine flags and a share of memory mean something to one engine only.
    neutral = replace(current.choices, image=None, engine_flags=(), gpu_memory_utilization=None)
    for model in (*_same_model(catalog, current), *more_models):
        checkpoint = find_checkpoint(home, catalog, model)
        paths = (path for path in paths_for(catalog, checkpoint) if path.task == current.task)
        for engine in dict.fromkeys(path.engine for path in paths):
            choices = replace(
                current.choices if engine == current.engine else neutral,
                model=model if checkpoint.source else str(checkpoint.folder),
                engine=engine,
            )
            # An engine that can't run on this board is no candidate.
            with suppress(UnsupportedError):
                yield jobs.make_job(home, choices)


def _same_model(catalog: Catalog, current: Job) -> list[str]:
    """The checkpoint and its conversions. A smaller model would be faster, but not the same."""
    typed = current.choices.model or current.target.profile.model
    listed = catalog.models.get(current.checkpoint.name)
    if listed is None or current.checkpoint.source is None:
        return [typed]
    original = listed.conversion_of or current.checkpoint.name
    return [
        name
        for name, model in catalog.models.items()
        if original in (name, model.conversion_of) or name == catalog.models[original].gguf
    ]


def _missing(home: Home, job: Job) -> dict[str, int]:
    """The size on disk of each thing that must be downloaded."""
    checkpoint, engine, missing = job.checkpoint, engine_of(job), {}
    if not checkpoint.sized:
        setup = f"jetson-cosmos setup --model {job.choices.model}"
        raise UnsupportedError(f"Its size is unknown. Download it first: {setup}")
    if not checkpoint.present:
        missing[checkpoint.identity] = checkpoint.weights_bytes
    if job.image:
        with closing(docker.connect()) as client:
            if not images.is_here(client, job.image):
                if job.image.recipe:
                    raise UnsupportedError(f"The image {job.image.tag} has not been built here.")
                missing[job.image.tag] = job.image.disk_gb * 10**9
    elif engine.extra and find_environment(home, engine.extra) is None:
        missing[engine.extra] = _ENVIRONMENT_BYTES
    return missing
