"""A true account of any period: paging, coverage, buckets, renames, the load and the digest."""

import datetime as dt
import time
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from jetson_kit.host.files import write_record
from jetson_kit.watch.events import Gap, HeldBack, Outage
from jetson_kit.watch.history import reader
from jetson_kit.watch.history.coverage import Span, seconds_between, unwatched
from jetson_kit.watch.history.digest import DigestSchedule, _LastDigest, write_digest
from jetson_kit.watch.history.pace import pace_of
from jetson_kit.watch.history.records import HistoryFilter, utc
from jetson_kit.watch.settings import read_settings
from tests.history.played import HOUR, Run
from tests.history.staged import DOOR, ago, staged
from tests.testbed import wait_until

START = time.time() // HOUR * HOUR - 20 * HOUR


def at(hours):
    return START + hours * HOUR


def between(first, last, **more):
    return HistoryFilter(utc(at(first)), utc(at(last)), **more)


def unwatched_hours(camera):
    return [
        (
            each.cause,
            (each.began.timestamp() - START) / HOUR,
            (each.ended.timestamp() - START) / HOUR,
        )
        for each in camera.unwatched
    ]


@pytest.mark.parametrize("limit", [1, 2, 7])
def test_paging_skips_nothing_at_equal_times(history, monkeypatch, limit):
    monkeypatch.setattr(reader, "_PAGE", 3)
    runs = [Run(at(0), name=name) for name in ("b", "a")]
    ids = {runs[n % 2].arrive(time=utc(at(n // 10))).id for n in range(30)}
    paged = []
    while page := history.alerts(limit=limit, before=paged[0].id if paged else None):
        paged = page + paged
    assert {each.id for each in paged} == ids and len(paged) == 30
    assert paged == list(history.each_alert()) == sorted(paged, key=lambda each: each.time)
    assert history.alerts(between(1, 2)) == list(history.each_alert(between(1, 2))) == paged[10:20]


@pytest.fixture
def day(home):
    """From hour 1 to 4, and after a power cut from 6 to 10. The yard is removed at 8."""
    run = Run(at(1), ["gate", "yard"])
    lost = Outage("yard", "lost", "No route.", utc(at(2)))
    run.post(replace(lost, ended=utc(at(2.5))))
    run.until(at(3)).visit()
    run.visit(source="yard")
    run.post(HeldBack("gate", "door", utc(at(3.1)), utc(at(3.2)), 0.7))
    run.post(Outage(None, "server", "Cannot reach it.", utc(at(3.5))))
    run.until(at(4))
    run = Run(at(6), ["gate", "yard"]).until(at(8))
    run.apply(("gate", DOOR))
    run.post(Gap("gate", "door", utc(at(8.25)), utc(at(8.5)), 3, "The backlog was full."))
    run.idle = "hours"
    run.until(at(9)).until(at(10)).stop()


def test_coverage_tells_when_and_why_each_camera_was_not_watched(day, history):
    gate, yard = history.coverage(between(0, 12))
    assert (gate.source, gate.watched_s, gate.period_s) == ("gate", 5.25 * HOUR, 12 * HOUR)
    assert unwatched_hours(gate) == [
        ("not_running", 0, 1),
        ("server", 3.5, 4),
        ("not_running", 4, 6),
        ("gap", 8.25, 8.5),
        ("hours", 9, 10),
        ("not_running", 10, 12),
    ]
    assert yard.watched_s == 4 * HOUR and ("lost", 2, 2.5) in unwatched_hours(yard)
    assert [(each.source, each.watched_s) for each in history.coverage(between(11, 12))] == [
        ("gate", 0)
    ]
    assert history.names().cameras == ("gate", "yard") and history.names().oldest == utc(at(1))


def test_buckets_count_alerts_and_miss_no_camera_that_was_removed(day, history):
    buckets = history.buckets(HistoryFilter(), [utc(at(hour)) for hour in range(0, 13, 2)])
    assert [each.alerts for each in buckets] == [0, 2, 0, 0, 0, 0]
    assert [each.unwatched_s / HOUR for each in buckets] == [1, 1, 2, 0, 1.25, 2]
    (gate,) = history.buckets(HistoryFilter(camera="gate"), [utc(at(2)), utc(at(4))])
    assert (gate.alerts, gate.unwatched_s) == (1, HOUR / 2)


def test_an_old_trial_is_not_reported_as_an_unwatched_camera(history):
    Run(at(0), ["gate"]).until(at(1)).stop()
    Run(at(2), ["webcam"], unattended=False).until(at(3)).stop()
    assert [each.source for each in history.coverage(between(4, 5))] == ["gate"]


SPANS = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted), max_size=5)


@seed(1)
@settings(deadline=None)
@given(SPANS, SPANS)
def test_each_second_is_watched_or_in_one_unwatched_span(runs, outages):
    found = unwatched(5, 35, [Span(*s) for s in runs], [Span(*s, "lost") for s in outages])

    def within(spans, second):
        return sum(span[0] <= second < span[1] for span in spans)

    missed = [not within(runs, second) or bool(within(outages, second)) for second in range(5, 35)]
    assert [within(found, second) for second in range(5, 35)] == missed
    assert seconds_between([5, 20, 35], found * 2) == [sum(missed[:15]), sum(missed[15:])]


def test_the_history_follows_a_rename(history):
    run = Run(at(0), ["gate", "yard"])
    raised = run.until(at(1)).arrive()
    entry = DOOR.model_copy(update={"name": "entry"})
    swapped = {
        "renamed_cameras": {"gate": "yard", "yard": "gate"},
        "renamed_rules": {"door": "entry"},
    }
    run.apply(("yard", entry), ("gate", entry), **swapped)
    run.apply(("lane", entry), ("gate", entry), renamed_cameras={"yard": "lane"})
    run.until(at(2))
    (alert,) = history.alerts()
    assert (alert.id, alert.source, alert.rule, alert.open) == (raised.id, "lane", "entry", True)
    assert (history.names().cameras, history.names().rules) == (("gate", "lane"), ("entry",))
    assert [each.watched_s for each in history.coverage(between(0, 2))] == [2 * HOUR] * 2


def test_plan_sets_the_busiest_moment_after_a_start_against_what_was_managed(home, kit):
    rules = kit.on_board("super-nano-r36").folder / "watch.toml"
    rules.write_text(
        'name = "site"\n[[camera]]\nsource = "csi://0"\n[[rule]]\nname = "a"\nalert = "Anyone?"'
    )
    unknown = pace_of(home, "site", read_settings(rules)).in_words()
    assert "up to 1.0 checks a second" in unknown and "once watch has run" in unknown
    run = Run(at(0))
    usual = run._snapshot()
    for moment, needed in [(at(0) + 2, 12), (at(1), 0.5), (at(1) + 9, 3.5), (at(3), 0.1)]:
        run._snapshot = partial(replace, usual, needed_per_s=needed, capacity_per_s=3.2)
        run.until(moment)
    told = "needed 3.5 checks a second. This board has managed 3.2, so alerts come late"
    assert told in kit.run("plan", "--watch", rules).stdout


def test_a_digest_is_due_once_a_day_through_restarts_and_a_power_cut(tmp_path):
    sent, now = [], dt.datetime(2026, 3, 2, 12, 0).astimezone()
    for hour in range(24 * 5):
        moment = now + dt.timedelta(hours=hour)
        schedule = DigestSchedule(tmp_path / "digest.json")
        if not 60 < hour < 100 and (period := schedule.due(dt.time(7), moment)):
            schedule.mark_sent(moment)
            sent.append(((period.since - now) / dt.timedelta(hours=1), hour))
    assert sent == [(-5, 19), (19, 43), (43, 100), (100, 115)]


def test_a_digest_gives_totals_and_coverage(day, history):
    digest = write_digest(history, "site", between(1, 4), None)
    assert digest.title == "Daily summary of site: 2 alerts"
    assert digest.body.splitlines()[1:] == [
        "gate / door: 1 alert, and 1 visit within a cooldown",
        "yard / door: 1 alert",
        "yard: watched 2 h 0 min of 3 h 0 min (66%); 30 min 0 s: it gave no picture; "
        "30 min 0 s: the model server did not answer",
        "gate: watched 2 h 30 min of 3 h 0 min (83%); 30 min 0 s: the model server did not answer",
    ]
    assert "cannot be trusted" in write_digest(history, "site", between(1, 4), "Full.").title


def test_a_quiet_day_is_told_to_the_phone(home, hook):
    write_record(home.state / "watch/site/digest.json", _LastDigest(ago(hours=25), sent=True))
    with staged(notify={"urls": f"json://127.0.0.1:{hook.port}", "digest": "07:00"}):
        (told,) = wait_until(lambda: hook.received)
    assert told["title"] == "Daily summary of site: no alerts"
    assert "the watch was not running" in told["message"] and len(hook.received) == 1
