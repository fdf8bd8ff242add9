"""One description of a start, for running it, for `plan` and for every export."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jetson_kit.planning.limits import Limits
from jetson_kit.planning.plan import Plan
from jetson_kit.units import GIB

DEFAULT_PORT = 8000
INBOX = "/inputs"
QUIET_ENV = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
CACHE_VOLUME = {"jetson-cosmos-cache": "/root/.cache"}
COMPILE_CACHES = {
    "CUDA_CACHE_PATH": "/root/.cache/cuda",
    "CUDA_CACHE_MAXSIZE": str(4 * GIB),
    "TRITON_CACHE_DIR": "/root/.cache/triton",
    "TORCHINDUCTOR_CACHE_DIR": "/root/.cache/inductor",
}
"""By default these lie outside the volume, so every start would compile again."""
ENTRIES = Path(__file__).with_name("entries")
"""Scripts that run in an engine's own environment."""


@dataclass(frozen=True)
class Place:
    """Where an engine listens and finds its model."""

    model_path: str
    port: int = DEFAULT_PORT
    host: str = "127.0.0.1"


@dataclass(frozen=True)
class Launch:
    program: tuple[str, ...]
    """The command up to its flags. A container's entrypoint is its first word.

    Empty for an image that starts itself.
    """
    flags: tuple[str, ...]
    """Those that are the same on every start."""
    place: Place
    model_name: str
    """What requests to the engine must call the model. Empty: the name that it lists."""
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
    thinks: bool = False
    """Replies begin inside a think block, unless a request turns that off."""
    inner_port: int | None = None
    """Of an engine that cannot be bound to loopback. Docker publishes it there instead."""
    more_ports: tuple[int, ...] = ()
    """Published on loopback beside that one, under their own numbers."""
    ulimits: Mapping[str, int] = field(default_factory=dict)
    ngc_key_variable: str | None = None
    """The variable in which it needs the user's NGC key."""
    api: str = "chat"
    """What it speaks: "chat", a robot's "openpi" socket, or a generator's API by engine name."""
    socket_path: str = "/"
    guardrails: bool = False
    host_files: Mapping[str, Path] = field(default_factory=dict)
    """Paths in the container, and this machine's files that are mounted there."""
    needs_inbox: bool = False
    """It takes only paths, so the files of a request go to `INBOX`."""
    listens: bool = True

    @property
    def published(self) -> dict[int, tuple[str, int]]:
        """The container's ports, and this machine's address for each."""
        if not self.inner_port:
            return {}
        more = {port: ("127.0.0.1", port) for port in self.more_ports}
        return {self.inner_port: (self.place.host, self.place.port), **more}

    @property
    def uses_the_hub(self) -> bool:
        return self.env.get("HF_HUB_OFFLINE") == "0"

    @property
    def command(self) -> list[str]:
        if not self.program:
            return []
        host, port = (
            ("0.0.0.0", self.inner_port) if self.inner_port else (self.place.host, self.place.port)
        )
        address = ["--host", host, "--port", str(port)]
        return [*self.program, *(address if self.listens else ()), *self.flags]


def program_of(plan: Plan, usual: str) -> tuple[str, ...]:
    image = plan.job.image
    return image.program if image and image.program else (usual,)
