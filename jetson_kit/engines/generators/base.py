"""What the engines share that load both of Cosmos 3's towers."""

from collections.abc import Mapping
from typing import Any, Protocol

from jetson_kit.catalog.schema import Generator
from jetson_kit.engines.base import Engine
from jetson_kit.engines.generators.request import GenerationRequest, GenerationResult
from jetson_kit.engines.launch import CACHE_VOLUME, COMPILE_CACHES, QUIET_ENV, Launch, Place
from jetson_kit.engines.registry import engine_named
from jetson_kit.errors import UnsupportedError
from jetson_kit.events import Emit
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.plan import Estimate, Job, Plan
from jetson_kit.planning.sizes import Sizes
from jetson_kit.units import GIB

LONGEST_REQUEST_S = 5400
_PROCESS_BYTES = 4 * GIB


class Http(Protocol):
    """A connection to the server. `request` is as for httpx."""

    timeout: float

    def content(self, method: str, path: str, **request: Any) -> bytes: ...

    def document(self, method: str, path: str, **request: Any) -> dict[str, Any]: ...


class GeneratorEngine(Engine):
    """A subclass needs `name`, `routes`, `launch` and `send`."""

    routes: tuple[str, ...] = ()
    """Those that the gateway passes on, as "GET /outputs/ID/FILE". ID and FILE match a name."""
    size_tiers: tuple[str, ...] = ()
    """The rows of Cosmos 3's size table that it is limited to. Empty: any size."""
    needs_sampler = False
    """It must be sent the model's steps, guidance and shift, which others read or tune."""
    skips_guardrails_on_request = True
    takes_robot_state = False
    """It serves a Policy-DROID model over HTTP, not over the OpenPI socket."""
    guardrail_repository: str | None = "nvidia/Cosmos-1.0-Guardrail"
    # A first start downloads the guardrails.
    start_limit_s = 2 * 3600

    def estimate(self, checkpoint: Checkpoint, sizes: Sizes) -> Estimate:
        """At the model's default size. A larger request takes more."""
        weights = checkpoint.weights_bytes
        # A small fine-tune or a test model has small activations too.
        working = min(int(generator_of(checkpoint).working_gib * GIB), GIB + weights)
        return Estimate(weights, working, 0, 0, _PROCESS_BYTES, _PROCESS_BYTES // 2)

    def gated_repository(self, job: Job) -> str | None:
        return self.guardrail_repository if self.has_guardrails(job) else None

    def has_guardrails(self, job: Job) -> bool:
        return not (job.choices.no_guardrails or self.guardrails_off_by(job))

    def usual_launch(
        self,
        plan: Plan,
        place: Place,
        program: tuple[str, ...],
        flags: tuple[str, ...] = (),
        env: Mapping[str, str] | None = None,
    ) -> Launch:
        """A server on the GPU, which may reach the Hub for the guardrails."""
        soc, guarded = plan.job.target.soc, self.has_guardrails(plan.job)
        return Launch(
            program=program,
            flags=flags,
            place=place,
            model_name="",
            limits=plan.limits,
            env={
                **QUIET_ENV,
                **COMPILE_CACHES,
                **(ONLINE_ENV if guarded else {}),
                **(soc.env if soc else {}),
                **(env or {}),
            },
            files={},
            gpu=True,
            volumes=CACHE_VOLUME,
            api=self.name,
            guardrails=guarded,
        )

    def adjust(self, request: GenerationRequest, generator: Generator) -> GenerationRequest:
        """Fill in what this engine would get wrong if it were not told."""
        return request

    def send(self, http: Http, request: GenerationRequest, emit: Emit) -> GenerationResult:
        raise UnsupportedError(f"{self.name} has no server.", next_step="leave out --url")


# A user of vLLM-Omni's July image had to turn Xet off to get the guardrails.
ONLINE_ENV = {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}


def generator_engine(name: str) -> GeneratorEngine:
    engine = engine_named(name, "generate")
    if not isinstance(engine, GeneratorEngine):
        raise UnsupportedError(f"{name} does not generate.", next_step="jetson-cosmos models --all")
    return engine


def generator_of(checkpoint: Checkpoint) -> Generator:
    assert checkpoint.generator is not None
    return checkpoint.generator


def torchrun(gpus: int) -> tuple[str, ...]:
    return ("torchrun", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={gpus}")
