"""`transformers serve`: a local process, or the user's image where pip has no PyTorch for it."""

import math
from dataclasses import replace
from functools import partial

from jetson_kit.engines import flags
from jetson_kit.engines.base import Engine
from jetson_kit.engines.launch import ENTRIES, QUIET_ENV, Launch, Place, program_of
from jetson_kit.engines.model_files import capped_processors
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.plan import Choices, Estimate, Estimator, Plan
from jetson_kit.planning.sizes import Sizes, image_tokens
from jetson_kit.planning.target import Target
from jetson_kit.units import GIB, KIB

_WITH_SCORES = ("python", str(ENTRIES / "transformers_serve.py"))
_RUNTIME_BYTES = GIB // 4
_PROCESS_BYTES = GIB
_VISION_BYTES_PER_TOKEN = 178 * KIB
# Edge's model needs these for every picture, and its processor's default leaves them out.
_TOKEN_TYPES = '{"processor_kwargs":{"return_mm_token_type_ids":true}}'


class Transformers(Engine):
    name = "transformers"
    extra = "embedded"

    def estimate(self, checkpoint: Checkpoint, sizes: Sizes, widening: int = 1) -> Estimate:
        shape = checkpoint.shape
        return Estimate(
            weights=widening * checkpoint.weights_bytes,
            runtime=_RUNTIME_BYTES,
            vision=widening * _VISION_BYTES_PER_TOKEN * image_tokens(shape, sizes.max_image_pixels),
            # It answers one request at a time.
            kv_cache=widening * sizes.max_model_len * shape.kv_bytes_per_token,
            processes=_PROCESS_BYTES,
            least_processes=_PROCESS_BYTES // 2,
        )

    def launch(self, plan: Plan, place: Place) -> Launch:
        job = plan.job
        gpu = job.target.profile.hardware != "cpu"
        tiles = max(1, math.isqrt(plan.sizes.max_image_pixels) // job.checkpoint.shape.tile_edge)
        planned = {
            "device": "auto" if gpu else "cpu",
            "dtype": "bfloat16" if gpu else "float32",
            "chat-template-kwargs": _TOKEN_TYPES
            if job.checkpoint.shape.kind == "cosmos3-edge"
            else None,
        }
        # Our script knows the releases that the kit installs, and an image may hold any.
        program = program_of(plan, "transformers") if job.image else _WITH_SCORES
        return Launch(
            program=(*program, "serve", place.model_path),
            flags=flags.merged(planned, job.choices.engine_flags),
            place=place,
            model_name=place.model_path,
            limits=replace(plan.limits, max_num_seqs=1, max_video_pixels=0),
            # Threads that spin while they wait make it crawl beside a browser.
            env={**QUIET_ENV, "OMP_WAIT_POLICY": "PASSIVE"},
            files=capped_processors(job.checkpoint, plan.limits, tiles),
            gpu=gpu,
            thinks=job.checkpoint.thinks,
        )

    def warning(self, plan: Plan) -> str | None:
        job = plan.job
        if job.target.profile.hardware == "cpu" or "device" in flags.given(
            job.choices.engine_flags
        ):
            return None
        return (
            "If PyTorch cannot use this GPU, Transformers runs on the processor, slowly. "
            "Add -- --device cuda:0 to make that a failure."
        )

    def estimator(self, choices: Choices, target: Target) -> Estimator:
        """A processor gets float32, which is quick on all of them: twice the checkpoint's size."""
        return partial(self.estimate, widening=2 if target.profile.hardware == "cpu" else 1)


ENGINE = Transformers()
