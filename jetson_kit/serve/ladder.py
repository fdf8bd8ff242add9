"""The workarounds for a first start that fails: switches, other images and another engine.

recovery.py decides their order. profiles/recovery.toml has the switches and the bounds.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from jetson_kit.catalog.schema import Catalog
from jetson_kit.diagnose.diagnosis import Diagnosis
from jetson_kit.engines import flags
from jetson_kit.errors import HostError, KitError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host.home import Home
from jetson_kit.host.learned import forget_workaround, save_workaround
from jetson_kit.planning.failures import Failure
from jetson_kit.planning.plan import Job, Plan
from jetson_kit.planning.workarounds import Workaround, with_switches
from jetson_kit.prepare import jobs
from jetson_kit.prepare.image_choice import other_images
from jetson_kit.prepare.launches import launch_of
from jetson_kit.serve.launcher import Launcher

_CAUSED_BY_FLAGS = ("bad_flag", "bad_setting", "llama_bad_flag", "trtllm_bad_flag")
_GB = 10**9


@dataclass(frozen=True)
class Consent:
    """What the ladder may do beyond trying what is on this machine."""

    offline: bool = False
    image_download: bool = False
    engine_fallback: bool = False
    confirm: Callable[[str], bool] = lambda question: False
    """Asks the person at the terminal, if there is one."""


class Ladder:
    def __init__(
        self, home: Home, usual: Job, consent: Consent, launcher: Launcher, emit: Emit
    ) -> None:
        """`usual` is the job that the user's choices give, without a remembered workaround."""
        self._home, self._usual, self._consent = home, usual, consent
        self._launcher, self._emit = launcher, emit
        self._failed: dict[Workaround, Diagnosis] = {}
        self._offered: set[Workaround] = set()
        self._other_images = 0
        self._alternatives: list[str] = []

    @cached_property
    def _catalog(self) -> Catalog:
        return jobs.catalog_of(self._home)

    def record(self, failure: Failure) -> None:
        self._failed[Workaround.of(failure.plan.job)] = failure.diagnosis

    def with_switch(self, failure: Failure) -> Plan | None:
        plan, job, diagnosis = failure.plan, failure.plan.job, failure.diagnosis
        used_up = len(job.switches.names) >= self._catalog.recovery.max_switches
        if used_up or self._is_users_mistake(diagnosis):
            return None
        for name in diagnosis.switches:
            switch = self._catalog.switches.get(name)
            if switch is None or job.engine not in switch.engines or name in job.switches.names:
                continue
            switched = with_switches(job, self._catalog, (*job.switches.names, name))
            following = replace(plan, job=switched, proven=False)
            if self._effect_of(following) != self._effect_of(plan):
                self._emit(Note(f"{diagnosis.summary} Starting again {switch.summary}."))
                return following
        return None

    def on_other_image(self, failure: Failure) -> Plan | None:
        diagnosis = failure.diagnosis
        if "other_image" in diagnosis.switches and not self._is_users_mistake(diagnosis):
            # Without Docker no image can be tried, which must not hide why the start failed.
            with suppress(HostError):
                return self._next_image(failure.plan, diagnosis)
        return None

    def on_other_engine(self, failure: Failure) -> Plan | None:
        diagnosis = failure.diagnosis
        may_help = diagnosis.memory or "other_image" in diagnosis.switches
        if may_help and not self._is_users_mistake(diagnosis):
            with suppress(HostError):
                return self._next_engine(failure.plan.job, diagnosis)
        return None

    def remember(self, job: Job) -> None:
        """Make the next start go straight to the job that has just passed its self-test."""
        worked, usual = Workaround.of(job), Workaround.of(self._usual)
        if worked == next(iter(self._failed), worked):
            return
        with suppress(OSError):
            if worked == usual:
                forget_workaround(self._home, self._usual)
                return
            cause = self._failed.get(usual) or next(iter(self._failed.values()))
            save_workaround(self._home, self._usual, replace(worked, reason=cause.summary))
            self._emit(Note(f"That worked. The next start goes straight to {worked}."))

    def with_attempts(self, error: KitError) -> KitError:
        if len(self._failed) > 1:
            error.evidence += tuple(f"Tried {w}: {why.summary}" for w, why in self._failed.items())
        error.alternatives += tuple(dict.fromkeys(self._alternatives))
        return error

    def _is_users_mistake(self, diagnosis: Diagnosis) -> bool:
        return bool(self._usual.choices.engine_flags) and diagnosis.kind in _CAUSED_BY_FLAGS

    def _effect_of(self, plan: Plan) -> object:
        """A switch changes nothing if it is on already, or if the user's own flag wins over it."""
        launch = launch_of(self._home, plan)
        return flags.given(launch.flags), launch.env, launch.files

    def _next_image(self, plan: Plan, diagnosis: Diagnosis) -> Plan | None:
        if self._other_images >= self._catalog.recovery.max_other_images:
            return None
        failed = plan.job
        others = [
            jobs.make_job(
                self._home,
                failed.choices,
                target=failed.target,
                workaround=Workaround(failed.engine, image.tag, ()),
            )
            for image in other_images(failed)
        ]
        # Those on this machine come first.
        for job in self._new(sorted(others, key=lambda job: self._image_gb_missing(job) > 0)):
            tag = Workaround.of(job).image
            if self._may_fetch_image(job, diagnosis):
                self._emit(Note(f"{diagnosis.summary} Trying the next suitable image, {tag}."))
                if prepared := self._prepare(job):
                    self._other_images += 1
                    # What the failed starts showed about memory holds for this image too.
                    return prepared if prepared.proven else replace(plan, job=job, proven=False)
        return None

    def _next_engine(self, failed: Job, diagnosis: Diagnosis) -> Plan | None:
        if failed.engine != self._usual.engine:
            # A remembered fallback has failed, so the usual engine gets another chance.
            for job in self._new([self._usual]):
                self._emit(Note(f"{diagnosis.summary} Trying {job.engine} again."))
                return self._prepare(job)
            return None
        for job in self._new(self._last_resort()):
            if self._may_change_engine(job, diagnosis):
                model = job.checkpoint.name
                self._emit(Note(f"{diagnosis.summary} Trying {job.engine}, with {model}."))
                if job.checkpoint.caution:
                    self._emit(WarningEvent(job.checkpoint.caution))
                return self._prepare(job)
        return None

    def _last_resort(self) -> list[Job]:
        """An image, an engine and engine flags of the user's each tie the job to its engine."""
        usual, choices = self._usual, self._usual.choices
        engine = self._catalog.recovery.last_engine
        if not engine or choices.engine or choices.image or choices.engine_flags:
            return []
        # A model with no conversion, or a machine with no image for it.
        with suppress(KitError):
            changed = replace(choices, engine=engine)
            job = jobs.make_job(self._home, changed, target=usual.target, workaround=None)
            return [job] if job.task == usual.task else []
        return []

    def _new(self, candidates: list[Job]) -> Iterator[Job]:
        """Each engine and image is offered once, and not after it has failed."""
        self._offered |= {replace(each, switches=()) for each in self._failed}
        for job in candidates:
            if Workaround.of(job) not in self._offered:
                self._offered.add(Workaround.of(job))
                yield job

    def _may_fetch_image(self, job: Job, diagnosis: Diagnosis) -> bool:
        size_gb, tag = self._image_gb_missing(job), Workaround.of(job).image
        if not size_gb:
            return True
        if self._consent.offline:
            self._alternatives.append(
                f"jetson-cosmos serve --online --allow-image-download, to try {tag} ({size_gb} GB)"
            )
            return False
        question = f"{diagnosis.summary} Download {tag} (about {size_gb} GB on disk) and try it?"
        is_small = size_gb <= self._catalog.recovery.large_download_gb
        if is_small or self._consent.image_download or self._consent.confirm(question):
            return True
        self._alternatives.append(
            f"jetson-cosmos serve --allow-image-download, to try {tag} ({size_gb} GB)"
        )
        return False

    def _may_change_engine(self, job: Job, diagnosis: Diagnosis) -> bool:
        model, consent = job.checkpoint, self._consent
        size_gb = self._image_gb_missing(job) + (0 if model.present else model.weights_bytes / _GB)
        cost = f" (about {size_gb:.0f} GB to download)" if size_gb else ""
        what = f"{job.engine} with {model.name}, a conversion of the model{cost}"
        needs_network = consent.offline and size_gb > 0
        question = f"{diagnosis.summary} Try {what}?"
        if not needs_network and (consent.engine_fallback or consent.confirm(question)):
            return True
        online = " --online" if needs_network else ""
        self._alternatives.append(
            f"jetson-cosmos serve{online} --allow-engine-fallback, to try {what}"
        )
        return False

    def _image_gb_missing(self, job: Job) -> int:
        return job.image.disk_gb if job.image and not self._launcher.has_image(job.image) else 0

    def _prepare(self, job: Job) -> Plan | None:
        try:
            return self._launcher.prepare(job, self._emit, offline=self._consent.offline)
        except KitError as error:
            self._emit(WarningEvent(f"{Workaround.of(job)} cannot be tried. {error}"))
            return None
