"""From bytes to text, for every file that a person may have saved: UTF-8, UTF-16 or UTF-32."""

import codecs
import json
from collections.abc import Iterator
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO

from jetson_kit.errors import UsageError
from jetson_kit.units import MIB

_BLOCK = 1 << 16


def decoded(file: IO[bytes], errors: str = "strict") -> Iterator[str]:
    """The file's text, in pieces."""
    head = file.read(_BLOCK)
    blocks = chain([head], iter(lambda: file.read(_BLOCK), b""))
    return codecs.iterdecode(blocks, json.detect_encoding(head), errors)


def read_text(path: Path, max_bytes: int = MIB, errors: str = "strict") -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
        if len(raw) > max_bytes:
            raise UsageError(
                f"{path} is larger than {max_bytes // MIB} MiB.", next_step="name a smaller file"
            )
        return "".join(decoded(BytesIO(raw), errors))
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}.", next_step="check the path and its permissions"
        ) from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text.", next_step="save it as UTF-8") from error
