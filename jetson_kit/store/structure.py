"""Whether a folder holds a usable checkpoint, judged without reading the weights."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jetson_kit.errors import InputError
from jetson_kit.store.safetensors import DamagedWeightsError, read_header

_POINTER_START = b"version https://git-lfs.github.com/spec/"
_IS_POINTER = "is a git-lfs pointer, not the file itself"
_SHARD = re.compile(r"(.+)-\d{5}-of-(\d{5})(\.\w+)")
_WEIGHTS_BY_PREFERENCE = (".safetensors", ".gguf", ".bin", ".pth", ".pt")
_PROBLEMS_SHOWN = 8


def check_folder(folder: Path, *, mounted: bool = True) -> None:
    """Raise InputError unless an engine can load this folder.

    A container that has it `mounted` cannot follow links that lead out of it.
    """
    if problems := structure_problems(folder):
        raise InputError(
            f"{folder} is not a whole checkpoint.",
            evidence=_first_few(problems),
            next_step=_remedy(folder, problems),
        )
    if mounted and (links := _links_leading_out(folder)):
        raise InputError(
            f"{folder} has links that a container cannot follow.",
            evidence=_first_few(links),
            next_step=f"cp -rL {shlex.quote(str(folder))} NEW_FOLDER, then use --model NEW_FOLDER",
        )


def structure_problems(folder: Path) -> list[str]:
    if not folder.is_dir():
        return ["it is not a folder" if folder.exists() else "it does not exist"]
    described = any(os.path.lexists(folder / name) for name in ("config.json", "model_index.json"))
    # GGUF files carry their own configuration.
    if not described and not any(folder.glob("*.gguf")):
        return ["config.json is missing"]
    files = [path for path in _visible_paths(folder) if not path.is_dir()]
    weights = _weights_among(files)
    problems = [] if weights else ["there are no weights, such as model.safetensors"]
    expected = {*weights, *(path for path in files if path.suffix in (".json", ".model"))}
    expected.update(_shards(weights, files))
    for path in sorted(expected):
        if problem := _file_problem(path):
            problems.append(f"{os.path.relpath(path, folder)} {problem}")
    return problems


def _visible_paths(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "onnx"]
        yield from (Path(parent, name) for name in folders + files if not name.startswith("."))


def _weights_among(files: list[Path]) -> list[Path]:
    for suffix in _WEIGHTS_BY_PREFERENCE:
        if found := [p for p in files if p.suffix == suffix and p.name != "training_args.bin"]:
            return found
    return []


def _shards(weights: list[Path], files: list[Path]) -> Iterator[Path]:
    """The files that an index, or a name such as model-00001-of-00002, promises."""
    for path in weights:
        if match := _SHARD.fullmatch(path.name):
            stem, count, suffix = match.groups()
            for number in range(1, int(count) + 1):
                # Some publishers count from 0.
                if not path.with_name(f"{stem}-00000-of-{count}{suffix}").exists():
                    yield path.with_name(f"{stem}-{number:05}-of-{count}{suffix}")
    suffix = weights[0].suffix if weights else ".safetensors"
    for index in files:
        if index.name.endswith(f"{suffix}.index.json"):
            yield from (index.parent / name for name in _indexed_names(index))


def _indexed_names(index: Path) -> set[str]:
    weight_map = (_json_object(index) or {}).get("weight_map")
    names = weight_map.values() if isinstance(weight_map, dict) else ()
    return {name for name in names if isinstance(name, str) and name.isprintable()}


def _json_object(path: Path) -> dict[str, Any] | None:
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else None


def _file_problem(path: Path) -> str | None:
    try:
        if not path.is_file():
            return "is a broken link" if path.is_symlink() else "is missing"
        with path.open("rb") as file:
            start = file.read(len(_POINTER_START))
        if start == _POINTER_START:
            return _IS_POINTER
        if path.suffix == ".safetensors":
            read_header(path)
    except DamagedWeightsError as damage:
        return damage.reason
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    if not start:
        return "is empty"
    if path.suffix == ".gguf" and not start.startswith(b"GGUF"):
        return "is not a GGUF file"
    if path.name == "config.json" and _json_object(path) is None:
        return "is not a JSON object"
    if path.name.endswith(".index.json") and not _indexed_names(path):
        return "is not an index of weights"
    return None


def _links_leading_out(folder: Path) -> list[str]:
    # An absolute link breaks even when it points inside, as the mount has another path.
    return sorted(
        f"{path.relative_to(folder)} -> {path.readlink()}"
        for path in _visible_paths(folder)
        if path.is_symlink()
        and (path.readlink().is_absolute() or not path.resolve().is_relative_to(folder.resolve()))
    )


def _remedy(folder: Path, problems: list[str]) -> str:
    if any(problem.endswith(_IS_POINTER) for problem in problems):
        return f"git -C {shlex.quote(str(folder))} lfs pull"
    if (folder / "config.json").exists():
        return "download or copy those files again"
    if inner := next(folder.glob("*/config.json"), None):
        return f"use --model {shlex.quote(str(inner.parent))}"
    return "give --model the folder that holds config.json and the weights"


def _first_few(lines: list[str]) -> list[str]:
    more = len(lines) - _PROBLEMS_SHOWN
    return lines[:_PROBLEMS_SHOWN] + ([f"and {more} more"] if more > 0 else [])
