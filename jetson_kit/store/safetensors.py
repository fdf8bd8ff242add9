"""What a safetensors file holds, from its header alone."""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jetson_kit.errors import InputError

_LENGTH_BYTES = 8
_LARGEST_HEADER = 100_000_000  # The format's own limit.
_ITEM_BYTES = {
    **dict.fromkeys(["BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0"], 1),
    **dict.fromkeys(["U16", "I16", "F16", "BF16"], 2),
    **dict.fromkeys(["U32", "I32", "F32"], 4),
    **dict.fromkeys(["U64", "I64", "F64"], 8),
}


class DamagedWeightsError(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} {reason}.", next_step="download or copy that file again")
        self.reason = reason


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


def read_header(path: Path) -> tuple[Tensor, ...]:
    """The tensors in file order. They must fill the file exactly, as loaders demand."""
    with path.open("rb") as file:
        room = os.fstat(file.fileno()).st_size - _LENGTH_BYTES
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        if not 0 < length <= _LARGEST_HEADER:
            raise DamagedWeightsError(path, "does not start with a safetensors header")
        if length > room:
            raise DamagedWeightsError(path, "is cut off inside its header")
        text = file.read(length)
    try:
        tensors = _parse(text)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise DamagedWeightsError(path, "has a damaged safetensors header") from None
    surplus = room - length - (tensors[-1].end if tensors else 0)
    if surplus < 0:
        raise DamagedWeightsError(path, f"is cut off: {-surplus:,} bytes are missing")
    if surplus > 0:
        raise DamagedWeightsError(path, f"has {surplus:,} bytes after its last tensor")
    return tensors


def _parse(text: bytes) -> tuple[Tensor, ...]:
    header = json.loads(text)
    tensors = sorted(
        (_tensor(name, fields) for name, fields in header.items() if name != "__metadata__"),
        key=lambda tensor: (tensor.start, tensor.end),
    )
    position = 0
    for tensor in tensors:
        if tensor.start != position:
            raise ValueError("tensors overlap or leave a gap")
        position = tensor.end
    return tuple(tensors)


def _tensor(name: str, fields: Any) -> Tensor:
    start, end = fields["data_offsets"]
    tensor = Tensor(name, fields["dtype"], tuple(fields["shape"]), start, end)
    if not all(type(n) is int and n >= 0 for n in (start, end, tensor.size, *tensor.shape)):
        raise ValueError("not a count")
    # Types that are newer than this table are taken on trust.
    item_bytes = _ITEM_BYTES.get(tensor.dtype)
    if item_bytes and item_bytes * math.prod(tensor.shape) != tensor.size:
        raise ValueError("the shape does not fill the span")
    return tensor
