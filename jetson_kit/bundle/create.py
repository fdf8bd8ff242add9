"""`bundle create`: check everything, fetch what is missing, then write the file in one pass."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from docker import DockerClient
from pydantic import TypeAdapter

from jetson_kit import __version__
from jetson_kit.bundle import destination, image_transfer, model_files
from jetson_kit.bundle.archive import Member, write_archive
from jetson_kit.bundle.contents import (
    IMAGE,
    MODEL,
    RULES,
    SCRIPTS,
    BundledImage,
    BundledModel,
    BundleTarget,
    Contents,
)
from jetson_kit.bundle.installer import gather_packages
from jetson_kit.bundle.target import job_for, name_target
from jetson_kit.bundle.workspace import workspace
from jetson_kit.catalog.schema import Image
from jetson_kit.deploy.watch_rules import portable_rules
from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import InputError, UsageError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host import checks, docker
from jetson_kit.host.facts import read_facts
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import Home
from jetson_kit.planning.budget import first_plan
from jetson_kit.planning.detect import detect
from jetson_kit.planning.plan import Choices, Job
from jetson_kit.prepare import images
from jetson_kit.prepare.access import AskForKey
from jetson_kit.prepare.jobs import catalog_of
from jetson_kit.prepare.known_secrets import known_secrets
from jetson_kit.prepare.setup import Needs, need_model, run_together
from jetson_kit.store.hashing import chunks_of
from jetson_kit.store.manifest import FileEntry, Manifest, read_manifest
from jetson_kit.store.meter import Meter
from jetson_kit.units import KIB, MIB
from jetson_kit.watch.reservation import with_cameras
from jetson_kit.webui import page_scripts

_PACKAGES_BYTES = 250 * MIB


@dataclass(frozen=True)
class _WantedImage:
    client: DockerClient
    listed: Image
    digest: str | None
    size: int


def create_bundle(
    home: Home,
    path: Path,
    choices: Choices,
    l4t: str | None,
    emit: Emit,
    ask: AskForKey | None = None,
    *,
    with_packages: bool = True,
    watch: Path | None = None,
) -> Contents:
    _check_choices(choices)
    destination.check_destination(path)
    catalog = catalog_of(home)
    target = name_target(catalog, detect(read_facts(), catalog), choices.profile, l4t)
    job = job_for(target, home, catalog, choices)
    rules = portable_rules(watch) if watch else None
    if rules:
        job = with_cameras(job, "watch", rules.settings)
        for warning in rules.warnings:
            emit(WarningEvent(warning))
    of_engine = None if job.image else engine_of(job).extra
    extras = ("webui", *filter(None, [of_engine])) if with_packages else ()
    with ExitStack() as stack:
        needs, wanted = Needs(), None
        with needs.noting_problems():
            if job.image:
                client = stack.enter_context(closing(docker.connect()))
                wanted = _need_image(needs, home, client, job.image, target, emit)
        with needs.noting_problems():
            _need_checkpoint(needs, home, job, emit, ask)
        size = job.checkpoint.weights_bytes + (wanted.size if wanted else 0)
        size += _PACKAGES_BYTES * with_packages
        checks.raise_all([*needs.problems, *destination.space_problems(path, size, needs.disks)])

        work = stack.enter_context(workspace(home))
        if with_packages:
            gather_packages(home, target, extras, work, emit)
            page_scripts.ensure_scripts(home, emit)
        run_together(needs.steps, emit)

        assumed, job = job, job_for(target, home, catalog, choices)
        if (job.engine, job.image) != (assumed.engine, assumed.image):
            raise InputError(
                f"Now that it is downloaded, {job.checkpoint.name} needs another engine or image.",
                next_step="run the command again, which fetches that",
            )
        manifest = read_manifest(job.checkpoint.folder) if job.checkpoint.source else None
        model = BundledModel(
            job.checkpoint.name, job.checkpoint.source, manifest.revision if manifest else ""
        )
        for name, text in rules.files.items() if rules else ():
            write_atomically(work / RULES / name, text)
        parts = _file_parts(home, job, work, with_packages)
        image = _add_image(parts, home, job, wanted, target, emit) if wanted else None
        variables = tuple(rules.variables) if rules else None
        contents = Contents(
            __version__, target, job.engine, model, image, extras, _limits(choices), variables
        )
        _write(path, contents, parts, manifest, emit)
    return contents


def _check_choices(choices: Choices) -> None:
    if choices.engine_flags:
        raise UsageError(
            f"A bundle takes one file and no engine flags, but got {choices.engine_flags[0]}.",
            next_step="give the engine flags to serve, on the board",
        )
    if "@" in (choices.image or ""):
        raise UsageError(
            "A bundle cannot name an image by its digest, because docker save drops digests.",
            next_step="give it a name with docker tag, and pass that to --image",
        )


def _need_image(
    needs: Needs, home: Home, client: DockerClient, image: Image, target: BundleTarget, emit: Emit
) -> _WantedImage:
    tag, digest, architecture = image.tag, image.digest, target.architecture
    here = image_transfer.find_for(client, tag, digest, architecture)
    if here is None:
        if image.needs_ngc_key:
            images.sign_in(home, client, image)
        digest = own = image_transfer.digest_for(client, tag, digest, architecture)
        here = image_transfer.find_for(client, tag, own, architecture)
        if here is None:
            pull = partial(image_transfer.pull_for, home, client, tag, own, architecture, emit)
            needs.steps["the image"] = pull
    size = here.size if here else image.disk_gb * 10**9
    with docker.docker_errors("describing itself"):
        # Docker makes a copy while it saves an image.
        needs.disks.append(checks.image_need(client.info(), size if here else 2 * size))
    return _WantedImage(client, image, digest, size)


def _need_checkpoint(needs: Needs, home: Home, job: Job, emit: Emit, ask: AskForKey | None) -> None:
    checkpoint = job.checkpoint
    # A profile tells a Jetson's memory, but not a PC's.
    if checkpoint.sized and job.target.soc:
        first_plan(job, job.target.memory)
    if checkpoint.source is None:
        model_files.refuse_secrets_in_files(
            model_files.model_files(checkpoint).values(), known_secrets(home)
        )
    elif not checkpoint.present:
        need_model(needs, home, job, emit, None if needs.problems else ask, offline=False)


def _file_parts(home: Home, job: Job, work: Path, with_scripts: bool) -> list[Member]:
    files = {str(p.relative_to(work)): p for p in sorted(work.rglob("*")) if p.is_file()}
    for script in page_scripts.stored_scripts(home) if with_scripts else ():
        files[SCRIPTS + script.file_name] = page_scripts.scripts_folder(home) / script.file_name
    files |= {MODEL + name: file for name, file in model_files.model_files(job.checkpoint).items()}
    return [Member(name, partial(chunks_of, p), p.stat().st_size) for name, p in files.items()]


def _add_image(
    parts: list[Member],
    home: Home,
    job: Job,
    wanted: _WantedImage,
    target: BundleTarget,
    emit: Emit,
) -> BundledImage:
    listed = wanted.listed
    here = image_transfer.find_for(wanted.client, listed.tag, wanted.digest, target.architecture)
    if here is None:
        raise InputError(f"{listed.tag} was removed meanwhile.", next_step="run the command again")
    model_files.refuse_secrets_in_image(listed.tag, here.env, known_secrets(home))
    emit(Note("Progress pauses at the image while Docker prepares it, which can take minutes."))
    parts.append(Member(IMAGE, partial(image_transfer.save, wanted.client, here.id), here.size))
    named = bool(job.choices.image)
    return BundledImage(listed.tag, here.id, here.size, listed.min_l4t, listed.below_l4t, named)


def _limits(choices: Choices) -> dict[str, int | float | str]:
    given: dict[str, int | float | str | None] = {
        "max_model_len": choices.max_model_len,
        "max_image_pixels": choices.max_image_pixels,
        "gpu_memory_utilization": choices.gpu_memory_utilization,
        "reserve": f"{choices.reserve // KIB}K" if choices.reserve else None,
    }
    return {name: value for name, value in given.items() if value is not None}


def _write(
    path: Path, contents: Contents, parts: list[Member], manifest: Manifest | None, emit: Emit
) -> None:
    size = sum(part.size for part in parts)
    checks.raise_all(destination.space_problems(path, size, []))
    meter = Meter(f"Writing {path.name}", size, emit)
    described = TypeAdapter(Contents).dump_python(contents, mode="json")
    with destination.writing(path) as file:
        members = write_archive(file, described, parts, meter.show)
        if manifest:
            _refuse_changed_files(manifest, members)
    meter.finish()


def _refuse_changed_files(manifest: Manifest, members: list[FileEntry]) -> None:
    """A file that changed since its download would otherwise get a fresh, valid checksum."""
    written = {member.path: member.sha256 for member in members}
    for file in manifest.files:
        if file.sha256 not in (None, written[MODEL + file.path]):
            raise InputError(
                f"{file.path} of {manifest.source.ref} has changed since its download.",
                next_step=f"jetson-cosmos models remove {manifest.source.ref}, then try again",
            )
