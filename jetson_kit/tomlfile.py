"""Reading the TOML files that people type."""

import re
import sys
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from jetson_kit.errors import UsageError
from jetson_kit.secrets import is_secret_name, redact
from jetson_kit.text import read_text
from jetson_kit.validation import did_you_mean as did_you_mean
from jetson_kit.validation import explain

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_BOOLEANS = dict.fromkeys(("yes", "on", "true"), "true") | dict.fromkeys(
    ("no", "off", "false"), "false"
)

Shape = TypeVar("Shape", bound=BaseModel)


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        problem, _, place = str(error).rpartition(" (at ")
        lines = text.rstrip().split("\n")
        found = re.match(r"line (\d+)", place)
        number = min(int(found[1]), len(lines)) if found else len(lines)
        line = lines[number - 1].strip(" \t\r")
        raise UsageError(
            f"{path} is not valid TOML, at line {number}.",
            evidence=[redact(line)[:200], _likely_cause(line, problem)],
            next_step=f"correct line {number} of {path}",
        ) from error
    except RecursionError:
        raise UsageError(
            f"{path} has lists or tables that are nested too deeply.",
            next_step=f"look for brackets that are repeated in {path}",
        ) from None
    except ValueError:
        raise UsageError(
            f"{path} has a number with too many digits.", next_step=f"correct {path}"
        ) from None


def _likely_cause(line: str, problem: str) -> str:
    key, _, value = (part.strip() for part in line.partition("="))
    word = value.partition(" #")[0].strip()
    if re.search("[\u201c\u201d\u201e\u2018\u2019]", line) and not value.startswith(("'", '"')):
        return 'Those are curly quotation marks. Use straight ones: ".'
    if re.search("[\u00a0\u2007\u200b\u202f]", line.split('"')[0]):
        return "It has an invisible no-break space, as in text from a web page. Type it again."
    if line.startswith("```"):
        return "That line is Markdown, from where this was copied. Remove it."
    if "twice" in problem or "overwrite" in problem:
        if line.startswith("["):
            return "This table is there twice. Write each table of a list as [[name]]."
        return "This key is set twice in one table. Is a [[table]] line missing above it?"
    if problem.startswith("Unclosed array"):
        return "A list on this line or above it lacks a comma or its closing ]."
    if "\\" in word and word.startswith('"'):
        return "In double quotes a backslash is an escape. Use single quotes."
    if word.count('"') % 2:
        return "A closing quotation mark is missing."
    if re.match(r"[\w-]+ *:", line):
        return "TOML sets a key with =, not with a colon."
    if _BOOLEANS.get(word.lower(), word) != word:
        return f"TOML writes this as: {key} = {_BOOLEANS[word.lower()]}"
    if re.fullmatch(r"\d*,\d+|\.\d+", word):
        return f"Write a decimal number with a point: {key} = {float(word.replace(',', '.'))}"
    if re.fullmatch(r"\[ *[^\W\d][^\"']*\]", word):
        return "Each text in a list needs its own quotation marks."
    if word and word[0] not in "\"'[{" and word not in _BOOLEANS:
        shown = "..." if is_secret_name(key) else redact(word)[:100]
        return f'Text needs quotation marks: {key} = "{shown}"'
    return f"{problem}."


def validated(shape: type[Shape], data: object, path: Path) -> Shape:
    """Check `data` from `path`, and name every wrong key at once."""
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise UsageError(
            f"{path} has wrong settings.",
            evidence=explain(error, shape),
            next_step=f"correct {path}",
        ) from error
