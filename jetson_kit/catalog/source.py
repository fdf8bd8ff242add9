from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Source:
    """Where a checkpoint is published."""

    kind: Literal["ngc", "hub"]
    ref: str
    """`org/team/name:version` on NGC, `owner/name` on Hugging Face."""
    files: tuple[str, ...] = ()
    """Glob patterns of the files to take. Empty means all that an engine needs."""
    revision: str | None = None
    """A commit on Hugging Face. None means the newest."""
