"""The compose export on real Docker, with the kit's image built from docker/kit."""

import json
import os
import re
import subprocess

import httpx
import pytest
from PIL import Image

from jetson_kit.deploy.stack import engine_port
from tests.delivery.receivers import WebReceiver
from tests.export.kit_image import built_kit_image
from tests.export.site import RULES, SnapshotCamera
from tests.gateway.support import question
from tests.testbed import conda_program, fake_checkpoint, free_port
from tests.testbed.support import answers, wait_until

pytestmark = pytest.mark.stack

KEY = "open-$esame"
PASSWORD = "hunter2 $x"
NAME = 'my $HOME ${model} "é"'


@pytest.fixture
def kit_image(docker_client):
    with built_kit_image(docker_client) as tag:
        yield tag


def compose_for(kit):
    project = f"testbed-{os.urandom(6).hex()}"

    def compose(*words):
        command = [conda_program("docker-compose", "docker-compose"), "-p", project, *words]
        done = subprocess.run(command, cwd=kit.folder, env=kit.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    return compose


def test_an_export_from_a_pc_serves_on_a_board(kit, docker_host, docker_client, standin, kit_image):
    # The PC has no checkpoint, and the board has it in a folder that only its owner may read.
    weights, port = fake_checkpoint(kit.folder / "the $model"), free_port()
    weights.chmod(0o700)
    flags = ["--profile", "super-nano", "--image", standin.image, "--kit-image", kit_image]
    flags += ["--model-dir", weights, "--port", port, "--offline", "--check-every", 1]
    exported = kit.on_board(None).run(
        "export", "compose", *flags, "--", "--served-model-name", NAME, "--ssl-password", PASSWORD
    )
    (kit.folder / "compose.yaml").write_text(exported.stdout.replace('"10s"', '"2s"', 1))
    kit.use_docker(docker_host).env["JETSON_COSMOS_API_KEY"] = KEY
    kit.env["JETSON_COSMOS_ENGINE_SSL_PASSWORD"] = PASSWORD
    compose = compose_for(kit)
    try:
        compose("up", "--detach", "--wait", "--wait-timeout", "300")
        Image.new("RGB", (1920, 1080), "blue").save(kit.folder / "sky.png")
        url = f"http://127.0.0.1:{port}"
        assert "blue" in kit.json("ask", "What colour?", "sky.png", "--url", url)["answer"].lower()

        with httpx.Client(trust_env=False, timeout=60) as web:
            assert web.get(f"{url}/v1/models").status_code == 401
            web.headers["Authorization"] = f"Bearer {KEY}"
            assert web.get(f"{url}/v1/models").json()["data"][0]["id"] == NAME
            assert web.get(f"http://127.0.0.1:{engine_port(port)}/v1/models").status_code == 401

            standin.behaviour = "garbage"
            wait_until(lambda: web.get(f"{url}/ready").status_code == 503, 120, "a 503")
            assert web.post(f"{url}/v1/chat/completions", json=question()).status_code == 503
            # Only a restart cures the stand-in.
            wait_until(lambda: web.get(f"{url}/ready").is_success, 120, "service to return")

        assert re.search("answers wrongly|self-test", compose("logs", "gateway"))
        start, _ = standin.starts
        assert start.flags["ssl_password"] == PASSWORD
        assert start.image_config["size"]["longest_edge"] == 307200
        assert start.image_config["merge_size"] == 2
        assert "kv_cache_scheme" not in start.config["quantization_config"]
        inspected = [docker_client.api.inspect_container(i) for i in compose("ps", "-aq").split()]
        assert len(inspected) == 3
        assert KEY not in json.dumps(inspected) and "hunter2" not in json.dumps(inspected)
        assert start.env["VLLM_API_KEY"] not in json.dumps(inspected)

        standin.behaviour = "crash"
        engine = f"http://127.0.0.1:{engine_port(port)}/health"
        wait_until(lambda: answers(engine) and len(standin.starts) == 3, 120, "a new engine")
    finally:
        print(compose("logs"))
        compose("down", "--volumes", "--timeout", "1")


@pytest.mark.peers
def test_the_exported_rules_raise_an_alert_and_keep_their_history(
    kit, docker_host, docker_client, standin, kit_image
):
    with WebReceiver() as web, SnapshotCamera() as camera:
        rules = RULES.format(camera=camera.address, receiver=web.address)
        (kit.folder / "site.toml").write_text(rules)
        flags = ["--profile", "super-nano", "--image", standin.image, "--kit-image", kit_image]
        flags += ["--model-dir", fake_checkpoint(kit.folder / "model"), "--port", free_port()]
        exported = kit.on_board(None).run(
            "export", "compose", *flags, "--offline", "--watch", "site.toml"
        )
        (kit.folder / "compose.yaml").write_text(exported.stdout)
        kit.use_docker(docker_host).env.update(
            JETSON_COSMOS_API_KEY=KEY,
            SITE="depot",
            GATE_PASSWORD=PASSWORD,
            WEBHOOK_TOKEN="hunter2",
            NOTIFY_URL_1=f"json://{web.address}/phone",
        )
        compose = compose_for(kit)

        def inside(*words):
            return compose("exec", "-T", "watch", "jetson-cosmos", *words)

        try:
            compose("up", "--detach", "--wait", "--wait-timeout", "300")
            wait_until(lambda: len(web.accepted) == 2, 120, "the alert")
            (alert,) = (each.json for each in web.accepted if each.path == "/alerts")
            assert (alert["watcher"], alert["question"]) == ("depot", "Is the visitor red?")
            assert "All is well." in inside("status", "--check")
            ids = compose("ps", "-aq").split()
            inspected = json.dumps([docker_client.api.inspect_container(i) for i in ids])
            assert "hunter2" not in inspected + exported.stdout + compose("logs")

            compose("up", "--detach", "--force-recreate", "--no-deps", "watch")
            (stored,) = json.loads(inside("alerts", "--json"))["alerts"]
            assert stored["id"] == alert["id"] and stored["picture"]
        finally:
            print(compose("logs"))
            compose("down", "--volumes", "--timeout", "1")
