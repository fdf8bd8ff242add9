"""Reading the TOML files that people type."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from jetson_kit.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 1024 * 1024

Shape = TypeVar("Shape", bound=BaseModel)


def read_toml(path: Path) -> dict[str, Any]:
    next_step = f"correct {path}"
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise UsageError(f"{path} is larger than 1 MiB.", next_step="name the settings file")
        return tomllib.loads(raw.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}.", next_step="check the path and its permissions"
        ) from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text.", next_step="save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.", next_step=next_step) from error


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, with a leading space, or nothing."""
    nearest = get_close_matches(typed.lower(), list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def validated(shape: type[Shape], data: object, path: Path) -> Shape:
    """Check `data` from `path`, and name every wrong key at once."""
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        evidence = []
        for problem in error.errors():
            where = ".".join(str(part) for part in problem["loc"])
            what = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                key, known = str(problem["loc"][-1]), _keys(shape)
                elsewhere = " It belongs in another table."
                what = "unknown key." + (elsewhere if key in known else did_you_mean(key, known))
            evidence.append(f"{where}: {what}" if where else what)
        raise UsageError(
            f"{path} has wrong settings.", evidence=evidence, next_step=f"correct {path}"
        ) from error


def _keys(shape: type[BaseModel]) -> set[str]:
    schema = shape.model_json_schema()
    tables = [schema, *schema.get("$defs", {}).values()]
    return {key for table in tables for key in table.get("properties", {})}
