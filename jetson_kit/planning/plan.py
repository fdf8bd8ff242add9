"""What is asked for, and the plan that answers it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from jetson_kit.catalog.engines import TaskName
from jetson_kit.catalog.schema import Image
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.detect import Memory
from jetson_kit.planning.limits import Limits, Vision
from jetson_kit.planning.sizes import MIN_IMAGE_PIXELS, Sizes, image_tokens
from jetson_kit.planning.target import Target
from jetson_kit.planning.tasks import TASKS


@dataclass(frozen=True)
class Choices:
    """What the user said. None leaves a value to the kit."""

    profile: str | None = None
    model: str | None = None
    engine: str | None = None
    image: str | None = None
    max_model_len: int | None = None
    max_image_pixels: int | None = None
    gpu_memory_utilization: float | None = None
    reserve: int = 0
    engine_flags: tuple[str, ...] = ()
    task: TaskName | None = None
    no_guardrails: bool = False
    deploy_config: str | None = None


@dataclass(frozen=True)
class Estimate:
    """An engine's memory, in bytes. The first four make up what vLLM calls its budget."""

    weights: int
    runtime: int
    vision: int
    kv_cache: int
    processes: int
    """Host memory beside the budget, at its peak."""
    least_processes: int
    exact_cache: bool = False
    """The engine is told the size of its KV cache, so it leaves the rest of its budget unused."""

    @property
    def before_kv(self) -> int:
        return self.weights + self.runtime + self.vision


Estimator = Callable[[Checkpoint, Sizes], Estimate]


@dataclass(frozen=True)
class Switches:
    """Workarounds that recovery adds to a launch. The user's own flags still win."""

    env: Mapping[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    no_fp8_kv: bool = False
    names: tuple[str, ...] = ()
    """Of the catalog entries that these came from."""


@dataclass(frozen=True)
class Job:
    """What to run, with which engine and image. A `Plan` adds the sizes."""

    choices: Choices
    target: Target
    checkpoint: Checkpoint
    engine: str
    image: Image | None
    estimator: Estimator
    has_utilization: bool
    """Whether the engine takes a share of memory and fills it with KV cache."""
    gpus: int = 1
    """Those over which the model is split."""
    engine_reason: str = ""
    task: TaskName = "reason"
    switches: Switches = field(default_factory=Switches)

    @property
    def chats(self) -> bool:
        """Whether it answers chat requests, and so has a context length and picture limits."""
        return TASKS[self.task].chats

    def estimate(self, sizes: Sizes) -> Estimate:
        """For one GPU."""
        whole = self.estimator(self.checkpoint, sizes)
        if self.gpus == 1:
            return whole
        kv_shares = min(self.gpus, self.checkpoint.shape.kv_heads)
        return replace(
            whole, weights=whole.weights // self.gpus, kv_cache=whole.kv_cache // kv_shares
        )


@dataclass(frozen=True)
class Correction:
    """How far an engine's own figures were from the estimate."""

    extra_bytes: int = 0
    kv_scale: float = 1.0


@dataclass(frozen=True)
class Plan:
    job: Job
    sizes: Sizes
    utilization: float | None
    memory: Memory
    """As it was when the plan was made."""
    correction: Correction = field(default_factory=Correction)
    proven: bool = False
    """Whether this plan has served on this machine."""
    cautions: tuple[str, ...] = ()

    @property
    def settings(self) -> tuple[Sizes, float | None]:
        return self.sizes, self.utilization

    @property
    def limits(self) -> Limits:
        shape, sizes = self.job.checkpoint.shape, self.sizes
        tiled = shape.family == "tiled"
        return Limits(
            max_model_len=sizes.max_model_len,
            max_image_pixels=sizes.max_image_pixels,
            max_images=sizes.max_images,
            max_video_pixels=sizes.max_video_pixels,
            max_num_seqs=sizes.max_num_seqs,
            vision=Vision(
                family=shape.family,
                token_edge=shape.token_edge,
                temporal_patch=shape.temporal_patch,
                min_image_pixels=MIN_IMAGE_PIXELS,
                tokens_per_image=image_tokens(shape, sizes.max_image_pixels) if tiled else 0,
            ),
        )
