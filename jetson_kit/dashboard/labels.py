"""The pictures that the user has labelled, each with a copy: the history deletes old ones."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from jetson_kit.events import Emit
from jetson_kit.host.files import read_record, write_atomically, write_record
from jetson_kit.watch.names import slug
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import Region

FORMAT_VERSION = 2
MOST_LABELS = 500
"""Of one rule. The oldest make room."""

Meaning = tuple[str, str]
"""A question, and the answer that alerts."""


def meaning_of(rule: Rule) -> Meaning:
    return rule.question, rule.when


def flat(region: Sequence[Any]) -> tuple[float, ...]:
    return tuple(np.ravel(region).astype(float).tolist())


@dataclass(frozen=True)
class LabelledPicture:
    id: str
    rule: str
    camera: str
    time: datetime
    should_alert: bool
    meanings: tuple[Meaning, ...] = ()
    """The one that it was labelled for, and those that the user said are the same.

    Version 1 has none, and takes its rule's when it is first opened.
    """
    region: tuple[float, ...] = ()
    """The part of the picture that counted then, `flat`. Empty in version 1, and fits any."""

    def answers(self, rule: Rule) -> bool:
        return self.rule == rule.name and meaning_of(rule) in self.meanings


@dataclass(frozen=True)
class _LabelIndex:
    pictures: tuple[LabelledPicture, ...] = ()


class LabelStore:
    def __init__(self, folder: Path, rules: Iterable[Rule], emit: Emit) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._file, self._dropped = folder / "labels.json", set[str]()
        index = read_record(self._file, _LabelIndex, version=FORMAT_VERSION, emit=emit)
        meanings = {rule.name: (meaning_of(rule),) for rule in rules}
        self._pictures = tuple(
            replace(each, meanings=each.meanings or meanings.get(each.rule, ()))
            for each in (index.pictures if index else ())
        )
        self._is_saved = not index or index.pictures == self._pictures

    def of_rule(self, rule: Rule) -> list[LabelledPicture]:
        return [each for each in self._pictures if each.answers(rule)]

    def earlier(self, rule: Rule, rules: Iterable[Rule]) -> list[LabelledPicture]:
        """Those that may fit: of its name with another meaning, or its meaning and no rule."""
        names = {each.name for each in rules}
        return [
            each
            for each in self._pictures
            if not each.answers(rule)
            and (
                each.rule == rule.name
                or (each.rule not in names and meaning_of(rule) in each.meanings)
            )
        ]

    def path_of(self, picture_id: str) -> Path:
        return self._folder / f"{slug(picture_id)}.jpg"

    def add(self, label: LabelledPicture, read: Callable[[], bytes]) -> None:
        def added(before: list[LabelledPicture]) -> list[LabelledPicture]:
            if not self.path_of(label.id).exists():
                write_atomically(self.path_of(label.id), read(), mode=0o640)
            own = [each for each in before if each.rule == label.rule and each.id != label.id]
            others = [each for each in before if each.rule != label.rule]
            return others + [*own, label][-MOST_LABELS:]

        self._change(added)

    def remove(self, rule: str, picture_id: str) -> None:
        self._change(lambda before: [e for e in before if (e.rule, e.id) != (rule, picture_id)])

    def adopt(self, labels: Iterable[LabelledPicture], rule: Rule) -> None:
        """The user has said that these answer `rule` too. An undone edit finds them again."""
        chosen = {(each.rule, each.id) for each in labels}

        def adopted(each: LabelledPicture) -> LabelledPicture:
            meanings = tuple(dict.fromkeys([*each.meanings, meaning_of(rule)]))
            return replace(each, rule=rule.name, meanings=meanings)

        self._change(lambda before: [adopted(e) if (e.rule, e.id) in chosen else e for e in before])

    def confirm_regions(
        self, labels: Iterable[LabelledPicture], regions: Mapping[str, Region]
    ) -> None:
        """The user has said that these hold for their camera's present region."""
        moved = {each: replace(each, region=flat(regions[each.camera])) for each in labels}
        self._change(lambda before: [moved.get(each, each) for each in before])

    def rename(self, rules: Mapping[str, str], cameras: Mapping[str, str]) -> None:
        def renamed(each: LabelledPicture) -> LabelledPicture:
            rule, camera = rules.get(each.rule, each.rule), cameras.get(each.camera, each.camera)
            return replace(each, rule=rule, camera=camera)

        self._change(lambda before: [*map(renamed, before)])

    def tidy(self) -> None:
        """Deletes the pictures whose labels were taken back. Until then, they can be given anew."""
        with self._lock:
            for gone in self._dropped - {each.id for each in self._pictures}:
                self.path_of(gone).unlink(missing_ok=True)
            self._dropped.clear()

    def _change(self, change: Callable[[list[LabelledPicture]], list[LabelledPicture]]) -> None:
        with self._lock:
            after = tuple({(e.rule, e.id): e for e in change(list(self._pictures))}.values())
            if after == self._pictures and self._is_saved:
                return
            write_record(self._file, _LabelIndex(after), version=FORMAT_VERSION)
            self._dropped |= {each.id for each in self._pictures} - {each.id for each in after}
            self._pictures, self._is_saved = after, True
