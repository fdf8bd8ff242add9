"""The sizes of a plan, and the ladder from the profile's largest to the smallest useful one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from jetson_kit.catalog.schema import Profile, Shape
from jetson_kit.errors import UsageError

MIN_IMAGE_PIXELS = 65_536
MIN_VIDEO_PIXELS = 2 * MIN_IMAGE_PIXELS
MIN_BATCH_TOKENS = 512
TEXT_TOKENS = 128
"""The least that a question and its answer get beside a picture."""
_TILE_MARKERS = 4


@dataclass(frozen=True)
class Sizes:
    max_model_len: int
    max_image_pixels: int
    max_images: int
    max_video_pixels: int
    max_num_seqs: int
    max_batch_tokens: int
    eager: bool
    prefix_caching: bool | None = None
    """None leaves it to the engine."""

    @property
    def kv_tokens(self) -> int:
        """Requests seldom fill the context, so two sequences share the room of one."""
        return self.max_model_len * math.ceil(self.max_num_seqs / 2)


def tiles_per_side(shape: Shape, pixels: int) -> int:
    # With a single tile, vLLM dies on the first picture.
    return max(2, math.isqrt(pixels) // shape.tile_edge)


def image_tokens(shape: Shape, pixels: int) -> int:
    """The most that a picture under the cap costs."""
    if shape.family == "tiled":
        return (tiles_per_side(shape, pixels) ** 2 + 1) * (shape.tile_tokens + _TILE_MARKERS)
    return pixels // shape.token_edge**2


def video_tokens(shape: Shape, pixels: int) -> int:
    return pixels // (shape.token_edge**2 * shape.temporal_patch)


def largest_sizes(
    profile: Profile, shape: Shape, max_model_len: int | None, max_image_pixels: int | None
) -> Sizes:
    """The profile's limits, with the user's two values in their place."""
    pixels = max_image_pixels or profile.max_image_pixels
    for_picture = image_tokens(shape, pixels) + 4 * TEXT_TOKENS
    roomy = max(profile.max_model_len, math.ceil(for_picture / 256) * 256)
    context = max_model_len or min(roomy, shape.max_positions)
    if context > shape.max_positions:
        raise UsageError(
            f"--max-model-len {context} is above the model's limit of {shape.max_positions}.",
            next_step=f"pass --max-model-len {shape.max_positions} or less",
        )
    needed = image_tokens(shape, max_image_pixels or MIN_IMAGE_PIXELS) + TEXT_TOKENS
    if needed > context:
        raise UsageError(
            f"A context length of {context} tokens cannot hold a picture and a question. "
            f"They need {needed} tokens.",
            next_step=f"pass --max-model-len {needed} or more",
            alternatives=["pass a lower --max-image-pixels"] if max_image_pixels else [],
        )
    sizes = Sizes(
        max_model_len=context,
        max_image_pixels=pixels,
        max_images=profile.max_images,
        max_video_pixels=profile.max_video_pixels if shape.family == "qwen3_vl" else 0,
        max_num_seqs=profile.max_num_seqs,
        max_batch_tokens=profile.max_batch_tokens,
        eager=profile.eager,
    )
    return _within_context(sizes, shape)


def smallest_sizes(top: Sizes, profile: Profile, *, keep_context: bool) -> Sizes:
    context = top.max_model_len if keep_context else min(top.max_model_len, profile.min_model_len)
    return replace(
        top,
        max_model_len=context,
        max_image_pixels=min(top.max_image_pixels, MIN_IMAGE_PIXELS),
        max_images=1,
        max_video_pixels=0,
        max_num_seqs=1,
        max_batch_tokens=min(top.max_batch_tokens, MIN_BATCH_TOKENS),
        eager=True,
    )


def ladder(top: Sizes, bottom: Sizes, shape: Shape) -> Iterator[Sizes]:
    """Ever smaller sizes. Speed is given up first, and what the model can see last."""
    sizes = top
    yield sizes
    while sizes.max_num_seqs > bottom.max_num_seqs:
        sizes = replace(sizes, max_num_seqs=sizes.max_num_seqs // 2)
        yield sizes
    if sizes.eager != bottom.eager:
        sizes = replace(sizes, eager=bottom.eager)
        yield sizes
    halved = ("max_batch_tokens", "max_model_len", "max_video_pixels", "max_image_pixels")
    while True:
        before = sizes
        for name in halved:
            half = max(getattr(sizes, name) // 2, getattr(bottom, name))
            smaller = _within_context(replace(sizes, **{name: half}), shape)
            if smaller != sizes:
                sizes = smaller
                yield sizes
        if sizes == before:
            break
    if sizes != bottom:
        yield bottom


def cut_vision(sizes: Sizes, shape: Shape) -> Sizes:
    """A quarter of the pixels and less of the video, after a failure while profiling."""
    pixels = sizes.max_image_pixels // 4
    cut = replace(
        sizes,
        max_image_pixels=pixels if pixels >= 2 * MIN_IMAGE_PIXELS else MIN_IMAGE_PIXELS,
        max_images=1,
        max_video_pixels=sizes.max_video_pixels // 8,
        max_batch_tokens=max(
            sizes.max_batch_tokens // 2, min(sizes.max_batch_tokens, MIN_BATCH_TOKENS)
        ),
    )
    return _within_context(cut, shape)


def _within_context(sizes: Sizes, shape: Shape) -> Sizes:
    """No picture, clip or batch may be larger than the context can hold."""
    token_area = shape.token_edge**2
    pixels = sizes.max_image_pixels
    while pixels > MIN_IMAGE_PIXELS:
        if image_tokens(shape, pixels) + TEXT_TOKENS <= sizes.max_model_len:
            break
        pixels = max(MIN_IMAGE_PIXELS, pixels // 2)
    video = min(
        sizes.max_video_pixels, sizes.max_model_len // 2 * token_area * shape.temporal_patch
    )
    return replace(
        sizes,
        max_image_pixels=pixels,
        max_video_pixels=video if video >= MIN_VIDEO_PIXELS else 0,
        max_batch_tokens=min(sizes.max_batch_tokens, sizes.max_model_len),
    )
