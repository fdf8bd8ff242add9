"""Teaching a rule: pictures to sort, their labels, and what `eval --improve` learns from them."""

import secrets
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cache
from itertools import chain, islice
from typing import Any

from jetson_kit.dashboard.candidates import Candidate, Look, choose, look_of
from jetson_kit.dashboard.jobs import Job, Jobs, StoppedError
from jetson_kit.dashboard.kept import IN_JOURNAL, KeptPictures, small_picture
from jetson_kit.dashboard.labels import LabelledPicture, LabelStore, flat, meaning_of
from jetson_kit.dashboard.rules_file import RulesFile
from jetson_kit.errors import InputError, UsageError
from jetson_kit.events import Event, Progress
from jetson_kit.host.home import Home
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.history.reader import History
from jetson_kit.watch.history.records import HistoryFilter
from jetson_kit.watch.journal.reader import JournalReader
from jetson_kit.watch.on_demand import current_frame, server_url
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import Region, crop

_ALIKE_S = 60
_MOST_ALERTS, _MOST_FRAMES, _MOST_COMPARED = 300, 5000, 100
_SLICES = 25
_LOOK_EDGE = 160


@dataclass(frozen=True)
class Offer:
    """Changes that wait for the user's yes."""

    job: Job
    rule: Rule
    labels: list[LabelledPicture]
    changes: dict[str, Any]


@dataclass
class Teaching:
    home: Home
    engine: RuleEngine
    file: RulesFile
    history: History
    journal: JournalReader
    labels: LabelStore
    kept: KeptPictures
    jobs: Jobs
    _offer: Offer | None = None

    def sorting(self, name: str, skip: Collection[str], *, labelled: bool) -> dict[str, Any]:
        """New pictures but those in `skip`, or the ones that have a label."""
        self.labels.tidy()
        rule = self._rule(name)
        own, regions = self._usable(rule), self._regions(rule)
        pictures: list[tuple[Candidate | LabelledPicture, str, bool | None]]
        if labelled:
            pictures = [(each, "", each.should_alert) for each in reversed(own)]
        else:
            pictures = [(each, why, None) for each, why in self._new(rule, own, skip)]
        return {
            "pictures": [
                {
                    "id": each.id,
                    "camera": each.camera,
                    "time": each.time.timestamp(),
                    "region": regions[each.camera],
                    "why": why,
                    "should_alert": should_alert,
                }
                for each, why, should_alert in pictures
            ],
            "labelled": self._tally(rule),
            "earlier": self._unused(rule),
        }

    def label(self, name: str, picture: Candidate, should_alert: bool | None) -> dict[str, int]:
        rule = self._rule(name)
        if should_alert is None:
            self.labels.remove(name, picture.id)
        else:
            label = self._labelled(rule, picture, should_alert)
            self.labels.add(label, lambda: self.kept.jpeg(picture.id))
        alert = self.history.alert(picture.id)
        if alert and (alert.rule, (alert.question, alert.when)) == (name, meaning_of(rule)):
            review = None if should_alert is None else "right" if should_alert else "wrong"
            self.history.set_label(alert.id, review)  # type: ignore[arg-type]
        return self._tally(rule)

    def label_live(self, name: str, camera: str, should_alert: bool) -> None:
        rule, frame = self._rule(name), current_frame(self.engine, camera)
        picture = Candidate(secrets.token_hex(8), camera, frame.time, None)
        self.labels.add(self._labelled(rule, picture, should_alert), frame.jpeg)

    def adopt(self, name: str) -> None:
        """Takes those that `_unused` has named."""
        rule = self._rule(name)
        if earlier := self.labels.earlier(rule, self.engine.settings.rule):
            self.labels.adopt(earlier, rule)
        else:
            self.labels.confirm_regions(self._of_another_region(rule), self._regions(rule))

    def learn(self, name: str) -> dict[str, Any] | None:
        rule = self._rule(name)
        labels = self._usable(rule)
        if rule.window:
            raise UsageError(
                "This rule asks about motion, which a picture does not show.",
                next_step="teach it on clips with jetson-cosmos eval --improve",
            )
        if {each.should_alert for each in labels} != {True, False}:
            raise UsageError("Sort some pictures that should alert, and some that should not.")
        job = Job("lesson", {"rule": name})
        offer = Offer(job, rule, labels, {})
        self.jobs.start(job, lambda: self._learn(offer))
        self._offer = offer
        return self.lesson(name)

    def lesson(self, name: str) -> dict[str, Any] | None:
        """Nothing, once the rule is another than the one that was taught."""
        offer = self._offer
        if not offer or offer.rule.name != name or offer.rule not in self.engine.settings.rule:
            return None
        is_current = offer.labels == self._usable(offer.rule)
        return offer.job.document() | {"is_current": is_current}

    def offer(self, job_id: str) -> Offer:
        if not (self._offer and self._offer.job.id == job_id and self._offer.changes):
            raise UsageError("That offer is gone.", next_step="press Learn from these again")
        return self._offer

    def _learn(self, offer: Offer) -> None:
        from jetson_kit.evaluation.labels import Label
        from jetson_kit.evaluation.model import ModelUnderTest
        from jetson_kit.evaluation.teaching import teach

        job, rule, settings = offer.job, offer.rule, self.engine.settings

        def follow(event: Event) -> None:
            if job.stop.is_set():
                raise StoppedError
            if isinstance(event, Progress) and event.total:
                text = f"{event.task}: {event.done} of {event.total}"
                job.progress = {"text": text, "share": event.done / event.total, "left_s": None}

        # In the order of labelling, so that a further label does not change the questions tried.
        labels = [
            Label(
                self.labels.path_of(each.id),
                "yes" if each.should_alert == (rule.when == "yes") else "no",
                question=rule.question,
                camera=each.camera,
                group=f"{each.camera} {each.time.timestamp() // _ALIKE_S}",
            )
            for each in offer.labels
        ]
        cameras = self.file.view()[0].named_cameras()
        with ModelUnderTest(self.home, server_url(self.engine), settings.model) as model:
            lesson = teach(labels, rule, model, cameras=cameras, emit=follow).document()
        offer.changes.update(lesson["offer"]["changes"] if lesson["offer"] else {})
        job.result = lesson

    def _new(
        self, rule: Rule, own: list[LabelledPicture], skip: Collection[str]
    ) -> list[tuple[Candidate, str]]:
        regions, done = self._regions(rule), {*skip, *(each.id for each in own)}

        @cache
        def look(each: Candidate) -> Look | None:
            try:
                picture = small_picture(self.kept.jpeg(each.id), _LOOK_EDGE).convert("RGB")
            except InputError:
                return None
            return look_of(crop(picture, regions[each.camera]))

        pool = chain(self._from_history(rule), self._from_journal(rule, list(regions)))
        labelled = [Candidate(each.id, each.camera, each.time, None) for each in own]
        return choose(
            rule,
            (each for each in pool if each.id not in done and each.camera in regions),
            labelled[-_MOST_COMPARED:],
            look,
        )

    def _from_history(self, rule: Rule) -> Iterator[Candidate]:
        for alert in self.history.alerts(HistoryFilter(rule=rule.name), limit=_MOST_ALERTS):
            if alert.evidence:
                score = alert.score if (alert.question, alert.when) == meaning_of(rule) else None
                yield Candidate(alert.id, alert.source, alert.time, score, alerted=True)

    def _from_journal(self, rule: Rule, cameras: list[str]) -> Iterator[Candidate]:
        """As many from each part of its time, so that the work does not grow with the journal."""
        if not (cameras and (oldest := self.journal.usage().oldest)):
            return
        step = (datetime.now(timezone.utc) - oldest) / _SLICES
        for camera in cameras:
            for since in (oldest + part * step for part in range(_SLICES)):
                frames = self.journal.frames(camera, since, since + step)
                for frame in islice(frames, max(2, _MOST_FRAMES // _SLICES // len(cameras))):
                    if frame.time >= since:
                        score = frame.scores.get(rule.name)
                        yield Candidate(IN_JOURNAL + frame.id, camera, frame.time, score)

    def _regions(self, rule: Rule) -> dict[str, Region]:
        """Of each camera that the rule watches."""
        cameras = self.engine.snapshot().cameras
        return {c.name: e.region for c in cameras for e in c.rules if e.rule.name == rule.name}

    def _labelled(self, rule: Rule, picture: Candidate, should_alert: bool) -> LabelledPicture:
        if (region := self._regions(rule).get(picture.camera)) is None:
            raise UsageError(f"The rule {rule.name} does not watch this camera.")
        about = picture.id, rule.name, picture.camera, picture.time, should_alert
        return LabelledPicture(*about, (meaning_of(rule),), flat(region))

    def _usable(self, rule: Rule) -> list[LabelledPicture]:
        """The labels that were given for what the rule looks at now."""
        return _split(self.labels.of_rule(rule), self._regions(rule))[0]

    def _of_another_region(self, rule: Rule) -> list[LabelledPicture]:
        return _split(self.labels.of_rule(rule), self._regions(rule))[1]

    def _unused(self, rule: Rule) -> dict[str, Any] | None:
        """The first kind of labels that do not count, and whether the user's word can mend that."""
        if earlier := self.labels.earlier(rule, self.engine.settings.rule):
            count, why, may_fit = len(earlier), f"answered “{_asked(earlier[-1])}”", True
        elif moved := self._of_another_region(rule):
            count, why, may_fit = len(moved), "were given for another region", True
        else:
            count = len(self.labels.of_rule(rule)) - len(self._usable(rule))
            why, may_fit = "are of cameras that this rule no longer watches", False
        return {"count": count, "why": why, "may_fit": may_fit} if count else None

    def _tally(self, rule: Rule) -> dict[str, int]:
        marks = [each.should_alert for each in self._usable(rule)]
        return {"alert": marks.count(True), "quiet": marks.count(False)}

    def _rule(self, name: str) -> Rule:
        for rule in self.engine.settings.rule:
            if rule.name == name and rule.alert:
                return rule
        raise UsageError("There is no such alert rule.")


def _split(
    labels: list[LabelledPicture], regions: dict[str, Region]
) -> tuple[list[LabelledPicture], list[LabelledPicture]]:
    """Those of a camera's present region, and those of an earlier one."""
    fitting = {camera: ((), flat(region)) for camera, region in regions.items()}
    watched = [each for each in labels if each.camera in fitting]
    return (
        [each for each in watched if each.region in fitting[each.camera]],
        [each for each in watched if each.region not in fitting[each.camera]],
    )


def _asked(label: LabelledPicture) -> str:
    return label.meanings[-1][0] if label.meanings else label.rule
