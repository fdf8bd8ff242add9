"""A rule's record of what it was fitted on, and the labels that this record names."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from jetson_kit.errors import HostError
from jetson_kit.evaluation.cases import Case, Scene
from jetson_kit.evaluation.labels import Interval, Label, Truth
from jetson_kit.evaluation.model import ModelUnderTest
from jetson_kit.host.files import read_record, write_record
from jetson_kit.host.home import Home
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.rules import Fitted

FORMAT_VERSION = 1


@dataclass(frozen=True)
class _SavedLabel:
    path: str
    """Whole, and quoted as in a URL, since a file's name need not be UTF-8."""
    answer: Truth
    intervals: tuple[Interval, ...]
    group: str | None
    scene: Scene
    turned: bool


@dataclass(frozen=True)
class _SavedLabels:
    labels: tuple[_SavedLabel, ...]
    every_s: float


def with_record(
    rule: Rule,
    cases: Sequence[Case],
    model: ModelUnderTest,
    *,
    every_s: float,
    right: float,
    turned: bool = False,
) -> Rule:
    """`cases` are those of the rule that was tested. `turned` says that `rule` is its opposite."""
    saved = _SavedLabels(tuple(_saved(case, turned) for case in cases), every_s)
    name = hashlib.sha256(repr(saved).encode(errors="replace")).hexdigest()[:12]
    if not (path := _path(model.home, name)).exists():
        try:
            write_record(path, saved, version=FORMAT_VERSION)
        except OSError as error:
            raise HostError(
                f"Cannot save the labels in {path}: {error.strerror}.",
                next_step="check the disk's free space",
            ) from error
    tested = cases[0].rule
    question = (tested.fitted and tested.fitted.question) or tested.question
    turned ^= bool(tested.fitted and tested.fitted.turned)
    record = Fitted(
        model=model.setup.model,
        engine=model.setup.engine,
        pixels=model.setup.pixels_for(rule),
        labels=name,
        right=round(right, 2),
        question=question if turned or question != rule.question else None,
        turned=turned,
    )
    return rule.model_copy(update={"fitted": record})


def saved_cases(home: Home, rule: Rule) -> tuple[list[Case], float]:
    """Those whose files are still there, and the interval between a clip's checks."""
    assert rule.fitted is not None
    saved = read_record(_path(home, rule.fitted.labels), _SavedLabels, version=FORMAT_VERSION)
    cases = []
    for each in saved.labels if saved else ():
        if (path := Path(os.fsdecode(unquote_to_bytes(each.path)))).is_file():
            label = Label(path, each.answer, each.intervals, group=each.group)
            cases.append(Case(rule, label, each.scene, each.turned))
    return cases, saved.every_s if saved else 1.0


def _saved(case: Case, turned: bool) -> _SavedLabel:
    label, length_s = case.label, case.duration_s or 0
    return _SavedLabel(
        quote(os.fsencode(label.path.absolute())),
        label.answer,
        # JSON has no infinity.
        tuple(replace(each, end_s=min(each.end_s, length_s)) for each in label.intervals),
        label.group,
        case.scene,
        case.turned != turned,
    )


def _path(home: Home, name: str) -> Path:
    return home.state / "eval" / "labels" / f"{name}.json"
