"""The items of a batch: files, the files of folders, and the entries of sample files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from jetson_kit.ask.inputs import STANDARD_INPUT, local_path
from jetson_kit.ask.kinds import is_sample_file
from jetson_kit.ask.query import Query
from jetson_kit.errors import InputError, KitError, UsageError
from jetson_kit.events import Emit, Note
from jetson_kit.media.cameras import is_camera
from jetson_kit.media.kinds import media_in
from jetson_kit.text import read_text
from jetson_kit.tomlfile import did_you_mean
from jetson_kit.typed_files import parse_json, parse_yaml
from jetson_kit.units import MIB, parse_seconds

_NAMES_SHOWN = 5
_MAX_SAMPLE_BYTES = 16 * MIB


@dataclass(frozen=True)
class BatchItem:
    name: str
    query: Query | KitError
    """An entry that cannot be read fails by itself, and the batch goes on."""


_Time = Annotated[float, BeforeValidator(parse_seconds), Field(ge=0)]


class _Sample(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: str | None = None
    prompt: str | None = None
    file: str | None = None
    files: list[str] | str | None = None
    think: bool | None = None
    max_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    system: str | None = None
    start_s: _Time | None = Field(None, alias="start")
    end_s: _Time | None = Field(None, alias="end")
    # Cosmos Framework's keys.
    vision_path: str | None = None
    model_mode: str | None = Field(None, pattern="^reasoner$")
    enable_sound: bool | None = None


_EXPECTED = {
    **dict.fromkeys(("name", "prompt", "system"), "write text"),
    **dict.fromkeys(("start", "end"), 'write seconds, or a time such as "1:30"'),
    **dict.fromkeys(("file", "vision_path"), "write the path of one file"),
    **dict.fromkeys(("think", "enable_sound"), "write true or false"),
    "files": "write a list of paths",
    "max_tokens": "write a whole number, 1 or more",
    "temperature": "write a number from 0 to 2",
    "model_mode": "only reasoner can be asked",
}


def collect(sources: Sequence[str], base: Query, emit: Emit) -> tuple[list[BatchItem], int]:
    """The items, and how many files of folders were left out.

    `base` holds the command's own prompt and flags, which an entry may override.
    """
    left_out = 0
    items: list[BatchItem] = []
    for source in sources:
        if source == STANDARD_INPUT or is_camera(source):
            raise UsageError(
                "A batch reads files, not standard input or cameras.",
                next_step="ask about that by itself, or follow it with jetson-cosmos watch",
            )
        path = local_path(source)
        if path.is_dir():
            media, others = media_in(path, skip=base.drawing)
            found = [_file_item(file, base) for file in media]
            left_out += len(others)
            if others:
                emit(Note(_left_out_note(path, others)))
            nothing = InputError(f"{path} holds no pictures or clips.", next_step="check the path")
        elif is_sample_file(source):
            found = [_sample_item(where, entry, path, base) for where, entry in _entries(path)]
            nothing = InputError(f"{path} holds no samples.", next_step="give it a list of them")
        else:
            found = [_file_item(path, base)]
        if not found:
            raise nothing
        items += found
    return items, left_out


def _file_item(path: Path, base: Query) -> BatchItem:
    return BatchItem(str(path), replace(base, media=(path,)))


def _left_out_note(folder: Path, others: Sequence[Path]) -> str:
    names = [str(each.relative_to(folder)) for each in others[:_NAMES_SHOWN]]
    more = f" and {len(others) - len(names)} more" if len(others) > len(names) else ""
    files = "1 file that is" if len(others) == 1 else f"{len(others)} files that are"
    return f"{folder}: left out {files} not a picture or a clip: {', '.join(names)}{more}."


def _entries(path: Path) -> Iterator[tuple[str, Any]]:
    text = read_text(path, _MAX_SAMPLE_BYTES)
    if path.suffix.lower() == ".jsonl":
        for number, line in enumerate(
            text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1
        ):
            where = f"{path}, line {number}"
            try:
                # Files that were joined with cat may have a byte order mark on any line.
                if content := line.lstrip("\ufeff").strip():
                    yield where, parse_json(content, where)
            except UsageError as error:
                yield where, error
        return
    is_json = path.suffix.lower() == ".json"
    documents = [parse_json(text, str(path))] if is_json else parse_yaml(text, str(path))
    entries = [each for one in documents for each in (one if isinstance(one, list) else [one])]
    yield from ((f"{path}, sample {number}", entry) for number, entry in enumerate(entries, 1))


def _sample_item(where: str, entry: Any, path: Path, base: Query) -> BatchItem:
    if isinstance(entry, KitError):
        return BatchItem(where, InputError(entry.message, evidence=entry.evidence))
    if not isinstance(entry, dict):
        return BatchItem(where, InputError(f"{where} is not a table with a prompt and a file."))
    typed_name = entry.get("name")
    name = str(typed_name) if isinstance(typed_name, str | int | float) else ""
    try:
        sample = _Sample.model_validate(entry)
        several = [sample.files] if isinstance(sample.files, str) else sample.files or []
        named = [sample.file, sample.vision_path, *several]
        if "" in named:
            raise InputError(f"{where} has an empty file name.")
        files = [file for file in named if file is not None]
        media = tuple(local_path(file, path.parent) for file in files)
    except ValidationError as error:
        return BatchItem(name or where, InputError(f"{where} is wrong.", evidence=_faults(error)))
    except InputError as error:
        return BatchItem(name or where, error)
    given = sample.model_dump(
        include={"prompt", "think", "max_tokens", "temperature", "system", "start_s", "end_s"}
    )
    query = replace(base, media=media, **{k: v for k, v in given.items() if v is not None})
    if not query.prompt.strip():
        return BatchItem(name or where, InputError(f"{where} has no prompt, and none was given."))
    return BatchItem(name or (files[0] if files else where), query)


def _faults(error: ValidationError) -> Iterator[str]:
    known = [field.alias or name for name, field in _Sample.model_fields.items()]
    for key in dict.fromkeys(str(problem["loc"][0]) for problem in error.errors()):
        if key not in known:
            hint = did_you_mean(key, known) or f" The keys are {', '.join(known)}."
            yield f"{key}: unknown key.{hint}"
        else:
            yield f"{key}: {_EXPECTED[key]}."
