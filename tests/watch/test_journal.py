"""Frames that are kept, their bounds, and rules replayed over them."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from jetson_kit.errors import KitError
from jetson_kit.host.home import Home
from jetson_kit.watch.checking.checks import scored
from jetson_kit.watch.events import AlertCleared, AlertRaised, Gap
from jetson_kit.watch.journal import writer
from jetson_kit.watch.journal.reader import JournalReader
from jetson_kit.watch.replay import replay
from jetson_kit.watch.settings import CameraSettings, Rule, read_settings
from jetson_kit.watch.settings.sources import WatchedSource
from tests.watch.world import (
    MONDAY_NOON,
    World,
    once_a_second,
    red_during,
    red_share,
    restless,
    settings_for,
)

KEEP = {"keep": "7d"}
VISITS = red_during((3, 9), (14, 16))


@pytest.fixture
def reader(tmp_path):
    return JournalReader(Home.under(tmp_path), "site")


def keeping(reader, rules=(), **journal):
    return World(reader.folder.parent, settings_for(rules, journal=KEEP | journal))


def found(reader, **rule):
    """Each event's kind and second, and the number of questions."""
    asked = []

    def answer(rule, view):
        asked.append(view)
        return scored(red_share(view.frame), rule.threshold)

    source = WatchedSource("a", Path("journal"), CameraSettings(source="a"), MONDAY_NOON)
    rules = [Rule.model_validate({"name": "new", "alert": "Red?", "cooldown": 0, **rule})]
    events = replay(source, rules, reader.stills("a"), answer)
    checks = [each.check for each in events if isinstance(each, AlertRaised | AlertCleared)]
    return [(each.event, (each.time - MONDAY_NOON).seconds) for each in checks], len(asked)


def test_nothing_is_written_while_the_model_keeps_up(tmp_path):
    World(tmp_path, settings_for(), check_s=0.3).play(18, VISITS).stop()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("rules", [[], [{"hours": "Sun"}]])
def test_a_camera_with_no_rule_at_work_is_kept_and_survives_a_kill(reader, rules):
    keeping(reader, rules).play(18, VISITS).kill()
    assert [(each.time - MONDAY_NOON).seconds for each in reader.frames("a")] == [0, 3, 9, 14, 16]
    events = [("raised", 3), ("cleared", 9), ("raised", 14), ("cleared", 16)]
    assert found(reader) == (events, 5)
    assert found(reader, **{"for": 4}) == ([("raised", 7), ("cleared", 9)], 5)
    assert found(reader, region=[0.5, 0.5, 1, 1]) == ([], 1)


def test_it_knows_what_it_covers_and_the_scores_of_its_frames(reader):
    def view(now):
        return None if 5 < now < 20 else red_during((3, 25))(now)

    world = keeping(reader, [{}]).play(30, view).stop()
    spans = [tuple(int(world.seconds(time)) for time in each) for each in reader.spans("a")]
    assert spans == [(0, 5), (20, 30)]
    assert [each.scores["r0"] for each in reader.frames("a")] == [0.1, 0.9, 0.9, 0.1]
    (still,) = reader.stills("a", *(MONDAY_NOON + timedelta(seconds=s) for s in (22, 23)))
    assert (world.seconds(still.frame.time), red_share(still.frame)) == (22, 0.9)
    assert found(reader)[0] == [("raised", 3), ("cleared", 5), ("raised", 20), ("cleared", 25)]


def test_a_frame_that_waits_to_be_kept_does_not_lose_its_score(reader, monkeypatch):
    monkeypatch.setattr(writer.Journal, "_share_left", lambda *_: 0.4)

    def view(now):
        """On the left, steady motion comes to rest. On the right, someone then arrives."""
        pixels = red_during()(now)
        pixels[100:, 20:120] = 40 + 90 * (int(min(now, 16)) % 3)
        pixels[100:, 140:240] = 220 if now > 17 else 40
        return pixels

    cameras = [{"name": "a", "region": [0, 0, 0.5, 1]}, {"name": "b", "region": [0.5, 0, 1, 1]}]
    world = World(reader.folder.parent, settings_for([{}], cameras, journal=KEEP))
    world.play(25, view).stop()
    *_, at_rest = reader.frames("a")
    assert 15 < world.seconds(at_rest.time) < 18 and at_rest.scores == {"r0": 0.1}


def test_a_journal_turned_on_in_steady_motion_keeps_the_frames_that_get_scores(reader):
    world = World(reader.folder.parent, settings_for()).play(5.4, restless)
    world.apply(settings_for(journal=KEEP))
    world.play(20, restless).stop()
    frames = list(reader.frames("a"))
    assert 10 <= len(frames) <= 16 and all(each.scores for each in frames[3:-1])


def test_max_size_cuts_keep_short_and_says_so(reader):
    world = keeping(reader, max_size="10K").play(40, once_a_second(restless)).stop()
    assert (
        5000 < reader.usage().bytes == sum(each.stat().st_size for each in world.files()) <= 10240
    )
    assert world.seconds(reader.usage().oldest) > 20
    (warning,) = world.warnings
    assert "and not 7 days, because its max_size is too small" in warning


def test_frames_expire_and_a_watch_without_keep_deletes_none_early(reader):
    world = keeping(reader, keep="1h").play(18, VISITS).stop()
    world.settings = settings_for()
    world.boot().play(20, VISITS).stop()
    assert reader.usage().frames == 5
    world.now += 3600
    world.boot().play(world.now + 1, VISITS).stop()
    assert (reader.usage().frames, world.files()) == (0, [])


def test_a_clock_that_is_set_corrects_the_frames_of_that_run(reader):
    world = keeping(reader)
    world.start, world.trusted = MONDAY_NOON - timedelta(days=20000), False
    world.play(10, VISITS).start, world.trusted = MONDAY_NOON, True
    world.play(18, VISITS).stop()
    assert [int(world.seconds(each.time)) for each in reader.frames("a")] == [0, 3, 9, 14, 16]


def test_writes_stay_within_the_days_share_and_arrivals_get_it(tmp_path, monkeypatch):
    def view(now):
        pixels = red_during((60, 64))(now)
        pixels[100:, 100:200] = 40 + 90 * (int(now) % 3)
        return pixels if now % 1 == 0 else None

    monkeypatch.setattr(writer, "WRITES_A_DAY", 4 * 2**20)
    monkeypatch.setattr(writer, "MOST_IN_MEMORY", 5000)
    world = World(tmp_path, settings_for())
    world.server = "away"
    assert world.play(90, view).journal.written < 4 * 2**20 / 8 + 50_000
    world.server = "up"
    world.play(110, view).stop()
    assert 60 <= world.visits()[0][0] <= 62
    assert "as much as it may in a day" in world.of(Gap)[0].message


def test_a_journal_that_runs_out_of_writes_says_so_once(reader, monkeypatch):
    monkeypatch.setattr(writer, "WRITES_A_DAY", 200_000)
    (warning,) = keeping(reader, max_size="1M").play(18, VISITS).stop().warnings
    assert "leaves frames out" in warning and reader.usage().frames < 5


def test_a_full_journal_keeps_the_frames_of_a_run_with_a_wrong_clock(reader):
    world = keeping(reader).play(18, VISITS).stop()
    before = [each.id for each in reader.frames("a")]
    world.start, world.trusted, world.events = MONDAY_NOON - timedelta(days=20_000), False, []
    world.settings = settings_for(
        (), journal=KEEP | {"max_size": f"{reader.usage().bytes // 1024}K"}
    )
    world.boot().play(24, red_during((20, 22))).stop()
    assert [each.id in before for each in reader.frames("a")][:3] == [False] * 3
    assert before[-1] in [each.id for each in reader.frames("a")]


def test_a_damaged_journal_is_set_aside_and_a_newer_one_is_left_alone(reader):
    keeping(reader).play(2, VISITS).stop()
    with closing(sqlite3.connect(reader.folder / "index.sqlite3")) as database:
        database.execute("PRAGMA user_version = 2")
    world = keeping(reader, [{}]).play(10, VISITS).stop()
    assert (world.visits(), len(world.files())) == ([(3, 9)], 1)
    with pytest.raises(KitError, match="newer"):
        reader.usage()
    (reader.folder / "index.sqlite3").write_bytes(b"junk" * 1000)
    world = keeping(reader).play(18, VISITS).stop()
    assert "set aside" in world.warnings[0]
    assert reader.usage().frames == 2


def test_a_file_may_keep_a_camera_that_has_no_rule(tmp_path):
    (path := tmp_path / "w.toml").write_text(
        '[[camera]]\nsource = "csi://0"\n[journal]\nkeep = "7d"'
    )
    assert read_settings(path).journal.keep == 7 * 86400
