"""The NIM's port is published, so this test has a Docker engine with a bridge."""

import json

import pytest

from tests.engines import parts
from tests.serve.server import Server
from tests.testbed.bridged import bridged_docker
from tests.testbed.registry import running_registry

pytestmark = pytest.mark.stack

KEY = "nvapi-a-key-for-the-test"


def test_the_nim_gets_the_key_and_stays_on_loopback(kit, docker_client, standin_image, tmp_path):
    image = docker_client.images.get(parts.engines_image(docker_client, standin_image))

    def pull_and_serve(host, client):
        with running_registry(tmp_path) as registry:
            tag = f"{registry}/cosmos3:2.1.0"
            client.images.load(image.save())[0].tag(tag)
            client.images.push(tag)
            client.images.remove(tag)
            parts.list_image(kit, "nim", tag=tag, disk_gb=1, **parts.LOW_LIMITS)
            serve_and_stop(kit.use_docker(host).on_board("thor-r38"), client)

    with bridged_docker() as inside:
        inside(pull_and_serve)


def serve_and_stop(kit, client):
    server = Server(kit, "--engine", "nim", "--model", "cosmos3-edge")
    refused = server.detach()
    assert (refused.returncode, client.images.list()) == (6, []), refused.stderr

    kit.env["NGC_API_KEY"] = KEY
    server.start()
    assert server.ask().json()["choices"][0]["message"]["content"] == "Green."
    (container,) = client.containers.list()
    (binding,) = container.attrs["HostConfig"]["PortBindings"]["8000/tcp"]
    assert binding["HostIp"] == "127.0.0.1"
    assert [mount["Type"] for mount in container.attrs["Mounts"]] == ["volume"]
    assert "with the key ***" in kit.run("logs").stdout
    assert KEY not in json.dumps(kit.json("status"))
    kit.json("stop")
    assert not client.containers.list(all=True)
