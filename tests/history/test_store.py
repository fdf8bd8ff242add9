import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from jetson_kit.errors import HostError, UsageError
from jetson_kit.events import ignore
from jetson_kit.host.home import Home
from jetson_kit.watch.events import Gap, Outage
from jetson_kit.watch.history import caps
from jetson_kit.watch.history.reader import History
from jetson_kit.watch.history.records import HistoryFilter
from jetson_kit.watch.history.writer import HistoryWriter
from tests.history.staged import DOOR, ago, staged

NO_PICTURES = {"evidence": {"max_size": 0}}
SMOKE = DOOR.model_copy(update={"name": "smoke", "alert": "Is there smoke?"})


def database_of(home, name="site"):
    return home.state / "watch" / name / "history.sqlite3"


def test_an_alert_and_its_clear_are_read_while_the_watch_runs(history, home):
    with staged() as stage:
        raised = stage.raise_alert(reason="Half a pair: \ud800'); DROP TABLE alerts")
        assert history.alert(raised.id).open
        cleared = stage.clear(raised)
        (alert,) = history.alerts()
    assert (alert.watcher, alert.source, alert.rule) == ("site", "gate", "door")
    assert (alert.question, alert.score, alert.threshold) == ("Is the door open?", 0.9, 0.6)
    assert alert.reason == "Half a pair: ?'); DROP TABLE alerts"
    assert (alert.time, alert.cleared, alert.open) == (raised.time, cleared.time, False)
    assert alert.evidence == raised.evidence
    with closing(sqlite3.connect(database_of(home))) as database:
        pragmas = ("journal_mode", "user_version")
        assert [database.execute(f"PRAGMA {each}").fetchone()[0] for each in pragmas] == ["wal", 2]


def test_filters_paging_and_labels(history, home):
    with staged(**NO_PICTURES) as real, staged("a trial", **NO_PICTURES) as trial:
        old = real.raise_alert(time=ago(days=2)).id
        yard = real.raise_alert(time=ago(hours=3), source="yard").id
        tried = trial.raise_alert(time=ago(hours=2)).id
        smoke = real.raise_alert(time=ago(hours=1), rule=SMOKE)
        real.clear(smoke)

    def ids(among=None, of=history, **options):
        return [each.id for each in of.alerts(HistoryFilter(**among or {}), **options)]

    assert ids() == [old, yard, tried, smoke.id]
    assert ids({"since": ago(days=1), "until": ago(minutes=90)}) == [yard, tried]
    assert ids({"camera": "yard"}) == [yard]
    assert ids({"rule": "smoke"}) == [smoke.id]
    assert ids(of=History(home, "a trial")) == [tried]
    assert ids(limit=2) == [tried, smoke.id]
    assert ids(before=tried, limit=1) == [yard]
    assert history.watchers() == ["a trial", "site"]

    assert history.set_label(yard, "wrong") and not history.set_label("nobody", "right")
    assert [each.label for each in history.alerts()] == [None, "wrong", None, None]
    with pytest.raises(UsageError):
        history.set_label(yard, "maybe")


def test_an_open_alert_is_restored_only_for_the_same_question(history):
    both = [("gate", DOOR), ("gate", SMOKE), ("yard", DOOR)]
    with staged(pairs=both, **NO_PICTURES) as stage:
        door, smoke, yard = (stage.raise_alert(source=s, rule=rule) for s, rule in both)
    reworded = SMOKE.model_copy(update={"alert": "Is there fire?"})
    with staged(pairs=[("gate", DOOR), ("gate", reworded)]) as stage:
        assert history.alert(door.id).open and history.alert(yard.id).open
        assert stage.outputs.open_alerts()[0].id == door.id
    # Nobody saw the smoke end, so it is not shown as cleared.
    assert (history.alert(smoke.id).open, history.alert(smoke.id).cleared) == (False, None)


def test_a_files_alert_does_not_stay_open_and_its_end_is_no_outage(history):
    with staged(is_file=True) as stage:
        raised = stage.raise_alert()
    assert not history.alert(raised.id).open
    assert history.not_running(HistoryFilter()) == []


def test_outages_touch_the_period_and_end_with_their_watch(history):
    lost = Outage("gate", "lost", "No route.", ago(hours=5))
    with staged() as stage:
        stage.post(lost)
        stage.post(replace(lost, ended=ago(hours=3)))
        stage.post(Gap("yard", "door", ago(hours=2), ago(hours=2), 3, "3 frames were dropped."))
        stage.post(Outage(None, "server", "Cannot reach it.", ago(hours=1)))
        assert history.outages()[-1].ended is None

    def causes(**among):
        return [each.cause for each in history.outages(HistoryFilter(**among))]

    assert causes(since=ago(hours=4)) == ["lost", "gap", "server"]
    assert causes(since=ago(minutes=150)) == ["gap", "server"]
    assert causes(until=ago(hours=4)) == ["lost"]
    assert causes(camera="gate") == causes(rule="smoke") == ["lost", "server"]
    assert history.outages()[-1].ended > ago(minutes=1)


def run_between(home, start_s, end_s, *, killed=False):
    now = start_s
    writer = HistoryWriter(database_of(home), "site", 10**6, ignore, lambda: now)
    now, writer.has_camera = end_s, True
    (writer.heartbeat if killed else writer.close)()
    writer.flush()


def test_the_times_without_a_watch_are_told(history, home):
    run_between(home, 1000, 2000)
    run_between(home, 3000, 4000, killed=True)
    stops = [(s.cause, s.began.timestamp(), s.ended) for s in history.not_running()]
    assert [each[:2] for each in stops] == [("stopped", 2000), ("killed", 4000)]
    assert (stops[0][2].timestamp(), stops[1][2]) == (3000, None)


@seed(1)
@settings(max_examples=15, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 20), st.integers(1, 6)), min_size=1, max_size=4))
def test_each_moment_is_in_a_run_or_in_one_stop(tmp_path_factory, spans):
    home = Home.under(tmp_path_factory.mktemp("home"))
    runs = [(10 * start, 10 * (start + length)) for start, length in spans]
    for run in runs:
        run_between(home, *run)
    stops = History(home).not_running()
    for moment in range(min(runs)[0] + 5, 300, 10):
        told = [s for s in stops if s.began.timestamp() < moment]
        told = [s for s in told if not s.ended or moment < s.ended.timestamp()]
        assert len(told) == (not any(start < moment < end for start, end in runs))


def test_activity_shows_how_near_a_quiet_rule_came(history):
    for scores in ([0.2, None, 0.41], [0.1]):
        with staged() as stage:
            for score in scores:
                stage.check(score=score, answer="no" if score else "unknown")
            stage.check(asked=False, answer=None, error="The camera is lost.", score=None)
    (door,) = history.activity(HistoryFilter(since=ago(hours=1)))
    assert (door.checks, door.unknown, door.lowest_score, door.highest_score) == (4, 1, 0.1, 0.41)
    assert door.threshold == 0.6


def test_the_oldest_rows_make_room_but_an_open_alert_stays(history, home):
    with staged(history={"max_size": "200K"}, **NO_PICTURES) as stage:
        first = stage.raise_alert(source="yard", time=ago(days=9))
        later = []
        for _ in range(60):
            later.append(stage.raise_alert(reason="x" * 10_000))
            stage.clear(later[-1])
    kept = [each.id for each in history.alerts()]
    assert 4 < len(kept) < 20
    assert kept == [first.id, *(each.id for each in later[1 - len(kept) :])]
    assert sum(p.stat().st_size for p in database_of(home).parent.glob("history*")) <= 200 * 1024


def test_a_trial_keeps_the_past_of_a_stopped_service_that_allows_more(history, monkeypatch):
    small = {"history": {"max_size": "200K"}, "evidence": {"max_size": "5K"}}
    monkeypatch.setattr(caps, "_DEFAULT", caps.Caps(200 * 1024, 5 * 1024))
    with staged() as stage:
        for _ in range(20):
            stage.clear(stage.raise_alert(reason="x" * 15_000))
    for unattended, is_whole in ((False, True), (True, False)):
        with staged(options={"unattended": unattended}, **small) as stage:
            stage.raise_alert()
        alerts = history.alerts()
        assert (len(alerts) > 20, all(each.evidence for each in alerts)) == (is_whole, is_whole)


def test_two_watches_of_one_name_share_the_file(history):
    def watch(source):
        with staged(pairs=[(source, DOOR)], **NO_PICTURES) as stage:
            for _ in range(10):
                stage.clear(stage.raise_alert(source=source))
        return stage.said

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(watch, ["gate", "yard"])) == [[], []]
    assert len(history.alerts()) == 20


def test_a_damaged_file_is_named_and_then_set_aside(history, home):
    database_of(home).parent.mkdir(parents=True)
    database_of(home).write_bytes(b"not a database" * 100)
    with pytest.raises(HostError, match="move that file away"):
        history.alerts()
    with staged() as stage:
        stage.raise_alert()
    assert "set aside" in str(stage.said) and len(history.alerts()) == 1
    assert database_of(home).with_name("history.sqlite3.damaged").stat().st_size == 1400


def test_damage_past_the_header_is_set_aside_at_the_first_write(history, home):
    with staged():
        pass
    whole = database_of(home).read_bytes()
    database_of(home).write_bytes(whole[:8192] + b"\xff" * (len(whole) - 8192))
    with staged() as stage:
        raised = stage.raise_alert()
    assert ["set aside" in each.text for each in stage.said] == [True]
    assert [each.id for each in history.alerts()] == [raised.id]


def test_a_newer_format_is_left_alone(history, home):
    with staged(), closing(sqlite3.connect(database_of(home))) as database:
        database.execute("PRAGMA user_version = 3")
    before = database_of(home).read_bytes()
    for use in (history.alerts, staged().__enter__):
        with pytest.raises(HostError, match="newer jetson-cosmos"):
            use()
    assert database_of(home).read_bytes() == before


def test_alerts_go_on_without_a_place_for_the_history(home, hook):
    database_of(home).mkdir(parents=True)
    with staged(webhook={"url": hook.url}) as stage:
        raised = stage.raise_alert()
    assert [each["id"] for each in hook.received] == [raised.id]
    assert ["history is not being saved" in each.text for each in stage.said] == [True]
