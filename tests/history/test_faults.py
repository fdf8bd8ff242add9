"""The history stays true through full disks, power cuts, wrong clocks and second watchers."""

import os
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from jetson_kit.errors import BusyError
from jetson_kit.events import ignore
from jetson_kit.watch import outputs
from jetson_kit.watch.events import (
    AlertExplained,
    AlertRaised,
    AlertRetimed,
    ClockStepped,
    HeldBack,
    Outage,
)
from jetson_kit.watch.history import writer
from jetson_kit.watch.history.claims import claim_name
from jetson_kit.watch.history.evidence import Evidence
from jetson_kit.watch.history.records import HistoryFilter, utc
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.regions import WHOLE
from tests.history.played import HOUR, Run
from tests.history.staged import DOOR, GREY, ago, check_of, staged
from tests.testbed import require, wait_until

NOW = time.time() // HOUR * HOUR


class Disk:
    """A small tmpfs as the state folder."""

    def __init__(self, folder):
        self._folder = folder

    @contextmanager
    def full(self):
        with (self._folder / "filler").open("wb", buffering=0) as filler, pytest.raises(OSError):
            while True:
                filler.write(bytes(4096))
        yield
        (self._folder / "filler").unlink()

    def remount(self, mode):
        subprocess.run(["mount", "-o", f"remount,{mode}", self._folder], check=True)


@pytest.fixture
def disk(home):
    home.state.mkdir(parents=True, exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", home.state]
    require(subprocess.run(mount, check=False).returncode == 0, "It needs root, to mount a tmpfs.")
    yield Disk(home.state)
    subprocess.run(["umount", "--lazy", home.state], check=True)


@pytest.mark.stack
def test_what_a_full_disk_missed_is_written_when_space_returns(disk, history):
    run = Run(NOW - HOUR)
    first = run.arrive()
    with disk.full():
        run.leave(first)
        later = [run.visit() for _ in range(3)]
        lost = Outage("gate", "lost", "No route.", utc(run.now))
        run.post(lost)
        run.post(replace(lost, ended=utc(run.now + 9)))
        assert "not being saved" in run.recorder.error
    run.until(run.now + 30)
    assert run.recorder.error is None
    assert [(a.id, a.open) for a in history.alerts()] == [(c.id, False) for c in [first, *later]]
    assert [(o.cause, (o.ended - o.began).seconds) for o in history.outages()] == [("lost", 9)]
    assert [type(each).__name__ for each in run.said] == ["WarningEvent", "Note"]


@pytest.mark.stack
def test_more_than_memory_holds_becomes_a_gap(disk, history, monkeypatch):
    monkeypatch.setattr(writer, "MOST_UNSAVED", 20)
    run = Run(NOW - HOUR)
    first = run.arrive()
    with disk.full():
        run.leave(first)
        still_open = run.arrive(source="yard")
        visits = [run.visit() for _ in range(40)]
    run.until(run.now + 30)
    (gap,) = history.outages()
    kept = {each.id: each for each in history.alerts()}
    assert gap.cause == "unsaved" and len(kept) < 20
    assert all(each.id in kept or gap.began <= each.time <= gap.ended for each in visits)
    assert [each.id for each in kept.values() if each.open] == [still_open.id]


@pytest.mark.stack
def test_a_watch_that_ends_on_a_full_disk_leaves_no_stale_alert(disk, history):
    run = Run(NOW - HOUR)
    first = run.arrive()
    with disk.full():
        run.leave(first)
        missed = run.visit()
        run.stop()
    assert Run(time.time()).recorder.open_alerts == []
    (gap,) = history.outages()
    assert gap.cause == "unsaved" and gap.began <= missed.time <= gap.ended
    assert [each.open for each in history.alerts()] == [False]


@pytest.mark.stack
def test_a_read_only_state_folder_stops_no_alert(disk, history, hook):
    with staged() as stage:
        before = stage.raise_alert()
    disk.remount("ro")
    settings = WatchSettings()
    claim = claim_name(settings, "site", Path(), ignore, may_be_trial=True)
    with claim as name, staged(name, webhook={"url": hook.url}) as stage:
        assert stage.outputs.open_alerts() == []
        raised = stage.raise_alert()
        wait_until(lambda: hook.received)
        assert "not being saved" in stage.outputs.figures()["storage_error"]
        assert [each.id for each in history.alerts()] == [before.id]
        disk.remount("rw")
    assert [each["id"] for each in hook.received] == [raised.id]
    assert [(a.id, a.open) for a in history.alerts()] == [(before.id, False), (raised.id, True)]


def test_a_run_that_began_in_1970_gets_its_true_times(history):
    before = Run(NOW - 6 * HOUR)
    overnight = before.arrive(source="yard")
    before.until(NOW - 5 * HOUR)
    booted = NOW - HOUR
    run = Run(20, ["gate", "yard"]).until(30)
    early = run.visit(7)
    run.leave(overnight)
    waited = run.visit(time=utc(NOW - 5 * HOUR - 9), late=True)
    lost = Outage("gate", "lost", "No route.", utc(50))
    run.post(lost)
    run.post(HeldBack("gate", "door", utc(43), utc(45), 0.8))
    run.now = booted + 60
    run.post(ClockStepped(booted))
    run.post(replace(lost, began=utc(booted + 50), ended=utc(booted + 65)))
    run.until(booted + 100).stop()

    alert = history.alert(early.id)
    assert (alert.time, alert.cleared) == (utc(booted + 30), utc(booted + 37))
    assert (history.alert(overnight.id).time, history.alert(waited.id).time) == (
        overnight.time,
        waited.time,
    )
    assert history.alert(overnight.id).cleared == utc(booted + 37)
    assert [(o.ended - o.began).seconds for o in history.outages()] == [15]
    assert history.held_back()[0].began == utc(booted + 43)
    cut = history.not_running()[0]
    assert (cut.cause, cut.began, cut.ended) == ("killed", utc(NOW - 5 * HOUR), utc(booted + 20))
    last_hour = HistoryFilter(utc(booted), utc(NOW), "gate")
    assert history.coverage(last_hour)[0].watched_s == 80 - 15
    assert history.activity(last_hour)[0].checks == 1
    assert not history.activity(HistoryFilter(until=utc(NOW - 9 * HOUR)))


def test_a_picture_of_1970_is_not_deleted_before_older_ones(tmp_path, monkeypatch):
    def save(number, at):
        check = check_of(id=f"{number:08}", time=at)
        # Each as after a restart.
        return Evidence(tmp_path, "site", 7000, ignore).save_frame(check, Frame(GREY, at, 0))

    paths = [save(number, ago()) for number in range(3)]
    monkeypatch.setattr(time, "time_ns", lambda: 10**10)
    paths += [save(number, utc(number)) for number in (3, 4)]
    assert [path.exists() for path in paths] == [False, False, True, True, True]


def test_an_outage_that_a_power_cut_interrupts_gets_its_end(history, hook):
    run = Run(NOW - 2 * HOUR)
    run.post(lost := Outage("gate", "lost", "No route.", utc(run.now + 5)))
    run.until(NOW - HOUR)
    with staged(webhook={"url": hook.url, "outages": True}):
        (told,) = wait_until(lambda: hook.received)
    assert (told["event"], told["outage_id"]) == ("recovered", lost.id)
    assert [(each.began, each.ended) for each in history.outages()] == [
        (lost.began, utc(NOW - HOUR))
    ]


def test_the_sentence_and_the_true_times_are_added_afterwards(history):
    with staged() as stage:
        raised = stage.raise_alert(reason="Score 0.9 reaches the threshold 0.6.")
        stage.post(AlertExplained(raised, None))
        assert history.alert(raised.id).reason.startswith("Score")
        stage.post(AlertExplained(raised, "It is ajar."))
        stage.post(AlertRetimed(raised.id, began := ago(seconds=9), ended := ago(seconds=4)))
    alert = history.alert(raised.id)
    assert (alert.reason, alert.time, alert.cleared, alert.open) == (
        "It is ajar.",
        began,
        ended,
        False,
    )


def test_an_alert_that_is_repeated_after_a_kill_is_one_row_with_its_label(history):
    raised = Run(NOW - HOUR).arrive()
    history.set_label(raised.id, "right")
    Run(NOW).arrive(id=raised.id, time=raised.time)
    assert [(each.id, each.label) for each in history.alerts()] == [(raised.id, "right")]


def test_a_second_watch_leaves_the_alerts_of_a_running_one_alone(history):
    reworded = DOOR.model_copy(update={"alert": "Is there a cat?"})
    with staged() as service:
        raised = service.raise_alert()
        with staged(pairs=[("gate", reworded)]) as second:
            assert second.outputs.open_alerts() == []
        assert history.alert(raised.id).open
    cat = reworded.model_copy(update={"name": "alert"})
    with staged(pairs=[("gate", cat)], options={"unattended": False}):
        assert history.alert(raised.id).open


@pytest.mark.parametrize("unattended", [True, False])
def test_the_alert_of_a_camera_removed_during_a_stop_does_not_stay_open(history, unattended):
    before = Run(NOW - HOUR, ["gate", "shed"])
    kept, removed = before.arrive(), before.arrive(source="shed")
    before.stop()
    after = Run(NOW, ["gate"], unattended=unattended).until(NOW + 60)
    assert history.alert(removed.id).open
    after.until(NOW + HOUR)
    assert history.alert(kept.id).open
    # A trial does not speak for the cameras that it leaves out.
    assert (history.alert(removed.id).open, history.alert(removed.id).cleared) == (
        not unattended,
        None,
    )


def test_one_name_runs_a_rule_on_a_camera_once_and_a_trial_gets_its_own(home):
    def claim(camera, *, trial=False):
        rule = {"name": "door", "alert": "Is it open?"}
        settings = WatchSettings.model_validate({"camera": [camera], "rule": [rule]})
        return claim_name(settings, "site", Path(), ignore, may_be_trial=trial)

    gate = {"source": "rtsp://admin:s3cret@127.0.0.1:1/gate"}
    with claim(gate, trial=True) as first, claim({"source": "csi://0"}) as other:
        with pytest.raises(BusyError, match=rf"pid {os.getpid()}.*rule door on camera 1"):
            claim(gate).__enter__()
        with claim(gate, trial=True) as trial, claim(gate, trial=True) as another:
            assert [first, other, trial, another] == ["site", "site", "site-trial", "site-trial-2"]
    with claim(gate) as again:
        assert again == "site"


def test_a_stalled_reader_or_disk_holds_up_nobody_else(home, hook, history, monkeypatch):
    monkeypatch.setattr(outputs, "MOST_UNSHOWN", 10)
    reading, shown = threading.Event(), []
    settings = WatchSettings.model_validate({"webhook": {"url": hook.url}})
    raised = check_of(id="a1", event="raised", answer="yes")

    def show(event):
        reading.wait()
        shown.append(event)

    with outputs.open_outputs(settings, "site", Path(), ignore, [show]) as out:
        out.post(outputs.RulesApplied(settings, (("gate", DOOR),)))
        for _ in range(100):
            out.post(check_of())
        out.post(AlertRaised(raised, Frame(GREY, raised.time, 0), WHOLE))
        wait_until(lambda: hook.received and history.alert("a1"))
        reading.set()
    assert len(shown) < 20 and shown[-1].id == "a1" and shown[-1].evidence.exists()


def test_editing_a_webhook_that_hangs_holds_up_no_event(home, model, hook):
    hanging, released = threading.Event(), threading.Event()
    model.reply = lambda request, body: (hanging.set(), released.wait(), {})[-1]
    with staged(webhook={"url": model.url}) as stage:
        stage.raise_alert()
        assert hanging.wait(60)
        stage.settings = WatchSettings.model_validate({"webhook": {"url": hook.url}})
        stage.apply(*stage.pairs)
        raised = stage.raise_alert(source="yard")
        wait_until(lambda: raised.id in [each["id"] for each in hook.received])
        released.set()


def test_a_listener_that_fails_ends_the_watch_with_its_error(home, monkeypatch):
    monkeypatch.setattr(threading, "excepthook", lambda failure: None)

    def show(event):
        raise BrokenPipeError

    with (
        pytest.raises(BrokenPipeError),
        outputs.open_outputs(WatchSettings(), "site", Path(), ignore, [show]) as out,
    ):
        out.post(check_of())
        out.wait()
