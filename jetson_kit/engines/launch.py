"""One description of a start, for running it, for `plan` and for every export."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from jetson_kit.planning.limits import Limits
from jetson_kit.planning.plan import Choices, Estimator, Plan

DEFAULT_PORT = 8000


@dataclass(frozen=True)
class Place:
    """Where an engine listens and finds its model."""

    model_path: str
    port: int = DEFAULT_PORT
    host: str = "127.0.0.1"


@dataclass(frozen=True)
class Launch:
    program: tuple[str, ...]
    """The command up to its flags. A container's entrypoint is its first word."""
    flags: tuple[str, ...]
    """Those that are the same on every start."""
    place: Place
    model_name: str
    """What requests to the engine must call the model."""
    limits: Limits
    env: Mapping[str, str]
    files: Mapping[str, dict[str, Any]]
    """JSON files that the engine sees in place of the checkpoint's own."""
    gpu: bool = False
    volumes: Mapping[str, str] = field(default_factory=dict)
    """Named volumes and where they are mounted."""
    key_variable: str | None = None
    """The variable from which the engine takes a key of its own."""
    health_path: str = "/health"
    progress_metrics: tuple[str, ...] = ()
    """Counters at /metrics that grow while the engine works."""

    @property
    def command(self) -> list[str]:
        address = ["--host", self.place.host, "--port", str(self.place.port)]
        return [*self.program, *address, *self.flags]


@dataclass(frozen=True)
class Engine:
    name: str
    estimate: Estimator
    launch: Callable[[Plan, Place], Launch]
    extra: str | None = None
    """The extra that a local process needs. Without one, the engine runs in a container."""
    has_utilization: bool = False
    read_flags: Callable[[Choices], Choices] = lambda choices: choices
    """Moves what planning must know from the user's engine flags into the choices."""


QUIET_ENV = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
