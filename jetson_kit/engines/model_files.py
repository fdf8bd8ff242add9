"""The changed config files that are laid over a checkpoint, which itself is never edited."""

from typing import Any

from jetson_kit.planning.checkpoint import (
    CONFIG,
    IMAGE_PROCESSOR,
    PROCESSOR,
    VIDEO_PROCESSOR,
    Checkpoint,
)
from jetson_kit.planning.limits import Limits
from jetson_kit.planning.sizes import MIN_VIDEO_PIXELS

Json = dict[str, Any]


def capped_processors(checkpoint: Checkpoint, limits: Limits, tiles: int) -> dict[str, Json]:
    """Cap pixels in the files, since vLLM before 0.17 ignores a cap given as a flag."""
    shape, configs, vision = checkpoint.shape, checkpoint.configs, limits.vision
    # Transformers 5 saves both processors inside one file, and prefers it.
    nested = configs.get(PROCESSOR, {})
    image = nested.get("image_processor") or configs.get(IMAGE_PROCESSOR, {})
    if shape.family == "tiled":
        parts = {"image_processor": {**image, "size": {"longest_edge": tiles * shape.tile_edge}}}
    elif shape.family == "qwen3_vl":
        video = nested.get("video_processor") or configs.get(VIDEO_PROCESSOR) or image
        video_pixels = max(limits.max_video_pixels, MIN_VIDEO_PIXELS)
        parts = {
            "image_processor": _with_area(image, vision.min_image_pixels, limits.max_image_pixels),
            "video_processor": _with_area(video, vision.min_video_pixels, video_pixels),
        }
    else:
        return {}
    names = {"image_processor": IMAGE_PROCESSOR, "video_processor": VIDEO_PROCESSOR}
    files = {names[part]: content for part, content in parts.items()}
    if inside := {part: content for part, content in parts.items() if part in nested}:
        files[PROCESSOR] = {**nested, **inside}
    return files


def without_fp8_kv(checkpoint: Checkpoint) -> dict[str, Json]:
    """No flag can undo the scheme in vLLM 0.15 to 0.21."""
    if not checkpoint.shape.fp8_kv:
        return {}
    config = checkpoint.configs.get(CONFIG, {})
    quantization = config.get("quantization_config", {})
    masked = {key: value for key, value in quantization.items() if key != "kv_cache_scheme"}
    return {CONFIG: {**config, "quantization_config": masked}}


def _with_area(processor: Json, least: int, most: int) -> Json:
    capped = {**processor, "size": {"shortest_edge": least, "longest_edge": most}}
    # The older spelling wins over `size` where a file has it.
    if processor.get("max_pixels") or processor.get("min_pixels"):
        capped |= {"min_pixels": least, "max_pixels": most}
    return capped
