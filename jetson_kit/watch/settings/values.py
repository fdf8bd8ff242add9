"""The kinds of value that the rules file holds, as people type them."""

import os
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
)

from jetson_kit.errors import UsageError
from jetson_kit.media.addresses import VARIABLE
from jetson_kit.units import KIB, parse_seconds, parse_size
from jetson_kit.watch.settings.hours import parse_span, split_hours
from jetson_kit.watch.settings.regions import Region, parse_region


def _size(typed: Any) -> int:
    try:
        return parse_size(str(typed))
    except UsageError as error:
        raise ValueError('write a size with its unit, such as "500M"') from error


def _size_text(size: int) -> str:
    return f"{size / KIB:.10f}K"


def _listed(typed: Any) -> Any:
    return [typed] if isinstance(typed, str) else typed


def lowercase(typed: Any) -> Any:
    if isinstance(typed, bool):
        return "yes" if typed else "no"
    return typed.strip().lower() if isinstance(typed, str) else typed


def _spans(typed: Any) -> Any:
    listed = _listed(typed)
    if not isinstance(listed, list | tuple) or not all(isinstance(each, str) for each in listed):
        return listed
    return [span for each in listed for span in split_hours(each)]


def _span(text: str) -> str:
    parse_span(text)
    return text


def _fraction(typed: Any) -> float:
    text = str(typed).strip()
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        number = -1
    if not 0 <= number <= 1:
        raise ValueError("write a score from 0 to 1, such as 0.5")
    return number


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text.strip()


class _FilledName(str):
    """A name with its `${VARIABLES}` filled in. It is written back as it was typed."""

    typed: str


def _with_variables(typed: str) -> str:
    """An export reads the rules where the variables are not set. `watch` insists on them."""
    # A camera's default name is its address, where a variable stands for a secret.
    if "://" in typed or not VARIABLE.search(typed):
        return typed
    name = _FilledName(VARIABLE.sub(lambda v: os.environ.get(v[1], "").strip() or v[0], typed))
    name.typed = typed
    return name


def _as_typed(name: str) -> str:
    return name.typed if isinstance(name, _FilledName) else name


def require_variables(name: str) -> None:
    for unset in VARIABLE.findall(name) if isinstance(name, _FilledName) else ():
        raise UsageError(
            f"The name {_as_typed(name)} uses the variable {unset}, which is not set.",
            next_step=f"export {unset}=...",
        )


Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(parse_seconds)]
Period = Annotated[float, Field(ge=0.01, allow_inf_nan=False), BeforeValidator(parse_seconds)]
Area = Annotated[Region, BeforeValidator(parse_region)]
Bytes = Annotated[int, BeforeValidator(_size), PlainSerializer(_size_text)]
Text = Annotated[str, Field(max_length=20_000), AfterValidator(_filled)]
Secret = Annotated[Text, Field(repr=False)]
Names = Annotated[tuple[Text, ...], Field(min_length=1), BeforeValidator(_listed)]
Name = Annotated[Text, AfterValidator(_with_variables), PlainSerializer(_as_typed)]
CameraNames = Annotated[tuple[Name, ...], Field(min_length=1), BeforeValidator(_listed)]
Fraction = Annotated[float, BeforeValidator(_fraction)]
Hours = Annotated[
    tuple[Annotated[str, AfterValidator(_span)], ...], Field(min_length=1), BeforeValidator(_spans)
]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
