"""`transformers serve` as a local process: the embedded engine."""

import math
from dataclasses import replace

from jetson_kit.engines import flags
from jetson_kit.engines.launch import QUIET_ENV, Engine, Launch, Place
from jetson_kit.engines.model_files import capped_processors
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.plan import Estimate, Plan
from jetson_kit.planning.sizes import Sizes, image_tokens
from jetson_kit.units import GIB, KIB

_RUNTIME_BYTES = GIB // 4
_PROCESS_BYTES = GIB
_VISION_BYTES_PER_TOKEN = 178 * KIB


def estimate(checkpoint: Checkpoint, sizes: Sizes) -> Estimate:
    shape = checkpoint.shape
    # It runs in float32, which is quick on every processor: twice the checkpoint's 16 bits.
    return Estimate(
        weights=2 * checkpoint.weights_bytes,
        runtime=_RUNTIME_BYTES,
        vision=2 * _VISION_BYTES_PER_TOKEN * image_tokens(shape, sizes.max_image_pixels),
        kv_cache=2 * sizes.kv_tokens * shape.kv_bytes_per_token,
        processes=_PROCESS_BYTES,
        least_processes=_PROCESS_BYTES // 2,
    )


def launch(plan: Plan, place: Place) -> Launch:
    job = plan.job
    tiles = max(1, math.isqrt(plan.sizes.max_image_pixels) // job.checkpoint.shape.tile_edge)
    planned = {"device": "cpu", "dtype": "float32"}
    return Launch(
        program=("transformers", "serve", place.model_path),
        flags=flags.merged(planned, job.choices.engine_flags),
        place=place,
        model_name=place.model_path,
        limits=replace(plan.limits, max_num_seqs=1, max_video_pixels=0),
        # Threads that spin while they wait make it crawl beside a browser.
        env={**QUIET_ENV, "OMP_WAIT_POLICY": "PASSIVE"},
        files=capped_processors(job.checkpoint, plan.limits, tiles),
    )


ENGINE = Engine("transformers", estimate, launch, extra="embedded")
