"""`status --check`, beside a real watch."""

import json
import signal

import pytest

from jetson_kit.deploy.board_problems import board_problems
from jetson_kit.deploy.systemctl import unit_file
from jetson_kit.deploy.systemd import SERVER, WATCH
from jetson_kit.errors import UsageError
from jetson_kit.host.home import Home
from jetson_kit.host.server_record import KILLED, ServerRecord
from jetson_kit.watch.history import problems
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.state import WatchSnapshot
from tests.export.site import SnapshotCamera
from tests.testbed import wait_until
from tests.watch.conftest import model
from tests.watch.helpers import Watching

__all__ = ["model"]

READY, STOPPED = ServerRecord("ready", pid=1), ServerRecord()
RULES = """
name = "${{SITE}}"
url = "{model}"
camera = [{{name = "${{SITE}} door", source = "http://{camera}/door", detect_blindness = false}}]
rule = [{{name = "red", alert = "Is there anything red?", cameras = "${{SITE}} door"}}]
webhook = {{url = "{receiver}", status_every = "1s"}}
"""


@pytest.fixture(autouse=True)
def _own_root(tmp_path, monkeypatch):
    monkeypatch.setenv("JETSON_COSMOS_SYSROOT", str(tmp_path))


def watch(status="ok", idle=None, **fields):
    camera = {
        "name": "door",
        "status": status,
        "message": None,
        "rules": [{"rule": "red", "idle": idle}],
    }
    figures = WatchSnapshot((), None, 1, 1).document()
    return figures | {"name": "site", "outputs": [], "cameras": [camera]} | fields


def kinds(server, *watches, name=None):
    return [each.kind for each in board_problems(Home.current(), server, watches, name)]


def test_each_fault_is_a_problem_and_a_rule_at_rest_is_none(monkeypatch):
    failing = [{"name": "phone", "error": "HTTP 400", "waiting": 1}]
    assert kinds(READY) == kinds(STOPPED, watch()) == kinds(READY, watch("black", "hours")) == []
    for server in (STOPPED, ServerRecord("recovering", pid=1), ServerRecord("failed")):
        assert kinds(server) == ["server"]
    assert kinds(ServerRecord(detail=KILLED), watch()) == ["server"]
    assert kinds(READY, watch(server_error="It hangs.")) == ["server"]
    assert kinds(READY, watch("black"), watch("lost", "off")) == ["camera", "camera"]
    assert kinds(READY, watch(outputs=failing, overloaded=True)) == ["output", "overload"]
    assert kinds(READY, watch(storage_error="It is full.")) == ["disk"]
    assert kinds(READY, {"name": "site", "responding": False}) == ["watch"]
    assert kinds(READY, name="site") == ["watch"]
    monkeypatch.setattr(problems, "_LEAST_FREE_BYTES", 10**18)
    assert kinds(READY) == ["disk"]


def test_what_has_a_unit_should_run():
    unit_file(SERVER).parent.mkdir(parents=True)
    unit_file(SERVER).touch()
    unit_file(WATCH).touch()
    assert (kinds(READY), kinds(STOPPED, watch())) == (["watch"], ["server"])


def test_a_name_is_filled_in_but_written_back_as_typed(monkeypatch):
    address = "rtmp://nvr/live/${SITE}"
    tables = {"name": "shop ${SITE}", "camera": [{"name": address, "source": address}]}
    with pytest.raises(UsageError, match="export SITE="):
        WatchSettings.model_validate(tables).require_variables()
    monkeypatch.setenv("SITE", "7")
    settings = WatchSettings.model_validate(tables)
    assert (settings.name, settings.model_dump()["name"]) == ("shop 7", "shop ${SITE}")
    assert settings.camera[0].name == address


def test_a_lost_camera_and_a_killed_watch_fail_the_check(kit, model, web):
    def check():
        done = kit.run("status", "--check", "--json")
        found = json.loads(done.stdout)["problems"]
        return done.returncode, [(each["kind"], each["watcher"]) for each in found]

    def reported():
        statuses = [each for each in web.documents if each["event"] == "status"]
        return statuses and [each["kind"] for each in statuses[-1]["problems"]]

    with SnapshotCamera() as camera:
        rules = RULES.format(model=model.url, camera=camera.address, receiver=web.url)
        (kit.folder / "site.toml").write_text(rules)
        assert "export SITE=" in kit.run("watch", "--config", "site.toml").stderr
        kit.env["SITE"] = "depot"
        watching = Watching(kit, "--config", "site.toml")
        raised = watching.expect("event", "raised")
        assert (raised["watcher"], raised["source"]) == ("depot", "depot door")
        wait_until(lambda: check() == (0, []))
        camera.lost.add("/door")
        wait_until(lambda: reported() == ["camera"])
        assert check() == (1, [("camera", "depot")])
        shown = kit.run("status")
        assert shown.returncode == 0 and "Camera depot door is" in shown.stdout
        watching.end(signal.SIGKILL)
    assert check() == (1, [("watch", "depot")])
