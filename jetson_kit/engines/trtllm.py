"""TensorRT-LLM's server in a container, on discrete GPUs. It has no key of its own."""

from dataclasses import replace
from typing import TYPE_CHECKING

from jetson_kit.engines import flags
from jetson_kit.engines.base import Engine
from jetson_kit.engines.launch import (
    CACHE_VOLUME,
    COMPILE_CACHES,
    QUIET_ENV,
    Launch,
    Place,
    program_of,
)
from jetson_kit.engines.model_files import capped_processors
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.plan import Choices, Estimate, Plan
from jetson_kit.planning.sizes import Sizes, image_tokens
from jetson_kit.units import GIB, KIB

if TYPE_CHECKING:
    from jetson_kit.diagnose.rule import FailureRule

# Assumed to be like vLLM's.
_RUNTIME_BYTES = int(1.6 * GIB)
_VISION_BYTES_PER_TOKEN = 160 * KIB
_PROCESS_BYTES = 4 * GIB
_MOST_OF_FREE = 0.9
_GPU_FLAGS = ("--tensor_parallel_size", "--tp_size")


class TensorRtLlm(Engine):
    name = "trtllm"
    gpu_flags = _GPU_FLAGS

    def estimate(self, checkpoint: Checkpoint, sizes: Sizes) -> Estimate:
        shape = checkpoint.shape
        activations = sizes.max_model_len * 2 * (3 * shape.mlp_size + 4 * shape.hidden_size)
        return Estimate(
            weights=checkpoint.weights_bytes,
            runtime=_RUNTIME_BYTES + activations,
            vision=_VISION_BYTES_PER_TOKEN * image_tokens(shape, sizes.max_image_pixels),
            kv_cache=sizes.kv_tokens * shape.kv_bytes_per_token,
            processes=_PROCESS_BYTES,
            least_processes=_PROCESS_BYTES // 2,
        )

    def launch(self, plan: Plan, place: Place) -> Launch:
        job, sizes, own = plan.job, plan.sizes, plan.job.choices.engine_flags
        planned = {
            "max_seq_len": sizes.max_model_len,
            # A prompt must fit one batch.
            "max_num_tokens": sizes.max_model_len,
            "max_batch_size": sizes.max_num_seqs,
            "tensor_parallel_size": None if flags.number(own, *_GPU_FLAGS) else job.gpus,
            "free_gpu_memory_fraction": _kv_share(plan),
        }
        return Launch(
            program=(*program_of(plan, "trtllm-serve"), place.model_path),
            flags=flags.merged(planned, own),
            place=place,
            model_name=place.model_path,
            # The image lacks the OpenCV with which it would read a clip.
            limits=replace(plan.limits, max_video_pixels=0),
            env={**QUIET_ENV, **COMPILE_CACHES, "TRTLLM_NO_USAGE_STATS": "1"},
            files=capped_processors(job.checkpoint, plan.limits, tiles=1),
            gpu=True,
            volumes=CACHE_VOLUME,
        )

    def read_flags(self, choices: Choices) -> Choices:
        context = flags.number(choices.engine_flags, "--max_seq_len")
        return replace(choices, max_model_len=context) if context else choices

    def rules(self) -> tuple["FailureRule", ...]:
        from jetson_kit.diagnose.rule import FailureRule

        return (
            FailureRule(
                "trtllm_bad_flag",
                "trtllm-serve does not take a flag.",
                "Correct the flags after --. Most are spelled with underscores.",
                ("Error: No such option", "Error: Invalid value for"),
            ),
            FailureRule(
                "trtllm_no_gpu",
                "TensorRT-LLM sees no GPU.",
                "Check nvidia-smi, and Docker's nvidia runtime.",
                ("No GPU devices found on the node",),
            ),
        )


def _kv_share(plan: Plan) -> float:
    """Its share is of what is free after the weights, not of the whole memory."""
    needs = plan.job.estimate(plan.sizes)
    left = max(1, plan.memory.available - needs.before_kv)
    return min(_MOST_OF_FREE, round(needs.kv_cache / left + 0.05, 2))


ENGINE = TensorRtLlm()
