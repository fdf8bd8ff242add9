"""What the engines share that load both of Cosmos 3's towers."""

from jetson_kit.catalog.schema import Generator
from jetson_kit.engines.launch import QUIET_ENV
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.plan import Estimate, Job
from jetson_kit.planning.sizes import Sizes
from jetson_kit.units import GIB

GUARDRAIL_REPOSITORY = "nvidia/Cosmos-1.0-Guardrail"
LONGEST_REQUEST_S = 5400
START_LIMIT_S = 2 * 3600
"""A first start downloads the guardrails."""
CACHE_VOLUME = {"jetson-cosmos-cache": "/root/.cache"}
_PROCESS_BYTES = 4 * GIB


def generator_of(checkpoint: Checkpoint) -> Generator:
    assert checkpoint.generator is not None
    return checkpoint.generator


def estimate(checkpoint: Checkpoint, sizes: Sizes, weights_share: float = 1) -> Estimate:
    """At the model's default size. A larger request takes more."""
    weights = int(weights_share * checkpoint.weights_bytes)
    # A small fine-tune or a test model has small activations too.
    working = min(int(generator_of(checkpoint).working_gib * GIB), GIB + checkpoint.weights_bytes)
    return Estimate(weights, working, 0, 0, _PROCESS_BYTES, _PROCESS_BYTES // 2)


def guardrail_repository(job: Job) -> str | None:
    return None if job.choices.no_guardrails else GUARDRAIL_REPOSITORY


def environment(job: Job, *, online: bool) -> dict[str, str]:
    """`online` is for an engine that fetches the guardrails itself."""
    soc = job.target.soc
    return {
        **QUIET_ENV,
        # A user of vLLM-Omni's July image had to turn Xet off to get the guardrails.
        **({"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"} if online else {}),
        **(soc.env if soc else {}),
    }


def torchrun(gpus: int) -> tuple[str, ...]:
    return ("torchrun", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={gpus}")
