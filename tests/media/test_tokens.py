import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_kit.errors import InputError
from jetson_kit.planning.limits import Limits, Vision
from jetson_kit.planning.tokens import clip_shape, fitted_size, image_tokens, video_tokens

QWEN = Vision("qwen3_vl")
sizes = st.tuples(st.integers(1, 10_000), st.integers(1, 10_000))


@pytest.mark.parametrize(
    ("size", "counts"),
    [
        ((1280, 720), (144, 880)),
        ((1920, 1080), (144, 1008)),
        ((640, 480), (140, 300)),
        ((1000, 1000), (144, 961)),
        ((1, 1), (64, 64)),
        ((3000, 20), (94, 94)),
    ],
)
def test_counts_that_vllm_gave(size, counts):
    for cap, count in zip((150_528, 1_048_576), counts, strict=True):
        limits = Limits(2048, cap, vision=QWEN)
        assert image_tokens(size, limits) == count + 2
        assert image_tokens(fitted_size(size, cap, QWEN), limits) == count + 2


@given(sizes, st.integers(1024, 2_000_000), st.sampled_from([None, QWEN]))
def test_a_fitted_size_is_within_the_cap_and_stays(size, cap, vision):
    width, height = fitted = fitted_size(size, cap, vision)
    assert 0 < width * height <= cap
    assert max(fitted) / min(fitted) <= 200
    assert fitted_size(fitted, cap, vision) == fitted


@given(sizes, st.floats(0.01, 20_000), st.integers(4096, 30_000_000), st.integers(20, 30_000))
def test_a_clip_keeps_to_both_budgets_and_spans_its_time(size, seconds, pixels, tokens):
    shape = clip_shape(size, seconds, Limits(2048, 307_200, 1, pixels, 1, QWEN), max_tokens=tokens)
    width, height = shape.size
    assert width % 32 == height % 32 == shape.frames % 2 == 0
    assert 4096 <= shape.frames * width * height <= pixels
    assert video_tokens(shape, QWEN) <= tokens
    assert shape.frames / shape.fps == pytest.approx(seconds, abs=shape.frames / 1000)
    # Otherwise the processor would drop some of the frames.
    assert shape.frames <= 4 or shape.fps <= 2


def test_no_room_for_a_clip_gives_the_numbers():
    with pytest.raises(InputError, match="at least 10 tokens, and 4 are left"):
        clip_shape((640, 480), 5, Limits(2048, 307_200, 1, 614_400), max_tokens=4)
