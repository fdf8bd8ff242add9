"""Flags take the times that people type."""

from pydantic import BeforeValidator
from pydantic_core import PydanticCustomError

from jetson_kit.units import parse_seconds


def _seconds(typed: object) -> float:
    try:
        return parse_seconds(typed)
    except ValueError as error:
        raise PydanticCustomError("time", "{why}.", {"why": str(error).capitalize()}) from None


IN_SECONDS = BeforeValidator(_seconds)
"""Marks a number in `Annotated` as a time, which may then be typed as 90, 1.5m or 1:30."""
