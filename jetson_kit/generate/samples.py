"""A file of Cosmos Framework's samples, rewritten for a container that sees only what they name."""

import hashlib
import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

from jetson_kit.catalog.schema import Mode
from jetson_kit.engines.container import Mount
from jetson_kit.errors import UsageError
from jetson_kit.generate.inputs import CONTROLS
from jetson_kit.store.manifest import stays_inside
from jetson_kit.text import read_text
from jetson_kit.typed_files import parse_json, parse_yaml
from jetson_kit.units import MIB


@dataclass(frozen=True)
class Sample:
    name: str
    fields: dict[str, Any]
    mounts: tuple[Mount, ...]

    @property
    def line(self) -> str:
        return json.dumps(self.fields, sort_keys=True, default=str) + "\n"

    @property
    def needs(self) -> list[Mode]:
        """As far as its fields say. The framework works out the rest."""
        mode = self.fields.get("model_mode")
        needs = ["policy" if mode == "wam" else mode]
        needs += ["audio"] if self.fields.get("enable_sound") else []
        needs += ["transfer"] if any(self.fields.get(c) is not None for c in CONTROLS) else []
        return [cast(Mode, each) for each in needs if each in get_args(Mode)]


def read_samples(file: Path) -> list[Sample]:
    text, suffix = read_text(file, 16 * MIB), file.suffix.lower()
    if suffix == ".jsonl":
        lines = enumerate(text.split("\n"), 1)
        found = [parse_json(line, f"{file}, line {n},") for n, line in lines if line.strip()]
    else:
        if suffix == ".json":
            parts = [parse_json(text, str(file))]
        else:
            parts = parse_yaml(text, str(file), json_values=True)
        found = [each for part in parts for each in (part if isinstance(part, list) else [part])]
    if not found or not all(isinstance(fields, dict) for fields in found):
        raise UsageError(
            f"{file} is not a list of the framework's samples.",
            next_step='write one a line, as in {"name": "arm", "prompt": "A robot arm."}',
        )
    samples = [
        _sample(fields, number, file.absolute().parent) for number, fields in enumerate(found)
    ]
    for name, count in Counter(sample.name for sample in samples).items():
        if "/" in name or not stays_inside(name) or count > 1:
            raise UsageError(
                f"{name!r} in {file} cannot be the name of a folder of its own.",
                next_step="give each sample a different, plain name",
            )
    return samples


def _sample(fields: dict[str, Any], number: int, beside: Path) -> Sample:
    name, mounts = str(fields.get("name") or f"sample_{number}"), []

    def rewritten(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {str(inner): rewritten(str(inner), each) for inner, each in value.items()}
        if not (key.endswith(("_path", "_file")) and isinstance(value, str)) or "://" in value:
            return value
        if os.path.isfile(beside / value):
            mounts.append(_mount((beside / value).resolve()))
            return mounts[-1].target
        # The framework has some of these, by name.
        if key == "negative_prompt_file" and "/" not in value:
            return value
        raise UsageError(
            f"The {key} of {name}, {value!r}, is not a file.",
            next_step=f"write it whole, or from {beside}",
        )

    return Sample(name, rewritten("", {**fields, "name": name}), tuple(mounts))


def _mount(path: Path) -> Mount:
    """Its place changes with the file, so that a sample whose input changed is made again."""
    status = path.stat()
    identity = os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}")
    return Mount(path, f"/samples/{hashlib.sha256(identity).hexdigest()[:16]}{path.suffix}")
