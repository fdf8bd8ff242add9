"""How much the WebUI asks of a server, and how often."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jetson_kit.host.plan_summary import PlanSummary

_CAMERA_PIXELS = 1280 * 720
_PIXELS_PER_TOKEN = 32 * 32
_PROMPT_TOKENS = 64
_MOST_TOKENS = 512
_FRAMES_PER_SECOND = 30


@dataclass(frozen=True)
class Pace:
    max_tokens: int
    frame_interval: int
    max_image_pixels: int


def pace_for(model: Mapping[str, Any], plan: PlanSummary | None = None) -> Pace:
    """From our own server's plan, or else from the model's entry in `/v1/models`."""
    plan = plan or PlanSummary()
    context = _count(model, "max_model_len") or 4096
    max_tokens = plan.webui.max_tokens or max(1, min(_MOST_TOKENS, context // 4))
    # A bare engine states no cap, so a frame gets what the context leaves.
    room = max(16, context - max_tokens - _PROMPT_TOKENS) * _PIXELS_PER_TOKEN
    cap = plan.max_image_pixels or _count(model.get("limits"), "max_image_pixels")
    return Pace(
        max_tokens=max_tokens,
        frame_interval=plan.webui.frame_interval or _FRAMES_PER_SECOND,
        max_image_pixels=cap or min(room, _CAMERA_PIXELS),
    )


def _count(document: object, key: str) -> int | None:
    value = document.get(key) if isinstance(document, Mapping) else None
    return value if isinstance(value, int) and value > 0 else None
