"""One description of a start, for running it, for `plan` and for every export."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from jetson_kit.planning.limits import Limits
from jetson_kit.planning.plan import Choices, Estimator, Plan

if TYPE_CHECKING:
    from jetson_kit.planning.diagnose import Rule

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
    ulimits: Mapping[str, int] = field(default_factory=dict)
    ngc_key_variable: str | None = None
    """The variable in which it needs the user's NGC key."""

    @property
    def command(self) -> list[str]:
        if not self.program:
            return []
        address = ["--host", self.place.host, "--port", str(self.place.port)]
        return [*self.program, *address, *self.flags]


@dataclass(frozen=True)
class Engine:
    name: str
    estimate: Estimator
    launch: Callable[[Plan, Place], Launch]
    extra: str | None = None
    """The extra that a local process needs. Without one, or with --image, it is a container."""
    has_utilization: bool = False
    read_flags: Callable[[Choices], Choices] = lambda choices: choices
    """Moves what planning must know from the user's engine flags into the choices."""
    cpu_estimate: Estimator | None = None
    """Where the `cpu` profile takes other amounts."""
    gpu_flags: tuple[str, ...] = ()
    """The spellings of the flag that splits a model over several GPUs."""
    takes_image: bool = True
    fetches_model: bool = False
    start_limit_s: int = 30 * 60
    caution: Callable[[Plan], str | None] = lambda plan: None
    rules: Callable[[], tuple["Rule", ...]] = tuple
    """Its own diagnoses. A function, so that `plan` need not load the table of failures."""


def program_of(plan: Plan, usual: str) -> tuple[str, ...]:
    image = plan.job.image
    return image.program if image and image.program else (usual,)


QUIET_ENV = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
