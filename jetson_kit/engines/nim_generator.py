"""The Cosmos3 NIM as a generator, in its general and its specialist variants."""

from dataclasses import replace

from jetson_kit.engines import generating, nim
from jetson_kit.engines.launch import Launch, Place
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.plan import Estimate, Plan
from jetson_kit.planning.sizes import Sizes
from jetson_kit.units import GIB

_SHARE_OF_FLOOR = 0.9
_GUARDRAILS = ("TEXT", "VIDEO", "SIGLIP")


def estimate(checkpoint: Checkpoint, sizes: Sizes) -> Estimate:
    """The NIM picks its own precision, so NVIDIA's floor counts where there is one."""
    usual = generating.estimate(checkpoint, sizes)
    floor = int(_SHARE_OF_FLOOR * generating.generator_of(checkpoint).nim_floor_gib * GIB)
    if not floor:
        return usual
    weights = min(usual.weights, floor - usual.runtime)
    return replace(usual, weights=weights, runtime=floor - weights)


def launch(plan: Plan, place: Place) -> Launch:
    job, reasoner = plan.job, nim.launch(plan, place)
    unguarded = _GUARDRAILS if job.choices.no_guardrails else ()
    env = {
        "NIM_MODEL_TYPE": "generator",
        "NIM_MODEL_VARIANT": str(generating.generator_of(job.checkpoint).nim_variant),
        # In microseconds. Its own half hour is too short for a transfer.
        "NIM_TRITON_REQUEST_TIMEOUT": str(generating.LONGEST_REQUEST_S * 10**6),
        **{f"NIM_ENABLE_{kind}_GUARDRAILS": "0" for kind in unguarded},
        **{name: value for name, value in reasoner.env.items() if not name.startswith("NIM_")},
    }
    return replace(reasoner, env=env, api="nim", guardrails=not unguarded)


ENGINE = replace(nim.ENGINE, estimate=estimate, launch=launch, has_utilization=False)
