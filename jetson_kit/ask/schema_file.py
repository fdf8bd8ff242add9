"""The JSON Schema that `--schema` names."""

from pathlib import Path
from typing import Any

from jetson_kit.client.schema import DESCRIBE_IT, Schema
from jetson_kit.events import Emit, WarningEvent
from jetson_kit.text import read_text
from jetson_kit.tomlfile import did_you_mean
from jetson_kit.typed_files import parse_json
from jetson_kit.units import MIB

_MAX_SCHEMA_BYTES = 1 * MIB


def read_schema(path: Path, emit: Emit) -> dict[str, Any]:
    schema = Schema(parse_json(read_text(path, _MAX_SCHEMA_BYTES), str(path)), str(path))
    unknown = schema.unknown_keywords()
    hints = {keyword: did_you_mean(keyword, schema.keywords) for keyword in unknown}
    if schema.checks_nothing:
        looks = "looks like an example answer, not a JSON Schema" if unknown else "has no rules"
        emit(WarningEvent(f"{path} {looks}, so nothing will be checked.\n  Next: {DESCRIBE_IT}"))
    for keyword, hint in hints.items():
        if hint or not schema.checks_nothing:
            ignored = f"{path}: {keyword} is not a JSON Schema keyword, and is ignored."
            emit(WarningEvent(ignored + hint))
    return schema.document
