"""Finding out how a folder or a file holds its labels, and reading them."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from shlex import quote
from typing import Any

from jetson_kit.errors import UsageError
from jetson_kit.evaluation.labels import Label, classes
from jetson_kit.evaluation.labels.columns import column_of, time_column
from jetson_kit.evaluation.labels.rows import TRUTHS, Row, labels_from, wrong
from jetson_kit.events import Emit, Note, ignore
from jetson_kit.formats import check_version
from jetson_kit.media.kinds import is_media, media_in
from jetson_kit.text import read_text
from jetson_kit.typed_files import parse_json
from jetson_kit.units import MIB

FORMAT_VERSION = 1

_MAX_BYTES = 32 * MIB
_MOST_TITLE_LINES = 20
_USUAL_FILES = ("labels.csv", "labels.json", "_annotations.coco.json", "_classes.csv")
_TABLES = (".csv", ".tsv", ".txt", ".json", ".jsonl")
_EXAMPLE = "give a folder with yes/ and no/ inside, or a CSV file with the columns file,label"
_READ = "The kit also reads COCO, YOLO, Label Studio's choices and a folder for each class."


def read_labels(path: Path, emit: Emit = ignore, *, wanted: str | None = None) -> list[Label]:
    """`wanted` is the class that means yes, in a data set that has classes."""
    if path.is_dir():
        labels = _from_folder(path, wanted, emit)
    else:
        labels = labels_from(_file_rows(path, wanted, emit), path.parent)
    if not labels:
        raise UsageError(f"{path} holds no labelled pictures or clips.", next_step=_EXAMPLE)
    return labels


def _from_folder(path: Path, wanted: str | None, emit: Emit) -> list[Label]:
    folders = [each for each in sorted(path.iterdir()) if each.is_dir() and each.name[0] != "."]
    if not wanted and (own := [each for each in folders if each.name.lower() in ("yes", "no")]):
        if others := [each.name for each in folders if each not in own]:
            emit(Note(f"Only yes/ and no/ are used, and not {_some(others)}."))
        return [label for folder in own for label in _from_answer_folder(folder, emit)]
    if files := [path / name for name in _USUAL_FILES if (path / name).is_file()]:
        return read_labels(files[0], emit, wanted=wanted)
    if described := classes.yolo_description(path):
        return labels_from(classes.from_yolo(described, path, wanted, emit), path)
    if rows := classes.from_folders(path, wanted):
        return labels_from(rows, path)
    inside = sorted([*path.glob("*"), *path.glob("*/*")])
    if boxes := [each for each in inside if each.suffix.lower() == ".xml"]:
        raise _xml(boxes[0])
    tables = [each for each in inside if each.suffix.lower() in (".csv", ".json", ".yaml")]
    raise UsageError(
        f"{path} has no folders named yes and no.",
        evidence=[_READ],
        next_step=f"name the file of labels, such as {quote(str(tables[0]))}"
        if tables
        else _EXAMPLE,
    )


def _from_answer_folder(folder: Path, emit: Emit) -> list[Label]:
    media, others = media_in(folder)
    if others:
        names = _some([each.name for each in others])
        emit(Note(f"Left out of {folder}, as neither picture nor clip: {len(others)} ({names})."))
    return [Label(path, TRUTHS[folder.name.lower()]) for path in media]


def _some(names: list[str], most: int = 3) -> str:
    return ", ".join(name[:40] for name in names[:most]) + (", ..." if names[most:] else "")


def _xml(path: Path) -> UsageError:
    return UsageError(
        f"{path} is XML, as Pascal VOC and CVAT write it, which the kit does not read.",
        next_step="export the labels as COCO or YOLO",
    )


def _file_rows(path: Path, wanted: str | None, emit: Emit) -> Iterable[Row]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UsageError(f"{path} is a workbook.", next_step='save it as "CSV UTF-8"')
    if suffix == ".xml":
        raise _xml(path)
    if suffix in (".yaml", ".yml", ".names") or path.name == "classes.txt":
        folder = path.parent.parent if path.parent.name == "labels" else path.parent
        return classes.from_yolo(path, folder, wanted, emit)
    if suffix not in _TABLES and path.is_file() and is_media(path):
        raise UsageError(
            f"{path} is a picture or a clip, and eval needs labels that say what is in it.",
            evidence=[f"A file labels.csv beside it could hold: file,start,end  {path.name},4,9"],
            next_step=_EXAMPLE,
            alternatives=["to search a clip without labels, use jetson-cosmos find"],
        )
    text = read_text(path, _MAX_BYTES)
    if suffix == ".jsonl":
        lines = enumerate(io.StringIO(text, newline=None), 1)
        placed = ((f"{path}, line {number}", line) for number, line in lines if line.strip())
        rows = [_json_row(where, parse_json(line, where)) for where, line in placed]
    elif suffix == ".json":
        document = parse_json(text, str(path))
        if classes.is_coco(document):
            return classes.from_coco(document, wanted, path)
        if classes.is_label_studio(document):
            return classes.from_label_studio(document, wanted, path)
        rows = list(_json_rows(document, path))
    else:
        rows = list(_csv_rows(text, path))
    return classes.from_table(rows, wanted, path, emit)


def _json_rows(document: Any, path: Path) -> Iterator[Row]:
    if isinstance(document, dict) and "labels" in document:
        check_version(document.get("version", 1), FORMAT_VERSION, path, error=UsageError)
        document = document["labels"]
    if isinstance(document, dict) and not any(column_of(key) == "file" for key in document):
        if any(isinstance(value, list | dict) for value in document.values()):
            raise UsageError(
                f"{path} is not a list of files with their labels.",
                evidence=[f"Its keys are: {_some(list(document), 10)}.", _READ],
                next_step='write it as [{"file": "a.jpg", "label": "yes"}]',
            )
        document = [{"file": file, "label": label} for file, label in document.items()]
    for number, entry in enumerate(document if isinstance(document, list) else [document], 1):
        yield _json_row(f"{path}, label {number}", entry)


def _json_row(where: str, entry: Any) -> Row:
    if not isinstance(entry, dict):
        raise wrong(where, "it is not an object", 'write {"file": "a.jpg", "label": "yes"}')
    return where, entry


def _csv_rows(text: str, path: Path) -> Iterator[Row]:
    lines = list(io.StringIO(text, newline=None))
    first, separator = _find_header(lines, path)
    table = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True, strict=True)
    header: list[str] = []
    try:
        for cells in (cells for cells in table if "".join(cells).strip()):
            where = f"{path}, line {first + table.line_num}"
            if not header:
                header = _checked_header([cell.strip() for cell in cells], where)
            elif "".join(cells[len(header) :]).strip():
                raise wrong(
                    where, "it has more cells than the header", "put text with commas in quotes"
                )
            else:
                yield where, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise wrong(
            f"{path}, line {first + table.line_num}", f"it is not valid CSV ({error})"
        ) from None


def _find_header(lines: list[str], path: Path) -> tuple[int, str]:
    """Its place and its separator. A title, or Excel's `sep=` line, may stand above it."""
    with_a_file = []
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for separator in ",;\t|":
            cells = [name for cell in line.split(separator) if (name := cell.strip('" \n'))]
            columns = set(map(column_of, cells))
            if "file" in columns and columns & {"label", "start"}:
                return number, separator
            if "file" in columns and len(cells) > 1:
                with_a_file.append((number, separator))
    if with_a_file or not "".join(lines).strip():
        return next(iter(with_a_file), (0, ","))
    raise UsageError(
        f"{path}, line 1: it does not name the columns. One must be called file.",
        evidence=[f"It begins: {''.join(lines[:_MOST_TITLE_LINES]).strip()[:100]!r}", _READ],
        next_step="start with the line file,label,start,end",
        alternatives=["for a YOLO set, give its folder"],
    )


def _checked_header(cells: list[str], where: str) -> list[str]:
    times = [f"{time.side} in {time.unit}" for time in map(time_column, cells) if time]
    columns = [*filter(None, map(column_of, cells)), *times]
    for column in columns:
        if columns.count(column) > 1:
            raise wrong(where, f"two columns give the {column}", "rename one of them")
    return cells
