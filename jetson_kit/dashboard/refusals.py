"""Errors as the page shows them."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from jetson_kit.errors import KitError, UsageError
from jetson_kit.secrets import redact
from jetson_kit.validation import explain

Shape = TypeVar("Shape", bound=BaseModel)


class FieldError(UsageError):
    """What is wrong with some keys of a form. The page puts each sentence at its field."""

    def __init__(self, **fields: str) -> None:
        super().__init__(" ".join(fields.values()))
        self.fields = fields


def error_document(error: KitError) -> dict[str, Any]:
    return {
        "error": redact(error.message),
        "evidence": [redact(line) for line in error.evidence],
        "next": error.next_step,
        "fields": error.fields if isinstance(error, FieldError) else {},
    }


def checked_table(shape: type[Shape], table: Mapping[str, Any], **found: str) -> Shape:
    """Raises a `FieldError` with every wrong key, beside those that the caller has `found`."""
    fields = {key: text for key, text in found.items() if text}
    try:
        checked = shape.model_validate(table)
    except ValidationError as error:
        for line in explain(error, shape):
            place, _, what = line.partition(": ")
            key = place.partition(".")[0]
            fields.setdefault(*((key, sentence(what)) if key in table else ("", sentence(line))))
        raise FieldError(**fields) from None
    if fields:
        raise FieldError(**fields)
    return checked


def in_words(error: KitError) -> str:
    return " ".join([error.message, *([sentence(error.next_step)] if error.next_step else [])])


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")
