"""A plan as it travels between commands. The fields are the keys of `plan --json`.

Every field has a default, since a server that runs through an upgrade is of another release.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class MemoryRows:
    """The first four add up to `engine_mib`."""

    weights_mib: int = 0
    runtime_mib: int = 0
    vision_mib: int = 0
    kv_cache_mib: int = 0
    engine_mib: int = 0
    processes_mib: int = 0
    gateway_mib: int = 0
    webui_mib: int = 0
    watch_mib: int = 0
    dashboard_mib: int = 0
    ros_mib: int = 0
    system_mib: int = 0
    reserve_mib: int = 0
    available_mib: int = 0
    total_mib: int = 0


@dataclass(frozen=True)
class Fit:
    """Whether a program has room beside the server."""

    fits: bool = True
    over_mib: int = 0
    remedy: str | None = None
    """The command that makes it fit. Only `plan` looks for one."""


@dataclass(frozen=True)
class WebuiFit(Fit):
    max_tokens: int | None = None
    frame_interval: int | None = None
    image: str | None = None


@dataclass(frozen=True)
class Ceiling:
    """What limits the speed of decoding."""

    bandwidth_gb_s: float | None = None
    bytes_per_token: int | None = None


@dataclass(frozen=True)
class PlanSummary:
    profile: str = ""
    board: str | None = None
    model: str = ""
    engine: str = ""
    task: str = "reason"
    image: str | None = None
    image_digest: str | None = None
    image_id: str | None = None
    """Of the container that really runs."""
    command: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    docker_run: list[str] | None = None
    changed_files: list[str] = field(default_factory=list)
    max_model_len: int | None = None
    """None for a generator, like the other limits."""
    gpu_memory_utilization: float | None = None
    gpus: int = 1
    max_image_pixels: int | None = None
    max_images: int | None = None
    max_video_pixels: int | None = None
    max_num_seqs: int | None = None
    memory: MemoryRows = MemoryRows()
    planned_mib: int = 0
    fits: bool = True
    over_mib: int = 0
    remedy: str | None = None
    proven: bool = False
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    webui: WebuiFit = WebuiFit()
    dashboard: Fit = Fit()
    ros: Fit = Fit()
    ceiling: Ceiling = Ceiling()
    guardrails: bool = False
    modes: list[str] = field(default_factory=list)

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "PlanSummary":
        """Without pydantic, which would slow the start of every command that asks the server."""
        parts = {
            each.name: with_known_fields(type(each.default), document[each.name])
            for each in fields(cls)
            if isinstance(document.get(each.name), Mapping) and each.name != "env"
        }
        return with_known_fields(cls, {**document, **parts})


def with_known_fields(shape: type[_Record], document: Mapping[str, Any]) -> _Record:
    """The dataclass, without the keys that another release has added."""
    names = {each.name for each in fields(shape)}  # type: ignore[arg-type]
    return shape(**{name: value for name, value in document.items() if name in names})
