"""`setup`: check everything, then fetch what is missing, all at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from jetson_kit.catalog.schema import Image
from jetson_kit.catalog.source import Source
from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import (
    AccessError,
    DownloadError,
    HostError,
    KitError,
    UnsupportedError,
    UsageError,
)
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host import checks
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Job, Plan
from jetson_kit.planning.workarounds import Workaround
from jetson_kit.prepare.access import AskForKey, open_remote
from jetson_kit.prepare.checkpoints import sized_from
from jetson_kit.prepare.jobs import make_job
from jetson_kit.prepare.plans import plan_job
from jetson_kit.units import GIB, MIB, format_size

if TYPE_CHECKING:
    from jetson_kit.store.remote import Remote

Step = Callable[[threading.Event], object]
"""A long step, which ends early when the event is set."""

_WIND_DOWN_S = 3
# The Orin image is 9.6 GB in its registry, and 22.3 GB on disk.
_PACKED_SHARE = 0.43
_WITH_PYTORCH = (3 * GIB, "or about 0.4 GiB if PyTorch's CPU build can be used")
_PACKAGES = {"embedded": _WITH_PYTORCH, "diffusers": _WITH_PYTORCH, "webui": (200 * MIB, "")}


@dataclass(frozen=True)
class Download:
    what: str
    size: int | None
    """In bytes, or None where it is not known."""
    remark: str = ""


@dataclass
class Needs:
    problems: list[KitError] = field(default_factory=list)
    disks: list[checks.DiskNeed] = field(default_factory=list)
    steps: dict[str, Step] = field(default_factory=dict)
    downloads: list[Download] = field(default_factory=list)

    @contextmanager
    def noting_problems(self) -> Iterator[None]:
        try:
            yield
        except UsageError:
            raise
        except KitError as problem:
            self.problems.append(problem)


def ensure_ready(
    home: Home,
    job: Job,
    emit: Emit,
    *,
    ask: AskForKey | None = None,
    offline: bool = False,
    extra: Needs | None = None,
) -> Plan:
    """Make the model and its engine present, and plan from the real files.

    The steps of `extra` run beside those downloads.
    """
    needs, checkpoint = Needs(), job.checkpoint
    with needs.noting_problems():
        if checkpoint.sized:
            plan_job(home, job, emit)
        else:
            # Its config.json decides the engine and the image.
            job = need_model(needs, home, job, emit, ask, offline)
    with needs.noting_problems():
        _need_engine(needs, home, job, emit, offline)
    with needs.noting_problems():
        ours_to_fetch = checkpoint.source and not engine_of(job).fetches_model
        if ours_to_fetch and checkpoint.sized and not checkpoint.present:
            need_model(needs, home, job, emit, None if needs.problems else ask, offline)
    with needs.noting_problems():
        if needs.steps and not offline:
            _need_guardrails(home, job, emit)
    checks.raise_all([*needs.problems, *checks.disk_problems(needs.disks)])
    extra = extra or Needs()
    _announce([*needs.downloads, *extra.downloads], emit)
    run_together(needs.steps | extra.steps, emit)
    if not checkpoint.present:
        # As the model's real files describe it, with the same image and switches.
        job = make_job(home, job.choices, target=job.target, workaround=Workaround.of(job))
    return plan_job(home, job)


def packages_download(what: str, extra: str) -> Download:
    return Download(what, *_PACKAGES.get(extra, (None, "")))


def _announce(downloads: list[Download], emit: Emit) -> None:
    if total := sum(each.size or 0 for each in downloads):
        more = "" if all(each.size is not None for each in downloads) else " and more"
        emit(Note(f"To download: about {format_size(total)}{more}"))
    for each in downloads:
        size = "size unknown" if each.size is None else format_size(each.size)
        emit(Note(f"  {each.what}: {', '.join(filter(None, [size, each.remark]))}"))


def _need_guardrails(home: Home, job: Job, emit: Emit) -> None:
    """The engine fetches them itself, but a refusal should not wait for a long download."""
    if repository := engine_of(job).gated_repository(job):
        try:
            open_remote(home, Source("hub", repository), emit, None)
        except AccessError as error:
            error.evidence += ("It holds the guardrails, which --no-guardrails turns off.",)
            raise


def _need_engine(needs: Needs, home: Home, job: Job, emit: Emit, offline: bool) -> None:
    if job.image:
        _need_image(needs, home, job, job.image, emit, offline)
    elif extra := engine_of(job).extra:
        from jetson_kit.host.environments import ensure_environment, find_environment

        if find_environment(home, extra) is None:
            install = partial(ensure_environment, home, extra, emit, offline=offline)
            needs.steps["the engine"] = lambda _: install()
            needs.downloads.append(packages_download(f"Python packages for {job.engine}", extra))


def _need_image(
    needs: Needs, home: Home, job: Job, image: Image, emit: Emit, offline: bool
) -> None:
    from jetson_kit.host import docker
    from jetson_kit.prepare import images

    if engine_of(job).fetches_model:
        with needs.noting_problems():
            images.ngc_key(home)
    client = docker.connect()
    with docker.docker_errors("describing itself"):
        info = client.info()
    if job.target.profile.hardware != "cpu":
        needs.problems += checks.runtime_problems(info)
    if images.is_here(client, image):
        images.pin(home, client, image, emit)
        return
    if image.recipe:
        raise HostError(
            f"Nobody publishes {image.tag}, and it has not been built here.",
            next_step=f"in the kit's source folder: docker build -t {image.tag} {image.recipe}",
        )
    if job.target.assumed and not job.choices.image:
        raise UnsupportedError(
            f"This machine cannot run the image of the {job.target.profile_name} profile.",
            evidence=["jetson-cosmos detect shows what it is."],
            next_step="leave out --profile, or run this on the board",
        )
    if offline:
        raise _forbidden(image.tag)
    needs.disks.append(checks.image_need(info, image.disk_gb * 10**9))
    if image.needs_ngc_key and not needs.problems:
        images.sign_in(home, client, image)
    unpacked = image.disk_gb * 10**9
    remark = f"which unpacks to {format_size(unpacked)}" if unpacked else ""
    needs.downloads.append(
        Download(f"The image {image.tag}", int(_PACKED_SHARE * unpacked) or None, remark)
    )
    needs.steps["the image"] = lambda cancel: images.pull(home, client, image, emit, cancel)


def need_model(
    needs: Needs, home: Home, job: Job, emit: Emit, ask: AskForKey | None, offline: bool
) -> Job:
    from jetson_kit.store.fetch import fetch

    source = job.checkpoint.source
    assert source is not None
    if offline:
        raise _forbidden(job.checkpoint.name)
    remote: Remote = open_remote(home, source, emit, ask)
    needs.disks.append(checks.model_need(home.models, remote.remaining_bytes))
    if not job.checkpoint.sized:
        sized = sized_from(remote, job.checkpoint)
        job = make_job(home, job.choices, target=job.target, checkpoint=sized, workaround=None)
        plan_job(home, job)
    needs.downloads.append(Download(f"The model {job.checkpoint.name}", remote.remaining_bytes))
    needs.steps["the model"] = lambda cancel: fetch(home, source, emit, cancel, remote)
    return job


def _forbidden(what: str) -> DownloadError:
    return DownloadError(
        f"{what} is not on this machine, and --offline forbids a download.",
        next_step="jetson-cosmos setup, with a network",
    )


def run_together(steps: dict[str, Step], emit: Emit) -> None:
    """One failure lets the others finish: on a poor network their progress is worth keeping."""
    cancel = threading.Event()
    failures: list[Exception] = []

    def run(name: str, step: Step) -> None:
        try:
            step(cancel)
        except Exception as error:
            failures.append(error)
            if not cancel.is_set() and sum(thread.is_alive() for thread in threads) > 1:
                emit(WarningEvent(f"Fetching {name} failed. The rest goes on; Ctrl-C is safe."))

    threads = [threading.Thread(target=run, args=step, daemon=True) for step in steps.items()]
    try:
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            cancel.wait(0.02)
    finally:
        cancel.set()
        for thread in threads:
            if thread.is_alive():
                thread.join(_WIND_DOWN_S)
    for failure in failures:
        if not isinstance(failure, KitError):
            raise failure
    checks.raise_all([failure for failure in failures if isinstance(failure, KitError)])
