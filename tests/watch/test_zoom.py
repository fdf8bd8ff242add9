"""Close-ups, with a model that sees red only where it is large enough."""

import numpy as np
import pytest
from PIL import Image

from jetson_kit.watch.checking.checks import Judgement, scored
from jetson_kit.watch.checking.views import with_close_ups
from jetson_kit.watch.sampling import places
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import WHOLE, close_up
from tests.watch.helpers import BLUE, RED, scene
from tests.watch.world import World, settings_for


class ShortSighted(World):
    def __init__(self, folder, rule):
        self.shapes = set()
        super().__init__(
            folder, settings_for([{"zoom": True, **rule}], [{"name": "a", "heartbeat": 3}])
        )

    def score(self, check, place):
        picture = check.view.frame.picture()
        if place:
            picture = close_up(picture, check.view.region, place, 64 * 36)
            self.shapes.add(picture.size)
        pixels = np.asarray(picture, int)
        return 0.9 if (pixels[..., 0] - pixels[..., 1] > 100).mean() > 0.005 else 0.1


def far_visitor(start, end, *, flag=False):
    def view(now):
        pixels = scene()
        if start <= now < end:
            left = 190 + min(round((now - start) * 10), 10)
            pixels[100:108, left : left + 3] = RED
        for top in (10, 70) if flag else ():
            pixels[top : top + 8, 20 + int(now * 5) % 3 * 6 :][:, :6] = BLUE
        return pixels

    return view


def test_a_close_up_finds_what_the_whole_picture_misses(tmp_path):
    assert ShortSighted(tmp_path, {"zoom": False}).play(8, far_visitor(2, 6)).visits() == []
    world = ShortSighted(tmp_path, {}).play(8, far_visitor(2, 6))
    ((began, ended),), (raised,) = world.visits(), world.alerts()
    left, top, right, bottom = raised.document()["close_up"]
    assert (began in (2, 3), ended, world.shapes) == (True, 6, {(64, 36)})
    assert left < 200 / 256 < right < left + 0.17 and top < 104 / 144 < bottom


def test_what_has_stopped_is_looked_at_until_it_leaves(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "_SETTLES_S", 4)
    world = ShortSighted(tmp_path, {}).play(17, far_visitor(2, 14, flag=True))
    assert [ended for _, ended in world.visits()] in ([14], [15])


def test_close_ups_outlast_an_outage_and_a_restart(tmp_path):
    world = ShortSighted(tmp_path, {})
    world.server = "away"
    world.play(8, far_visitor(2, 6)).kill().server = "up"
    assert [ended for _, ended in world.boot().play(10, far_visitor(2, 6)).visits()] == [6]


@pytest.mark.parametrize("end", [World.stop, World.kill])
def test_a_restart_gives_no_all_clear_beside_a_small_visitor_who_stands_still(tmp_path, end):
    view = far_visitor(2, 13)
    world = end(ShortSighted(tmp_path, {}).play(6, view)).boot().play(12, view)
    assert ([ended for _, ended in world.visits()], world.state().alert) == ([None], "yes")
    assert [ended for _, ended in world.play(15, view).visits()] == [13]
    assert world.stop().boot().journal.left_behind(["a"], world.present()) == []


def test_a_close_up_keeps_to_the_region(tmp_path):
    world = ShortSighted(tmp_path, {"region": [0, 0, 0.7, 1]}).play(5, far_visitor(2, 6))
    assert (world.visits(), world.shapes) == ([], set())
    shown = close_up(Image.new("RGB", (90, 90), RED), ((0, 0), (1, 0), (0, 1)), WHOLE, 900)
    assert (shown.getpixel((2, 2)), shown.getpixel((27, 27))) == (RED, (128, 128, 128))


def test_zoom_is_refused_for_what_must_be_there():
    with pytest.raises(ValueError, match="cannot show that a thing is missing"):
        Rule(name="r", alert="Is there a guard?", when="no", zoom=True)


def test_a_close_up_never_gives_an_all_clear():
    def verdict(whole, close):
        def look(place):
            score = close if place else whole
            return Judgement("unknown") if score is None else scored(score, 0.5)

        return with_close_ups(Rule(name="r", alert="?", zoom=True), [WHOLE], look).verdict

    assert [verdict(0.9, 0.1), verdict(None, 0.1), verdict(0.1, None)] == ["yes", *["unknown"] * 2]
