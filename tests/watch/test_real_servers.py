"""Real RTSP, a real broker and a real model."""

import json
import signal

import numpy as np
import pytest
import trustme

from jetson_kit.errors import InputError
from jetson_kit.media.cameras import find_camera
from tests.testbed import free_port, wait_until
from tests.watch.helpers import BLUE, RED, RULE, Watching, lines_of, scene, visits, write_clip
from tests.watch.servers import PASSWORD, PASSWORD_PARTS

pytestmark = pytest.mark.stack


def assert_no_password(kit, watching, *more):
    files = [path for path in kit.home.rglob("*") if path.is_file()]
    everything = str([watching.lines, watching.said, files, more])
    everything += str([path.read_bytes() for path in files if path.suffix != ".jpg"])
    assert not any(part in everything for part in PASSWORD_PARTS)


def test_one_frame_is_grabbed_and_a_wrong_password_is_named(camera):
    camera.picture = scene(RED)
    wait_until(lambda: find_camera(camera.url).grab().getpixel((9, 9))[0] > 200)
    with pytest.raises(InputError, match=r"(?s)401.*user name and password") as refusal:
        find_camera(camera.url.replace("Zq9", "Zq9x")).grab()
    assert "Zq9" not in str(refusal.value)
    assert refusal.value.__context__ is None


def test_a_camera_and_a_server_are_cut_and_restored(kit, camera, model):
    watching = Watching(kit, f"{camera.url}?password={PASSWORD[:8]}", *RULE, "--url", model.url)
    assert watching.expect("answer", "no")["source"] == f"rtsp://{camera.address}"

    camera.stop()
    assert watching.expect("error")["alert"] == "unknown"
    camera.picture = scene(RED)
    camera.start()
    watching.expect("event", "raised")

    model.stop()
    camera.picture = scene()
    wait_until(lambda: "Cannot reach the server" in watching.lines[-1].get("error", ""))
    assert watching.lines[-1]["alert"] == "unknown"
    model.start()
    watching.expect("event", "cleared")
    assert watching.end() == 130
    assert_no_password(kit, watching)


def test_a_visit_is_seen_while_the_model_is_busy_and_silence_is_unknown(kit, camera, model):
    model.free.clear()
    watching = Watching(kit, camera.url, *RULE, "--url", model.url)
    wait_until(lambda: model.pictures)
    camera.play([scene()] * 5 + [scene(RED)] * 10 + [scene()] * 20)
    camera.picture = None
    assert watching.expect("error")["alert"] == "unknown"
    model.free.set()
    watching.expect("event", "raised")
    watching.expect("event", "cleared")
    wait_until(lambda: watching.lines[-1]["alert"] == "unknown")
    assert len({line["offset_s"] for line in watching.lines if "answer" in line}) == 3
    # The clients for fresh and for late checks each learn once that there are no scores.
    assert len(model.pictures) <= 5
    assert "is back" not in "".join(watching.said)


def test_no_alert_is_lost_while_the_broker_restarts(kit, camera, model, broker):
    broker.start().listen()
    kit.env["BROKER_PASSWORD"] = PASSWORD
    url = broker.url.replace(PASSWORD, "${BROKER_PASSWORD}")
    flags = ("--url", model.url, "--mqtt", url, "--name", "site", "--cooldown", "0")
    watching = Watching(kit, camera.url, *RULE, *flags)
    announced = wait_until(lambda: broker.on("/config"))[0]
    first_topic = next(topic for topic, _ in broker.messages if topic.endswith("/config"))
    assert first_topic.startswith("homeassistant/binary_sensor/")
    assert announced["availability_topic"] == "jetson-cosmos/site/status"
    wait_until(lambda: len(broker.on(announced["state_topic"])) == 2)
    assert [state["alert"] for state in broker.on(announced["state_topic"])] == ["unknown", "no"]

    broker.stop()
    for count, picture in enumerate([scene(RED), scene(), scene(RED)], 1):
        camera.picture = picture
        watching.expect("event", count=count)
    broker.start()
    raised = [line for line in watching.lines if "event" in line]
    wait_until(lambda: list({each["id"]: each for each in broker.on("/alerts")}.values()) == raised)
    wait_until(lambda: broker.on(announced["state_topic"])[-1]["alert"] == "yes")
    assert broker.on("/status")[-1] == "online"

    watching.end(signal.SIGKILL)
    wait_until(lambda: broker.on("/status")[-1] == "offline", what="the last will")
    assert_no_password(kit, watching, broker.messages)


def test_a_broker_with_tls_is_checked_and_gets_what_an_earlier_run_kept(kit, model, broker):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(kit.folder / "ca.pem")
    pem = broker.folder / "broker.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    broker.start(f"listener {port} 127.0.0.1", f"certfile {pem}", f"keyfile {pem}").listen()
    clip = write_clip(kit.folder / "a.mp4", visits(0, length=1))
    settings = f"""
        camera = [{{source = "a.mp4"}}]
        rule = [{{name = "red", alert = "Red?"}}]
        [mqtt]
        url = {json.dumps(f"mqtts://kit:{PASSWORD}@127.0.0.1:{port}")}
    """
    (kit.folder / "w.toml").write_text(settings)
    distrusting = kit.run("watch", "--config", "w.toml", "--url", model.url, "--json")
    assert "certificate verify failed" in distrusting.stderr
    assert "until the next start: 1" in distrusting.stderr

    write_clip(clip, visits(length=1))
    (kit.folder / "w.toml").write_text(settings + 'ca_file = "ca.pem"')
    assert kit.run("watch", "--config", "w.toml", "--url", model.url).returncode == 0
    wait_until(lambda: broker.on("/status") == ["online", "offline"])
    assert broker.on("/alerts") == lines_of(distrusting)


def test_captions_follow_the_scene(kit, standin_engine):
    seconds = [np.full((144, 256, 3), colour, np.uint8) for colour in (RED, RED, BLUE, BLUE)]
    clip = write_clip(kit.folder / "a.mp4", seconds)
    done = kit.run("watch", clip, "--prompt", "Which colour?", "--url", standin_engine.url)
    first, second = done.stdout.lower().splitlines()
    assert "red" in first.partition("caption")[2]
    assert "blue" in second.partition("caption")[2]
