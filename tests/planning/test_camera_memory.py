"""The rows of `watch` and the dashboard, and the warning about cameras that do not fit."""

from dataclasses import asdict
from functools import partial
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_kit.host.home import Home
from jetson_kit.host.plan_summary import PlanSummary
from jetson_kit.planning.detect import DECODER_PLUGIN
from jetson_kit.planning.plan import Choices
from jetson_kit.prepare import camera_room, jobs
from jetson_kit.prepare.camera_room import camera_warning
from jetson_kit.prepare.plan_document import plan_document
from jetson_kit.prepare.plans import plan_job
from jetson_kit.prepare.reservations import camera_bytes
from jetson_kit.units import MIB
from tests.planning.jobs import NANO
from tests.testbed import write_board

HD, UHD = (1280, 720), (3840, 2160)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("JETSON_COSMOS_SYSROOT", str(write_board(tmp_path / "board", NANO)))
    return tmp_path / "board"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def install(root, command, cameras):
    write(root / "my rules.toml", '[[camera]]\nsource = "0"\n' * cameras)
    unit = f'[Service]\nExecStart=/bin/jetson-cosmos {command} --config "/my rules.toml"\n'
    write(root / f"etc/systemd/system/jetson-cosmos-{command}.service", unit)


def planned(**choices):
    home = Home.current()
    return asdict(plan_document(home, plan_job(home, jobs.make_job(home, Choices(**choices)))))


def test_with_no_service_the_dashboard_has_a_row_that_is_not_counted(root):
    plan = planned()
    assert (plan["memory"]["dashboard_mib"], plan["memory"]["watch_mib"]) == (155, 0)
    assert (plan["fits"], plan["dashboard"]["fits"]) == (True, True)


@pytest.mark.parametrize("command", ["watch", "dashboard"])
def test_an_installed_service_is_counted_with_its_cameras(root, command):
    alone = planned()
    install(root, command, cameras=5)
    plan = planned()
    row = plan["memory"][f"{command}_mib"]
    assert row == round(camera_bytes(command, [HD] * 5) / MIB)
    assert plan["planned_mib"] == pytest.approx(alone["planned_mib"] + row, abs=1)
    assert (plan["max_model_len"], plan["fits"]) == (2048, False)


@pytest.mark.parametrize(
    ("source", "has_decoder", "helpers"),
    [
        ("CSI://0", False, 1),
        ("gst:videotestsrc", False, 1),
        ("rtsp://gate/1", False, 0),
        ("rtsp+udp://gate/1", True, 0),
        ("rtsp+udp+hardware://gate/1", True, 1),
        ("${GATE}", True, 1),
        ("rtsp+udp+software://gate/1", True, 0),
        ("http://gate/1.jpg", True, 0),
    ],
)
def test_helper_processes_and_notifications_count(root, monkeypatch, source, has_decoder, helpers):
    monkeypatch.setenv("GATE", "rtsps+hardware://gate/1")
    install(root, "watch", cameras=1)
    write(root / "my rules.toml", f'[[camera]]\nsource = "{source}"\n[notify]\nurls = "x"')
    if has_decoder:
        write(root / DECODER_PLUGIN, "")
    assert planned()["memory"]["watch_mib"] == camera_bytes("watch") // MIB + 26 + 21 * helpers


def test_a_running_watch_weighs_its_helpers(root, monkeypatch):
    monkeypatch.setattr(camera_room, "_room", lambda _: camera_bytes("watch"))
    weigh = partial(camera_room.warning_about_cameras, Home.current(), "watch", {"gate": HD})
    assert weigh(["/dev/video0"]) is None
    assert weigh(["csi://0"]) and weigh(["/dev/video0"], notifies=True)


def test_the_ros_node_has_a_row_that_a_reserve_makes_room_for(root):
    plan = planned()
    assert plan["memory"]["ros_mib"] == camera_bytes("ros") // MIB
    assert plan["fits"] and not plan["ros"]["fits"]
    assert planned(reserve=camera_bytes("ros"))["ros"]["fits"]


def test_the_dashboard_replaces_watch(root):
    install(root, "watch", cameras=2)
    predicted = planned()["dashboard"]["over_mib"]
    install(root, "dashboard", cameras=2)
    plan = planned()
    assert (plan["memory"]["watch_mib"], plan["over_mib"]) == (0, predicted)


def test_a_service_that_already_runs_is_not_counted_twice(root):
    install(root, "watch", cameras=1)
    before = planned()
    write_board(root, NANO, available_kib=6_900_000 - 90 * 1024)
    stat = root / "sys/fs/cgroup/system.slice/jetson-cosmos-watch.service/memory.stat"
    write(stat, f"anon {90 * MIB}\nfile 12345678\n")
    assert planned()["over_mib"] == before["over_mib"]


def test_a_service_whose_settings_are_gone_counts_one_camera(root):
    install(root, "watch", cameras=3)
    (root / "my rules.toml").unlink()
    assert planned()["memory"]["watch_mib"] == camera_bytes("watch") // MIB


def test_beside_a_nanos_server_a_4k_camera_is_pointed_to_its_sub_stream(root, monkeypatch):
    server = SimpleNamespace(pid=1, plan=PlanSummary.from_json(planned()))
    home = Home.current()
    assert camera_room.warning_about_cameras(home, "watch", {"yard": UHD}) is None
    monkeypatch.setattr(camera_room, "current_server", lambda _: server)
    assert camera_room.warning_about_cameras(home, "watch", {"gate": HD}) is None
    warning = camera_room.warning_about_cameras(home, "watch", {"gate": HD, "yard": UHD})
    assert "sub-stream" in warning and "yard (3840x2160)" in warning and "gate" not in warning
    many = camera_room.warning_about_cameras(home, "watch", {str(n): HD for n in range(40)})
    assert "fewer cameras" in many


@given(st.lists(st.tuples(st.integers(1, 8000), st.integers(1, 5000)), min_size=1, max_size=6))
def test_a_further_camera_never_costs_less_and_the_warning_starts_at_the_limit(frames):
    needed = camera_bytes("watch", frames)
    assert camera_bytes("watch", frames[1:]) <= needed < camera_bytes("dashboard", frames)
    cameras = {str(number): size for number, size in enumerate(frames)}
    assert camera_warning("watch", cameras, needed) is None
    assert camera_warning("watch", cameras, needed - 1)
