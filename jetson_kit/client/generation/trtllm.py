"""TensorRT-LLM. Its routes are vLLM-Omni's, but most of its names are not."""

import base64
import json
from typing import Any

from jetson_kit.client.connection import Connection
from jetson_kit.client.generation.order import Made, Order, given
from jetson_kit.events import Emit
from jetson_kit.media.encoding import encode_video


def generate(connection: Connection, order: Order, emit: Emit) -> Made:
    extras = _extras(order)
    fields = given(
        prompt=order.prompt,
        negative_prompt=order.negative_prompt,
        size=order.size_text,
        num_inference_steps=order.steps,
        guidance_scale=order.guidance,
        seed=order.seed,
    )
    if order.picture:
        body = fields | {"format": "png", "response_format": "b64_json", "extra_params": extras}
        reply = connection.document("POST", "/v1/images/generations", json=body)
        return Made(base64.b64decode(reply["data"][0]["b64_json"]))
    fields |= given(
        num_frames=order.frames,
        fps=order.fps,
        seconds=order.frames / order.fps if order.frames and order.fps else None,
        format="safetensors" if order.action else "mp4",
        response_format="file",
    )
    request: dict[str, Any] = {"json": fields | {"extra_params": extras}}
    if reference := order.reference:
        upload = {"video_reference" if reference.is_clip else "image_reference": reference.part}
        request = {"data": fields | {"extra_params": json.dumps(extras)}, "files": upload}
    content = connection.content("POST", "/v1/videos/sync", **request)
    return _from_tensors(content) if order.action else Made(content)


def _extras(order: Order) -> dict[str, Any]:
    extras = given(
        output_type="image" if order.picture else None,
        use_guardrails=False if order.skip_guardrails else None,
        enable_audio=order.audio or None,
        flow_shift=order.shift,
    )
    if control := order.control:
        extras[control.kind] = {"control": control.clip.base64} if control.clip else True
    if action := order.action:
        extras |= given(
            action_mode=action.mode,
            domain_name=action.domain,
            action_chunk_size=action.chunk,
            action=action.steps,
        )
    return extras


def _from_tensors(content: bytes) -> Made:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    try:
        tensors = load(content)
    except SafetensorError as error:
        raise ValueError(str(error)) from error
    video, action = tensors["video"], tensors.get("action")
    clip = encode_video(video.reshape(video.shape[-4:]), round(tensors["frame_rate"].item()))
    return Made(clip, None if action is None else action.reshape(action.shape[-2:]).tolist())
