"""A `[[camera]]` of the rules file."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)

from jetson_kit.media.aspect import parse_aspect
from jetson_kit.watch.settings.regions import WHOLE
from jetson_kit.watch.settings.values import Area, Name, Period, Secret, Table


def _regions(typed: Any) -> Any:
    """One region may stand without the list around it."""
    if not isinstance(typed, list | tuple):
        return [typed]
    is_box = all(isinstance(part, int | float) for part in typed)
    is_polygon = all(isinstance(part, list | tuple) and len(part) == 2 for part in typed)
    return [typed] if typed and (is_box or is_polygon) else typed


def _aspect(typed: str) -> str:
    parse_aspect(typed)
    return typed


def _in_living_memory(time: datetime) -> datetime:
    if not 1970 <= time.year < 3000:
        raise ValueError('write when the recording began, such as "2026-03-01 18:00:00"')
    return time


class CameraSettings(Table):
    source: Secret
    name: Name | None = None
    region: Area = WHOLE
    ignore: Annotated[tuple[Area, ...], BeforeValidator(_regions)] = ()
    every: Period | None = None
    heartbeat: Period = 60
    detect_blindness: bool = True
    sensitivity: float = Field(default=1, ge=0.1, le=4)
    aspect: Annotated[str, AfterValidator(_aspect)] | None = None
    recorded_at: Annotated[datetime, AfterValidator(_in_living_memory)] | None = None
    """When a file's recording began. Without a zone, it is local time."""

    @property
    def aspect_ratio(self) -> float | None:
        return parse_aspect(self.aspect) if self.aspect else None
