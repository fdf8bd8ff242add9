"""Which frames go to the model."""

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from jetson_kit.watch.sampling.change import COLUMNS, ROWS, watched_cells
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.sampling.picker import ChangePicker, IntervalPicker
from jetson_kit.watch.settings.regions import WHOLE
from tests.watch.helpers import GREY, RED, scene
from tests.watch.world import World, restless, settings_for


def picks(paint, seconds, *, noise=1.0, watched=None, heartbeat_s=600):
    random = np.random.default_rng(1)
    view = np.full((3, ROWS, COLUMNS), 128, np.float32)
    view[0] = random.uniform(70, 150, (ROWS, COLUMNS))
    grain = random.normal(0, noise, (7, *view.shape)).astype(np.float32)
    picker = ChangePicker(watched_cells(WHOLE) if watched is None else watched, heartbeat_s)
    found = []
    for step in range(seconds * 5):
        cells = view + grain[step % 7]
        paint(cells, step / 5)
        found.append(picker.see(None, step / 5, cells))
    return list(filter(None, [*found, picker.finish()]))


def visitor(cells, now, start, corner=(1, 1), plane=0):
    if start <= now < start + 1:
        cells[plane, :: corner[0], :: corner[1]][:4, :3] += 40


def flag(cells, now):
    cells[0, 25:50, 40:80] += np.random.default_rng(int(now * 5)).uniform(-60, 60, (25, 40))


@pytest.mark.parametrize("noise", [1, 5])
def test_noise_and_drifting_light_cost_only_the_heartbeat(noise):
    def dusk(cells, now):
        cells[0] *= 1 - now / 60

    found = picks(dusk, 25, noise=noise, heartbeat_s=10)
    assert [(pick.offset_s, pick.trigger) for pick in found] == [
        (0, "first"),
        (10, "heartbeat"),
        (20, "heartbeat"),
    ]


def test_a_step_of_exposure_is_no_change_but_a_lamp_is():
    def light(cells, now):
        cells[0] *= 1 if now < 2 else 1.1 if now < 6 else 0.4

    assert [round(pick.offset_s) for pick in picks(light, 9)] == [0, 6]


def test_what_creeps_in_more_slowly_than_light_is_seen():
    def puddle(cells, now):
        cells[0, 10:20, 10:20] -= 2 * now

    assert [pick.trigger for pick in picks(puddle, 25)] == ["first", "change"]


@settings(max_examples=20)
@given(
    start=st.floats(0.1, 4),
    corner=st.tuples(st.sampled_from([1, -1]), st.sampled_from([1, -1])),
    plane=st.integers(0, 2),
)
def test_a_short_visit_costs_one_check_and_its_end_another(start, corner, plane):
    _, during, after = picks(lambda cells, now: visitor(cells, now, start, corner, plane), 7)
    assert start <= during.offset_s < start + 1 <= after.offset_s


@settings(max_examples=10)
@given(start=st.floats(3, 6))
def test_a_visit_stands_out_beside_a_flag_in_the_wind(start):
    found = picks(lambda cells, now: (flag(cells, now), visitor(cells, now, start)), 9)
    most_novel = sorted(found, key=lambda pick: -pick.novelty)[:3]
    assert any(start <= pick.offset_s < start + 1 and pick.novelty for pick in most_novel)


@pytest.mark.parametrize(
    "watched",
    [
        watched_cells((0.7, 0, 1, 1)),
        watched_cells(WHOLE, [(0.3, 0.3, 0.7, 0.7)]),
        watched_cells(((0, 0), (1, 0), (0, 0.45))),
    ],
)
def test_motion_outside_the_region_or_in_an_ignored_box_is_no_change(watched):
    assert len(picks(flag, 5, watched=watched)) == 1


def test_a_fixed_interval_does_not_drift():
    picker = IntervalPicker(2)
    found = [picker.see(None, index / 29.97) for index in range(3000)]
    assert [round(pick.offset_s, 1) for pick in found if pick] == list(range(0, 101, 2))


@pytest.mark.parametrize(("edge", "size"), [(None, (250, 144)), (125, (125, 72))])
def test_a_frame_and_a_picture_give_the_same_jpeg(edge, size):
    pixels = np.ascontiguousarray(scene(RED)[:, :250])
    video = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")
    for source in (video, Image.fromarray(pixels)):
        picture = Frame(source, None, 0).compressed(edge).picture()
        assert picture.size == size
        assert picture.getpixel((4, 4)) == pytest.approx(RED, abs=12)
        assert picture.getpixel((size[0] - 1, size[1] - 1)) == pytest.approx(GREY, abs=4)


def test_clips_get_every_frame_of_a_change_and_one_a_second_of_a_still_scene(tmp_path):
    world = World(tmp_path, settings_for())
    world.play(6, lambda now: restless(min(max(now, 3), 4)))
    kept = [round(frame.offset_s, 1) for frame in world.shown]
    assert kept == [0.2, 1.2, 2.2, 3.2, 3.4, 3.6, 3.8, 4.0, 5.0, 6.0]
