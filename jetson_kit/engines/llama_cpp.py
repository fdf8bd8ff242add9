"""llama.cpp's server in a container. It takes pictures, but no video."""

from dataclasses import replace

from jetson_kit.engines import flags
from jetson_kit.engines.base import Engine
from jetson_kit.engines.launch import Launch, Place, program_of
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.plan import Choices, Estimate, Plan
from jetson_kit.planning.sizes import Sizes, image_tokens
from jetson_kit.units import KIB, MIB

# Assumed, so that Q8_0 comes to the one published peak on an Orin Nano, 4.9 GB in all.
_RUNTIME_BYTES = 450 * MIB
_VISION_BYTES_PER_TOKEN = 256 * KIB
_PROCESS_BYTES = 400 * MIB


class LlamaCpp(Engine):
    name = "llama.cpp"

    def estimate(self, checkpoint: Checkpoint, sizes: Sizes) -> Estimate:
        shape = checkpoint.shape
        return Estimate(
            weights=checkpoint.weights_bytes,
            runtime=_RUNTIME_BYTES,
            vision=_VISION_BYTES_PER_TOKEN * image_tokens(shape, sizes.max_image_pixels),
            # Each slot has a whole context of its own.
            kv_cache=sizes.max_num_seqs * sizes.max_model_len * shape.kv_bytes_per_token,
            processes=_PROCESS_BYTES,
            least_processes=_PROCESS_BYTES // 2,
        )

    def launch(self, plan: Plan, place: Place) -> Launch:
        job, sizes, shape = plan.job, plan.sizes, plan.job.checkpoint.shape
        own, gpu = job.choices.engine_flags, job.target.profile.hardware != "cpu"
        model, projector = job.checkpoint.gguf_files
        slots = flags.number(own, "--parallel", "-np") or sizes.max_num_seqs
        dynamic = shape.family == "qwen3_vl"
        planned = {
            "model": f"{place.model_path}/{model}",
            "mmproj": f"{place.model_path}/{projector}",
            "alias": place.model_path,
            "ctx-size": sizes.max_model_len * slots,
            "parallel": slots,
            "n-gpu-layers": 999 if gpu else 0,
            # Left alone, it falls back to the processor when CUDA fails.
            "device": "CUDA0" if gpu and not job.choices.image else None,
            "image-max-tokens": image_tokens(shape, sizes.max_image_pixels) if dynamic else None,
            # The default keeps 8 GiB of old prompts in host memory.
            "cache-ram": 0,
            "jinja": True,
        }
        return Launch(
            program=program_of(plan, "llama-server"),
            flags=flags.merged(planned, own),
            place=place,
            model_name=place.model_path,
            limits=replace(plan.limits, max_video_pixels=0, max_num_seqs=slots),
            # Builds spell the switch of their web page differently, and ignore unknown variables.
            env={"LLAMA_OFFLINE": "1", "LLAMA_ARG_WEBUI": "0", "LLAMA_ARG_UI": "0"},
            files={},
            gpu=gpu,
            key_variable="LLAMA_API_KEY",
        )

    def read_flags(self, choices: Choices) -> Choices:
        """llama.cpp divides its context among the slots, and the gateway must know one's share."""
        total = flags.number(choices.engine_flags, "--ctx-size", "-c")
        if total is None:
            return choices
        slots = flags.number(choices.engine_flags, "--parallel", "-np")
        own = choices.engine_flags if slots else (*choices.engine_flags, "--parallel", "1")
        return replace(choices, max_model_len=max(1, total // (slots or 1)), engine_flags=own)


ENGINE = LlamaCpp()
