"""vLLM in a container, with flags that are valid from 0.13 on."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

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
from jetson_kit.engines.model_files import capped_processors, without_fp8_kv
from jetson_kit.errors import UsageError
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.detect import release
from jetson_kit.planning.limits import Limits
from jetson_kit.planning.plan import Choices, Estimate, Estimator, Job, Plan
from jetson_kit.planning.sizes import Sizes, image_tokens, tiles_per_side, video_tokens
from jetson_kit.planning.target import Target
from jetson_kit.units import GIB, KIB

# Fitted to five published Orin Nano logs; docs/memory.md has the table.
_RUNTIME_BYTES = int(0.80 * GIB)
_COMPILED_BYTES = int(0.80 * GIB)
_VISION_BYTES_PER_TOKEN = 140 * KIB
_FITTED_VISION_WIDTH = 1024
# The API server and the engine core, outside the budget: two field runs' peaks.
_PROCESS_BYTES = int(2.1 * GIB)
_LEAST_PROCESS_BYTES = int(1.2 * GIB)
_SIZING_FLAGS = (
    "no-enforce-eager",
    "max-num-batched-tokens",
    "max-num-seqs",
    "limit-mm-per-prompt",
)
_BLOCK_TOKENS = 16
# With any of these the user sizes the cache, or changes what a request needs of it.
_CACHE_FLAGS = (
    *("block-size", "num-gpu-blocks-override", "kv-cache-memory-bytes", "max-num-seqs"),
    *("max-model-len", "gpu-memory-utilization", "speculative-config", "hf-overrides", "config"),
)
_GPU_FLAGS = ("--tensor-parallel-size", "-tp")
# The gateway has already sampled a clip. Left to choose, 0.26 takes a loader that ignores
# `num_frames` and keeps two frames a second.
_EVERY_FRAME = {"video": {"num_frames": -1, "video_backend": "opencv"}}
# Without FP8 hardware, as on Orin, 0.26 prefers Humming to Marlin. Humming compiles outside our
# cache volume, and crashes where NVML has no clocks to report (vLLM issue 49554).
_GPU_ENV = {"VLLM_DISABLED_KERNELS": "HummingFP8ScaledMMLinearKernel"}
# 0.26 turns on FlashInfer's sampler, and JetPack 7 lacks the headers to compile it.
_JETSON_ENV = {"VLLM_USE_FLASHINFER_SAMPLER": "0"}
# Even in eager mode the first request for a score calls torch.compile, which needs a compiler
# and memory that no plan counts.
_EAGER_ENV = {"TORCHDYNAMO_DISABLE": "1"}
# Left to choose, vLLM may check a request with another backend than its core runs, which then
# dies. xgrammar can also take minutes over a large schema.
_ONE_GRAMMAR_BACKEND = {
    "backend": "guidance",
    "disable_additional_properties": True,
    # Or a model can spend all its tokens on the space between two keys.
    "disable_any_whitespace": True,
}
_NGC_IMAGE = re.compile(r"/nvidia/vllm[:@]")
_NGC_ENTRYPOINT = "/opt/nvidia/nvidia_entrypoint.sh"


class Vllm(Engine):
    name = "vllm"
    has_utilization = True
    gpu_flags = _GPU_FLAGS

    def estimate(self, checkpoint: Checkpoint, sizes: Sizes) -> Estimate:
        shape = checkpoint.shape
        activations = sizes.max_batch_tokens * 2 * (3 * shape.mlp_size + 4 * shape.hidden_size)
        per_token = _VISION_BYTES_PER_TOKEN * shape.vision_width // _FITTED_VISION_WIDTH
        return Estimate(
            weights=checkpoint.weights_bytes,
            runtime=_RUNTIME_BYTES + activations + (0 if sizes.eager else _COMPILED_BYTES),
            vision=per_token * _profiled_vision_tokens(checkpoint, sizes),
            kv_cache=sizes.kv_tokens * shape.kv_bytes_per_token,
            processes=_PROCESS_BYTES,
            least_processes=_LEAST_PROCESS_BYTES,
        )

    def estimator(self, choices: Choices, target: Target) -> Estimator:
        """One sequence needs one context of cache, so on shared memory it gets no more.

        A count of blocks does that, and not --kv-cache-memory-bytes, under which vLLM would not
        measure its other memory or print the figures that recovery and a learned plan need.
        """
        choices = self.read_flags(choices)
        own = {name.partition(".")[0] for name in flags.given(choices.engine_flags)}
        is_shared = target.memory.shared and target.profile.hardware != "cpu"
        if not is_shared or choices.gpu_memory_utilization or not own.isdisjoint(_CACHE_FLAGS):
            return self.estimate

        def estimate(checkpoint: Checkpoint, sizes: Sizes) -> Estimate:
            usual = self.estimate(checkpoint, sizes)
            if sizes.max_num_seqs > 1 or not checkpoint.has_plain_attention:
                return usual
            cache = _cache_blocks(sizes) * _BLOCK_TOKENS * checkpoint.shape.kv_bytes_per_token
            return replace(usual, kv_cache=cache, exact_cache=True)

        return estimate

    def launch(self, plan: Plan, place: Place) -> Launch:
        job, sizes, soc = plan.job, plan.sizes, plan.job.target.soc
        own = flags.given(job.choices.engine_flags)
        media = {"image": sizes.max_images, "video": _video_limit(plan)}
        # Qwen3-VL writes tool calls in the Hermes format.
        calls_tools = plan.limits.vision.family == "qwen3_vl" and not job.checkpoint.thinks
        exact_cache = job.estimate(sizes).exact_cache
        planned = {
            "max-model-len": sizes.max_model_len,
            "gpu-memory-utilization": plan.utilization,
            "block-size": _BLOCK_TOKENS if exact_cache else None,
            "num-gpu-blocks-override": _cache_blocks(sizes) if exact_cache else None,
            "max-num-seqs": sizes.max_num_seqs,
            "max-num-batched-tokens": sizes.max_batch_tokens,
            "enable-chunked-prefill": True,
            "enforce-eager": sizes.eager,
            "enable-prefix-caching": sizes.prefix_caching is True,
            "no-enable-prefix-caching": sizes.prefix_caching is False,
            "limit-mm-per-prompt": _compact(media),
            "media-io-kwargs": _compact(_EVERY_FRAME) if media["video"] else None,
            # The default is 4 GiB of host memory, which a camera stream fills.
            "mm-processor-cache-gb": 0,
            "structured-outputs-config": _compact(_ONE_GRAMMAR_BACKEND),
            "enable-auto-tool-choice": calls_tools,
            "tool-call-parser": "hermes" if calls_tools else None,
            "kv-cache-dtype": _kv_cache_dtype(job),
            **_for_cosmos3_and_several_gpus(plan),
        }
        gpu = job.target.profile.hardware != "cpu"
        tiles = tiles_per_side(job.checkpoint.shape, sizes.max_image_pixels)
        files = capped_processors(job.checkpoint, plan.limits, tiles)
        if not _keeps_fp8_kv(job):
            files |= without_fp8_kv(job.checkpoint)
        merged = flags.merged(planned, job.choices.engine_flags)
        return Launch(
            program=(*_program(plan), "serve", place.model_path),
            flags=merged,
            place=place,
            model_name=(own.get("served-model-name") or [place.model_path])[0],
            limits=_overridden(plan.limits, own),
            env={
                **QUIET_ENV,
                "VLLM_NO_USAGE_STATS": "1",
                "VLLM_HOST_IP": "127.0.0.1",
                "GLOO_SOCKET_IFNAME": "lo",
                **COMPILE_CACHES,
                **(_EAGER_ENV if "enforce-eager" in flags.given(merged) else {}),
                **(_GPU_ENV if gpu else {}),
                **(_JETSON_ENV | soc.env if soc else {}),
            },
            files=files,
            gpu=gpu,
            volumes=CACHE_VOLUME,
            key_variable="VLLM_API_KEY",
            progress_metrics=("vllm:prompt_tokens_total", "vllm:generation_tokens_total"),
            thinks=job.checkpoint.thinks,
        )

    def read_flags(self, choices: Choices) -> Choices:
        """A context or a utilization after `--` is the user's value, as if given to the kit."""
        if any(
            name.startswith("limit-mm-per-prompt.") for name in flags.given(choices.engine_flags)
        ):
            raise UsageError(
                "One key of --limit-mm-per-prompt would leave the others at vLLM's 999.",
                next_step="""give both, as in --limit-mm-per-prompt '{"image":2,"video":0}'""",
            )
        numbers: dict[str, tuple[Callable[[str], float], float]] = {
            "max-model-len": (_tokens, float("inf")),
            "gpu-memory-utilization": (float, 1),
        }
        for name, (number, most) in numbers.items():
            # Values such as `auto` are left for vLLM to read.
            with suppress(KeyError, IndexError, ValueError, OverflowError):
                value = number(flags.given(choices.engine_flags)[name][0])
                if 0 < value <= most:
                    changed: dict[str, Any] = {name.replace("-", "_"): value}
                    rest = flags.without(choices.engine_flags, name)
                    choices = replace(choices, engine_flags=rest, **changed)
        return choices

    def warning(self, plan: Plan) -> str | None:
        own = flags.given(plan.job.choices.engine_flags)
        sizing = ", ".join(f"--{name}" for name in own if name in _SIZING_FLAGS)
        return f"The memory estimate does not count your {sizing}." if sizing else None


def _cache_blocks(sizes: Sizes) -> int:
    """vLLM keeps one block empty."""
    return math.ceil(sizes.max_model_len / _BLOCK_TOKENS) + 1


def _profiled_vision_tokens(checkpoint: Checkpoint, sizes: Sizes) -> int:
    """vLLM profiles its largest kind of item, as many times as one batch can hold it."""
    picture = image_tokens(checkpoint.shape, sizes.max_image_pixels)
    clip = video_tokens(checkpoint.shape, sizes.max_video_pixels)
    largest, each_request = (clip, 1) if clip > picture else (picture, sizes.max_images)
    in_a_batch = max(1, sizes.max_batch_tokens // largest)
    return largest * min(in_a_batch, each_request * sizes.max_num_seqs)


def _program(plan: Plan) -> tuple[str, ...]:
    """NGC's start-up script lets the image's CUDA run on an older driver, such as JetPack 7.0's.

    It goes by the tag, so that it follows a user's own choice of image.
    """
    image = plan.job.image
    if image and not image.program and _NGC_IMAGE.search(image.tag):
        return (_NGC_ENTRYPOINT, "vllm")
    return program_of(plan, "vllm")


def _keeps_fp8_kv(job: Job) -> bool:
    """From 0.15 vLLM obeys the checkpoint's FP8 KV cache, and then Reason2 has answered garbage."""
    if asked := flags.given(job.choices.engine_flags).get("kv-cache-dtype"):
        return asked[0].startswith("fp8")
    soc = job.target.soc
    return bool(soc and soc.fp8_kv_works) and not job.switches.no_fp8_kv


def _kv_cache_dtype(job: Job) -> str | None:
    """ModelOpt's checkpoints also name FP8 in another file. From 0.22 a flag wins over both."""
    version = release((job.image and job.image.engine_version) or "0")
    return "bfloat16" if job.switches.no_fp8_kv and version >= (0, 22) else None


def _video_limit(plan: Plan) -> int | dict[str, int]:
    sizes, image = plan.sizes, plan.job.image
    if not (sizes.max_video_pixels and image and image.needs_frame_hint):
        return 1 if sizes.max_video_pixels else 0
    # Just enough frames of the largest picture to reach the clip's cap.
    pairs = math.ceil(sizes.max_video_pixels / (2 * sizes.max_image_pixels))
    return {"count": 1, "num_frames": 2 * pairs}


def _tokens(text: str) -> int:
    """As vLLM reads it: 8k is 8,000 and 8K is 8,192."""
    scale = {"k": 1000, "K": 1024}.get(text[-1])
    return int(float(text[:-1]) * scale) if scale else int(text)


def _for_cosmos3_and_several_gpus(plan: Plan) -> dict[str, object]:
    job, source = plan.job, plan.job.checkpoint.source
    user_splits = flags.number(job.choices.engine_flags, *_GPU_FLAGS)
    return {
        "tensor-parallel-size": job.gpus if job.gpus > 1 and not user_splits else None,
        "mm-encoder-tp-mode": "data" if job.gpus > 1 else None,
        # As in NVIDIA's recipe, but never for a checkpoint that is not NVIDIA's own.
        "trust-remote-code": bool(source and source.ref == "nvidia/Cosmos3-Edge"),
    }


def _overridden(limits: Limits, own: dict[str, list[str]]) -> Limits:
    """The limits as the user's flags leave them. vLLM itself reports a value that is wrong."""
    with suppress(KeyError, IndexError, ValueError):
        limits = replace(limits, max_num_seqs=int(own["max-num-seqs"][0]))
    with suppress(KeyError, IndexError, ValueError, TypeError, AttributeError):
        media = json.loads(own["limit-mm-per-prompt"][0])
        limits = replace(
            limits,
            max_images=int(media.get("image", limits.max_images)),
            max_video_pixels=limits.max_video_pixels if media.get("video", 1) else 0,
        )
    return limits


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


ENGINE = Vllm()
