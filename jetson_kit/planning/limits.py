"""What a running engine can take. The planner sets it; the gateway and the clients keep to it."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Vision:
    """How a model's processor turns pixels into tokens."""

    family: Literal["qwen3_vl", "tiled", "unknown"] = "unknown"
    """`qwen3_vl` costs a token a square; `tiled` (SmolVLM) costs a fixed count a picture."""
    token_edge: int = 32
    """The side of the square that one token covers, in pixels."""
    temporal_patch: int = 2
    """Frames of a clip that share their tokens."""
    min_image_pixels: int = 65_536
    min_video_pixels: int = 4_096
    tokens_per_image: int = 0
    """For `tiled`: the most that one picture costs."""


@dataclass(frozen=True)
class Limits:
    max_model_len: int
    max_image_pixels: int
    max_images: int = 1
    max_video_pixels: int = 0
    """Frames x height x width of a whole clip, as the video processor counts. 0: no video."""
    max_num_seqs: int = 1
    vision: Vision = field(default_factory=Vision)
