"""What a source offers, and which of it to take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from jetson_kit.catalog.source import Source
from jetson_kit.errors import DownloadError
from jetson_kit.store.manifest import FileEntry, stays_inside

_OTHER_WEIGHTS = (".bin", ".pth", ".pt", ".ckpt", ".h5", ".msgpack", ".ot", ".bin.index.json")


@dataclass(frozen=True)
class Listing:
    service: str
    """Its name in messages."""
    revision: str
    files: tuple[FileEntry, ...]
    urls: Mapping[str, str] = field(repr=False)
    token: str | None = field(default=None, repr=False)


def choose(source: Source, offered: Sequence[FileEntry]) -> tuple[FileEntry, ...]:
    """The files to download, smallest first, so that a refusal shows early."""
    if source.files:
        files = [f for f in offered if any(fnmatchcase(f.path, glob) for glob in source.files)]
    elif source.kind == "hub":
        with_safetensors = {_folder(f.path) for f in offered if f.path.endswith(".safetensors")}
        files = [f for f in offered if _is_needed(f.path, with_safetensors)]
    else:
        files = list(offered)
    paths = {file.path for file in files}
    absent = [name for name in source.files if name not in paths and not set(name) & set("*?[")]
    if absent or not files:
        raise DownloadError(
            f"{source.ref} has no file {', '.join(absent or source.files) or 'to download'}.",
            next_step="check the model's name, and the files that its profile lists",
        )
    _refuse_unsafe(source, files)
    return tuple(sorted(files, key=lambda file: (file.size, file.path)))


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _is_needed(path: str, with_safetensors: set[str]) -> bool:
    if path == ".gitattributes" or path.startswith("onnx/") or path.endswith(".onnx"):
        return False
    if with_safetensors and (path.endswith(".gguf") or path.startswith("original/")):
        return False
    # A part in a folder of its own may be published in an older format only.
    return not (path.endswith(_OTHER_WEIGHTS) and _folder(path) in with_safetensors)


def _refuse_unsafe(source: Source, files: list[FileEntry]) -> None:
    taken = {str(folder) for file in files for folder in PurePosixPath(file.path).parents}
    for file in files:
        if not stays_inside(file.path) or file.path in taken or file.size < 0:
            raise DownloadError(
                f"{source.ref} lists a file that cannot be stored safely: {file.path[:200]!r}.",
                next_step="tell its publisher, and choose another model or version",
            )
        taken.add(file.path)
