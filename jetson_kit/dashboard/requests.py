"""What the page sends to each route."""

from datetime import datetime
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from jetson_kit.dashboard.alerts import FileKind
from jetson_kit.dashboard.asking import Mode
from jetson_kit.dashboard.rules_file import Kind
from jetson_kit.watch.history.records import Label


def _ascending(times: list[datetime]) -> list[datetime]:
    if any(earlier >= later for earlier, later in pairwise(times)):
        raise ValueError("they are out of order")
    return times


Edge = Annotated[int, Field(ge=16, le=1280)]


class Nothing(BaseModel):
    pass


class OfCamera(BaseModel):
    camera: str


class OfRule(BaseModel):
    rule: str


class ById(BaseModel):
    id: str = ""


class LivePicture(OfCamera):
    after: str = ""
    edge: int = 640


class Sender(OfCamera):
    sender: str = Field(max_length=100)


class KeptPicture(ById):
    edge: Edge | None = None


class AlertFile(KeptPicture):
    kind: FileKind


class Account(BaseModel):
    edges: Annotated[
        list[AwareDatetime], Field(min_length=2, max_length=200), AfterValidator(_ascending)
    ]
    camera: str | None = None
    rule: str | None = None
    before: str | None = None


class Review(ById):
    label: Label | None


class Draft(BaseModel):
    revision: str | None = None
    changes: dict[str, Any]
    keep_labels: bool = False


class Removal(BaseModel):
    kind: Kind
    revision: str


class Switch(OfRule):
    on: bool


class Period(BaseModel):
    since: AwareDatetime
    until: AwareDatetime


class Search(Period):
    question: str = Field(max_length=4000)
    camera: str | None = None


class Trial(Draft, Period):
    pass


class Sorting(OfRule):
    labelled: bool = False
    skip: list[str] = []


class SortedPicture(OfRule, OfCamera, ById):
    time: AwareDatetime
    should_alert: bool | None


class LiveLabel(OfRule, OfCamera):
    should_alert: bool


class Upload(BaseModel):
    fps: float | None = Field(default=None, ge=0.5, le=1000)


class Question(BaseModel):
    prompt: str = Field(min_length=1, max_length=4000)
    mode: Mode = "answer"
    camera: str = ""
    upload: str = ""
