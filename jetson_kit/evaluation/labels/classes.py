"""Data sets whose labels are classes. A file is a yes if it has the class that the user names."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from shlex import quote
from typing import Any

from jetson_kit.errors import UsageError
from jetson_kit.evaluation.labels.columns import column_of, may_hold_classes, time_column
from jetson_kit.evaluation.labels.rows import TRUTHS, Row, wrong
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.media.kinds import media_in
from jetson_kit.text import read_text
from jetson_kit.tomlfile import did_you_mean
from jetson_kit.typed_files import parse_yaml
from jetson_kit.units import MIB

_SPLITS = ("train", "val", "valid", "validation", "test")
_CLASS_COLUMNS = ("class", "classes", "class_name", "category", "choice", "labels", "tag")
_NAME_FILES = ("classes.txt", "labels/classes.txt", "obj.names", "_darknet.labels")
_YOLO_LINE = re.compile(r"\s*(\d{1,6})(?:\.0*)?(?:\s+[-+.\deE]+){4,}\s*")


def chosen(wanted: str | None, classes: Iterable[str], where: object) -> str:
    """The class as the data set spells it. A set with only one needs no choice."""
    names = sorted(set(classes))
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted and (alike := [name for name in names if _plain(name) == _plain(wanted)]):
        return wanted if wanted in alike else alike[0]
    if not names:
        raise wrong(where, "it gives no file a class", "check that it is the file with the labels")
    listed = ", ".join(names[:30]) + (", ..." if names[30:] else "")
    raise UsageError(
        f"{where} has no class named {wanted}.{did_you_mean(wanted, names)}"
        if wanted
        else f"{where} has several classes. Name the one that means yes.",
        evidence=[f"Its classes are: {listed}."],
        next_step=f"give one of them, as in --class {quote(names[0])}",
    )


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def _row(where: object, file: object, is_yes: bool) -> Row:
    return str(where), {"file": str(file), "label": is_yes}


def from_folders(folder: Path, wanted: str | None) -> list[Row] | None:
    """A folder for each class, which may stand inside train, val and test. None if it is not."""
    found = {}
    for path in media_in(folder)[0]:
        inside = path.relative_to(folder)
        if names := [name for name in inside.parts[:-1] if name.lower() not in _SPLITS]:
            found[inside] = names[0]
    classes = set(found.values())
    if len(classes) < 2:
        return None
    is_yes_or_no = not wanted and {name.lower() for name in classes} == {"yes", "no"}
    name = chosen("yes" if is_yes_or_no else wanted, classes, folder)
    return [_row(folder, path, _plain(its) == _plain(name)) for path, its in found.items()]


def from_table(rows: Sequence[Row], wanted: str | None, path: Path, emit: Emit) -> Sequence[Row]:
    """A column for each class, or one that holds classes. Other rows stay as they are."""
    keys = list(dict.fromkeys(key for _, cells in rows for key in cells))
    holder = next((key for key in keys if column_of(key) == "label"), None)
    named = next((key for key in keys if key.strip().lower() in _CLASS_COLUMNS), None)
    has_times = any(time_column(key) for key in keys)
    has_lists = any(
        column_of(key) in ("yes", "no", "unsure") and isinstance(value, list)
        for _, cells in rows
        for key, value in cells.items()
    )
    if not wanted and (holder or has_lists):
        return rows
    if not wanted and has_times and not named:
        _doubt_that_all_are_yes(rows, filter(may_hold_classes, keys), path, emit)
        return rows
    flags = [key for key in keys if _is_a_flag(key, rows)]
    is_a_flag = any(_plain(key) == _plain(wanted or "") for key in flags)
    candidates = filter(None, [named, holder, *filter(may_hold_classes, keys)])
    with_it = (key for key in candidates if _plain(wanted or "") in _values(key, rows))
    if (holder := next(with_it, named or holder)) and not is_a_flag:
        return _by_class_column(rows, holder, wanted, path)
    if not flags:
        if wanted:
            raise wrong(path, f"no column is named {wanted}, or holds classes", "leave out --class")
        return rows
    name = chosen(wanted, flags, path)
    dropped = {*flags, *(key for key in keys if column_of(key) == "label")}
    return [
        (where, {k: v for k, v in cells.items() if k not in dropped} | {"label": cells.get(name)})
        for where, cells in rows
    ]


def _values(key: str, rows: Sequence[Row]) -> set[str]:
    return {_plain(name) for _, cells in rows for name in _classes_in(cells.get(key))}


def _doubt_that_all_are_yes(
    rows: Sequence[Row], keys: Iterable[str], path: Path, emit: Emit
) -> None:
    """A row with times and no label is a yes, but another column may say what it shows."""
    for key in keys:
        values = _values(key, rows)
        if _is_a_flag(key, rows) and "no" in map(TRUTHS.get, values):
            raise UsageError(
                f"{path} has no column named label, and {key} says no in some rows.",
                next_step=f"if that is the label, add --class {quote(key)}",
                alternatives=["if it is only a note, put the word note before its name"],
            )
        if sum(bool(re.match(r"[^\W\d]", value)) for value in values) > 1:
            emit(
                WarningEvent(
                    f"Every row of {path} counts as a yes, whatever its column {key} says. "
                    "If that holds classes, name the one that means yes with --class."
                )
            )


def _is_a_flag(key: str, rows: Sequence[Row]) -> bool:
    if column_of(key) not in (None, "yes", "no") or time_column(key):
        return False
    values = {str(cells.get(key, "")).strip().lower() for _, cells in rows} - {""}
    return bool(values) and values <= TRUTHS.keys()


def _by_class_column(rows: Sequence[Row], key: str, wanted: str | None, path: Path) -> list[Row]:
    """A file may have a row for each thing in it. One row with the class makes it a yes."""
    classes = [set(map(_plain, _classes_in(cells.get(key)))) for _, cells in rows]
    every = {name for each in classes for name in each}
    plain = [
        (where, {k: v for k, v in cells.items() if k != key and column_of(k) != "label"})
        for where, cells in rows
    ]
    if not wanted and every and every <= TRUTHS.keys():
        if any(name.isdecimal() for name in every):
            # In a column of classes, 0 and 1 are names, and either may be the one that is meant.
            chosen(None, every, path)
        return [
            (where, cells | {"label": next(iter(its)) if len(its) == 1 else "unsure"})
            for (where, cells), its in zip(plain, classes, strict=True)
        ]
    name = chosen(wanted, every, path)

    def file_of(cells: dict[str, Any]) -> str:
        return str([value for k, value in cells.items() if column_of(k) == "file"])

    has_it = {file_of(cells) for (_, cells), its in zip(plain, classes, strict=True) if name in its}
    own = [row for row, its in zip(rows, classes, strict=True) if name in its]
    verdicts = iter(_verdicts(own, key))
    found: list[Row] = []
    for (where, cells), its in zip(plain, classes, strict=True):
        if name in its:
            found.append((where, cells | {"label": next(verdicts)}))
        elif file_of(cells) not in has_it:
            untimed = {k: v for k, v in cells.items() if column_of(k) and not time_column(k)}
            found.append((where, untimed | {"label": "no" if its else "unsure"}))
    return found


def _verdicts(rows: Sequence[Row], key: str) -> list[str]:
    """For the rows of one class. A label beside it may say no, unless it is the class's number."""
    said = [
        next((str(v) for k, v in cells.items() if k != key and column_of(k) == "label"), "")
        for _, cells in rows
    ]
    words = {each.strip().lower() for each in said}
    is_a_number = len(words) == 1 and min(words)[:1].isdecimal()
    return said if words <= TRUTHS.keys() and not is_a_number else ["yes"] * len(rows)


def _classes_in(cell: Any) -> set[str]:
    """Label Studio writes several choices as JSON, also inside a CSV file."""
    if isinstance(cell, str) and (choices := re.fullmatch(r'\{"choices": ?\[(.*)\]\}', cell)):
        return {json.loads(each) for each in re.findall(r'"(?:[^"\\]|\\["u])*"', choices[1])}
    cell = cell.get("choices") if isinstance(cell, dict) else cell
    if isinstance(cell, str):
        # Such as person|dog, or a list as pandas writes it.
        return {name.strip(" []'\"") for name in re.split("[,;|]", cell)} - {""}
    names = cell if isinstance(cell, list) else [cell]
    return {str(each).strip() for each in names if each is not None} - {""}


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "categories"} <= document.keys()


def from_coco(document: dict[str, Any], wanted: str | None, path: Path) -> list[Row]:
    try:
        names = {str(each["id"]): str(each["name"]) for each in document["categories"]}
        files = {str(each["id"]): str(each["file_name"]) for each in document["images"]}
        marks = [(str(a["image_id"]), str(a["category_id"])) for a in document["annotations"]]
    except (KeyError, TypeError) as error:
        what = f"has no {error}" if isinstance(error, KeyError) else "is not a list of objects"
        raise wrong(path, f"it looks like COCO, but a part {what}", "export it again") from None
    for image, category in marks:
        if image not in files or category not in names:
            raise wrong(path, f"no image {image} or no category {category} is listed")
    name = chosen(wanted, names.values(), path)
    has_it = {image for image, category in marks if names[category] == name}
    split = path.stem.rpartition("_")[2]
    places = [".", "images", "data", split, f"../{split}", f"../images/{split}", "../images", ".."]
    first = next(iter(files.values()), "")
    place = next((each for each in places if (path.parent / each / first).is_file()), ".")
    return [
        _row(f"{path}, image {image}", Path(place, file), image in has_it)
        for image, file in files.items()
    ]


def is_label_studio(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and {"data", "annotations"} <= first.keys()


def from_label_studio(tasks: list[Any], wanted: str | None, path: Path) -> Iterator[Row]:
    """A task that was skipped, or on which its annotations disagree, is unsure."""
    read = []
    for number, task in enumerate(tasks, 1):
        where = f"{path}, task {number}"
        try:
            files = [value for key, value in task["data"].items() if column_of(key) == "file"]
            done = [each for each in task["annotations"] if not each.get("was_cancelled")]
            votes = [_task_classes(each["result"], where) for each in done]
            read.append((where, (files or list(task["data"].values()))[0], votes))
        except (AttributeError, LookupError, TypeError):
            raise wrong(where, "it is not a task of Label Studio", "export it again") from None
    every = {name for _, _, votes in read for vote in votes for name in vote}
    is_yes_or_no = not wanted and {name.lower() for name in every} <= {"yes", "no", "unsure"}
    name = None if is_yes_or_no and every else chosen(wanted, every, path)
    for where, file, votes in read:
        answers = (
            {"yes" if name in vote else "no" for vote in votes}
            if name
            else {each.lower() for vote in votes for each in vote}
        )
        yield where, {"file": file, "label": answers.pop() if len(answers) == 1 else "unsure"}


def _task_classes(results: list[dict[str, Any]], where: str) -> set[str]:
    found: set[str] = set()
    for result in results:
        value = result.get("value", {})
        if value.keys() & {"start", "ranges", "sequence"}:
            raise wrong(
                where,
                "it marks times in a clip, and only Label Studio's choices are read",
                "write the times in a CSV file with the columns file,start,end",
            )
        kind = result["type"]
        found.update(map(str, value[kind] if kind.endswith(("choices", "labels")) else ()))
    return found


def yolo_description(folder: Path) -> Path | None:
    """The file that names a YOLO set's classes, or the folder if it is one without names."""
    known = (folder / name for name in ("data.yaml", "dataset.yaml", "data.yml", *_NAME_FILES))
    named = next((each for each in known if each.is_file()), None)
    has_labels = (folder / "images").is_dir() and any((folder / "labels").rglob("*.txt"))
    return named or (folder if has_labels else None)


def from_yolo(described: Path, folder: Path, wanted: str | None, emit: Emit) -> list[Row]:
    """A picture without a text file has nothing in it, unless none of its folder has one."""
    names, places = _yolo_set(described, folder)
    by_folder: dict[Path, dict[Path, Collection[str] | None]] = defaultdict(dict)
    for picture in (each for place in places for each in media_in(place)[0]):
        by_folder[picture.parent][picture] = _yolo_classes(picture, names)
    found: dict[Path, Collection[str]] = {}
    for place, pictures in by_folder.items():
        if all(each is None for each in pictures.values()):
            emit(Note(f"No picture in {place} has a file of labels, so they are left out."))
        else:
            found |= {picture: its or () for picture, its in pictures.items()}
    if not found:
        raise wrong(described, "no picture has a .txt file of labels", "put them in labels/")
    name = chosen(wanted, names.values() or (n for its in found.values() for n in its), described)
    return [_row(described, picture.absolute(), name in its) for picture, its in found.items()]


def _yolo_set(described: Path, folder: Path) -> tuple[dict[str, str], list[Path]]:
    """Each class's name by its number, and the folders of the pictures."""
    if described.is_dir():
        return {}, [folder]
    text = read_text(described, MIB)
    if described.suffix.lower() not in (".yaml", ".yml"):
        return {str(n): line.strip() for n, line in enumerate(text.strip().splitlines())}, [folder]
    document = next(iter(parse_yaml(text, str(described))), None)
    listed = document.get("names") if isinstance(document, dict) else None
    if not (isinstance(document, dict) and isinstance(listed, list | dict)):
        raise wrong(described, "it has no names, as a YOLO set does", "give the set's data.yaml")
    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
    splits = [document[key] for key in _SPLITS if isinstance(document.get(key), str)]
    # Roboflow writes ../train/images for a folder that lies beside the file.
    roots = [folder / str(document.get("path") or ""), folder]
    options = [[r / s for r in roots] + [folder / s.removeprefix("../")] for s in splits]
    places = [place for each in options for place in [p for p in each if p.is_dir()][:1]]
    return {str(number): str(name) for number, name in pairs}, places or [folder]


def _yolo_classes(picture: Path, names: dict[str, str]) -> set[str] | None:
    beside = picture.absolute().with_suffix(".txt")
    apart = Path("/labels/".join(str(beside).rsplit("/images/", 1)))
    if not (file := next((each for each in (apart, beside) if each.is_file()), None)):
        return None
    found = set()
    for number, line in enumerate(read_text(file, 16 * MIB).splitlines(), 1):
        if not line.strip():
            continue
        if not (box := _YOLO_LINE.fullmatch(line)):
            raise wrong(f"{file}, line {number}", "it is not a class's number and a box")
        if names and box[1] not in names:
            raise wrong(f"{file}, line {number}", f"the set names no class {box[1]}")
        found.add(names.get(box[1], box[1]))
    return found
