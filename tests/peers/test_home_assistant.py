"""A real Home Assistant, Mosquitto and RTSP server, with `watch` between them."""

import io
import signal
from contextlib import ExitStack

import pytest
from PIL import Image

from tests.peers.home_assistant import HomeAssistant, only_loopback
from tests.testbed import conda_program, wait_until
from tests.watch.helpers import RED, Model, Watching, scene
from tests.watch.servers import MEDIAMTX, PASSWORD, Broker, RtspCamera

pytestmark = pytest.mark.peers

SETTINGS = """
name = "site"
url = "{model}"
camera = [{{name = "gate", source = "${{CAMERA}}"}}]
rule = [{{name = "{rule}", alert = "Is there anything red?", region = [0, 0, 0.5, 0.5]}}]
mqtt = {{url = "${{BROKER}}"}}
"""


def test_an_alert_arrives_with_its_picture(kit, tmp_path_factory):
    # What must be downloaded comes first, since the namespace has no network.
    home = HomeAssistant(tmp_path_factory.mktemp("home-assistant"))
    conda_program(*MEDIAMTX)

    def work():
        with ExitStack() as stack:
            broker = Broker(tmp_path_factory.mktemp("broker")).start()
            stack.callback(broker.close)
            stack.callback(home.stop)
            home.start().sign_up()
            home.add_broker(broker="127.0.0.1", port=broker.port, username="kit", password=PASSWORD)
            camera = RtspCamera(tmp_path_factory.mktemp("rtsp")).start()
            stack.callback(camera.stop)
            model = Model().start()
            stack.callback(model.stop)
            model.scores = True
            kit.env.update(CAMERA=camera.url, BROKER=broker.url)
            a_day(kit, home, broker, camera, model)

    only_loopback(work)
    log = (home.folder / "log").read_text()
    about_us = [line for line in log.splitlines() if "site" in line.replace("site-packages", "")]
    assert not about_us


def a_day(kit, home, broker, camera, model):
    def watch(rule):
        (kit.folder / "w.toml").write_text(SETTINGS.format(model=model.url, rule=rule))
        return Watching(kit, "--config", "w.toml")

    def expect_event(check):
        found = home.expect("event.site_gate_red_event", lambda e: check["id"] in str(e))
        assert found["attributes"]["event_type"] == check["event"]
        return found["attributes"]

    watching = watch("red")
    home.expect("binary_sensor.site_gate_red", "off")
    home.expect("binary_sensor.site_gate_camera", "off")
    home.expect("binary_sensor.site_model_server", "off")

    camera.picture = scene(RED)
    raised = watching.expect("event", "raised")
    assert expect_event(raised)["question"] == "Is there anything red?"
    home.expect("binary_sensor.site_gate_red", "on")
    assert float(home.states()["sensor.site_gate_red_score"]["state"]) == raised["score"]
    shown = home.states()["image.site_gate_red_picture"]["attributes"]["entity_picture"]
    jpeg = home.http.get(shown).raise_for_status().content
    with open(kit.json("alerts")["alerts"][0]["picture"], "rb") as saved:
        assert jpeg == saved.read()
    assert Image.open(io.BytesIO(jpeg)).size == (256, 144)

    # The watch is back on the broker before Home Assistant is.
    broker.stop()
    camera.picture = scene()
    cleared = watching.expect("event", "cleared")
    broker.start()
    expect_event(cleared)

    home.expect("switch.site_red", "on")
    home.post("/api/services/switch/turn_off", {"entity_id": "switch.site_red"})
    home.expect("switch.site_red", "off")
    assert watching.end() in (0, 130)
    home.expect("switch.site_red", "unavailable")
    watching = watch("red")
    home.expect("switch.site_red", "off")
    assert home.expect("binary_sensor.site_gate_red", "unknown")["attributes"]["alert"] == "off"
    wait_until(lambda: "switched off" in kit.run("status").stdout)
    home.post("/api/services/switch/turn_on", {"entity_id": "switch.site_red"})
    home.expect("binary_sensor.site_gate_red", "off")

    camera.stop()
    home.expect("binary_sensor.site_gate_camera", "on")
    home.expect("binary_sensor.site_gate_red", "unknown")
    home.expect("sensor.site_gate_red_score", "unknown")
    watching.end(signal.SIGKILL)
    home.expect("binary_sensor.site_gate_red", "unavailable")

    renamed = watch("crimson")
    home.expect("binary_sensor.site_gate_crimson", "unknown")
    wait_until(lambda: not any("gate_red" in entity for entity in home.states()))
    renamed.end()
