"""Units and manifests that the release wrote run today's kit, with only ports and paths moved."""

import json
import socket
import subprocess
import sys

import httpx
import pytest

from tests.released import observe
from tests.released.exports import compose_calls, kubernetes_calls, unit_command
from tests.released.snapshot import restore
from tests.testbed import fake_checkpoint, free_port, wait_until
from tests.testbed.support import locked

KEY = "open-sesame"


def moved(words, places):
    for old, new in places.items():
        words = [word.replace(old, str(new)) for word in words]
    return words


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("compose.yaml", compose_calls),
        ("compose-before-download.yaml", compose_calls),
        ("jetson-cosmos.yaml", kubernetes_calls),
    ],
)
def test_the_first_step_prepares_the_model(kit, release, name, read):
    changes, (program, *arguments), _, _ = read(release, name)
    (kit.folder / "changes.json").write_text(changes)
    fake_checkpoint(kit.folder / "weights", weight_bytes=1000)
    places = {"/etc/jetson-cosmos/": "", "/weights": "weights", "/models/": "models/"}
    done = kit.on_board(None).run(*moved(arguments, places))
    assert (program, done.returncode) == ("jetson-cosmos", 0), done.stderr
    (processor,) = kit.folder.glob("models/*/preprocessor_config.json")
    assert json.loads(processor.read_text())["size"]["longest_edge"] == 200704
    assert processor.with_name("model.safetensors").stat().st_size == 1000
    assert (kit.folder / "models/.engine-key").exists() == ("--key-file" in arguments)


@pytest.mark.parametrize(
    ("name", "read"), [("compose.yaml", compose_calls), ("jetson-cosmos.yaml", kubernetes_calls)]
)
def test_the_gateway_passes_its_probe(kit, standin, release, name, read):
    _, _, (_, *arguments), (_, *probe) = read(release, name)
    (kit.folder / "key").write_text(KEY)
    kit.env["JETSON_COSMOS_API_KEY"] = KEY
    port, old_port = free_port(), arguments[arguments.index("--port") + 1]
    with observe.standin_upstream(kit, standin) as upstream:
        arguments[arguments.index("--upstream") + 1] = upstream.url
        arguments[arguments.index("--upstream-model") + 1] = upstream.model
        arguments[arguments.index("--port") + 1] = port
        arguments[arguments.index("--host") + 1] = "127.0.0.1"
        gateway = kit.popen(*arguments)
        probe = moved(probe, {old_port: port, "/run/secrets/api_key": kit.folder / "key"})

        def is_ready():
            assert gateway.poll() is None, gateway.stderr.read()
            done = subprocess.run([sys.executable, *probe], env=kit.env, capture_output=True)
            return done.returncode == 0

        wait_until(is_ready, 120, "the readiness probe")
        headers = {"Authorization": f"Bearer {KEY}"}
        url = f"http://127.0.0.1:{port}/v1/models/cosmos-reason2-2b"
        limits = httpx.get(url, headers=headers, trust_env=False).json()["limits"]
    assert (limits["max_model_len"], limits["max_image_pixels"]) == (1536, 200704)


def test_the_webui_unit_is_understood(kit, release):
    restore(kit, release, "exports")
    with locked("port-8090"):
        done = kit.run(*unit_command(kit, "jetson-cosmos-webui.service"))
    # It finds no server. A wrong flag would exit with 2.
    assert done.returncode == 9, done.stderr


@pytest.mark.stack
def test_the_server_unit_starts_the_learned_plan_and_tells_systemd(
    kit, docker_host, released_image, release
):
    restore(kit, release, "exports", "home")
    kit.use_docker(docker_host).on_board("super-nano-r36")
    arguments = moved(unit_command(kit, "jetson-cosmos.service"), {"8010": free_port()})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        kit.env["NOTIFY_SOCKET"] = f"@testbed-{free_port()}"
        notices.bind(kit.env["NOTIFY_SOCKET"].replace("@", "\0"))
        notices.settimeout(180)
        server = kit.popen(*arguments)
        while b"READY=1" not in notices.recv(4096):
            assert server.poll() is None
    status = kit.json("status")
    assert (status["state"], status["plan"]["proven"]) == ("ready", True)
    server.terminate()
    server.communicate(timeout=60)
    assert server.returncode == 0
