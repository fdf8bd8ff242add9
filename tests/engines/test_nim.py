"""The NIM's port is published, so this test has a network namespace with a bridge of its own."""

import ctypes
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.engines import parts
from tests.serve.server import Server
from tests.testbed import Dockerd, require
from tests.testbed.registry import running_registry
from tests.testbed.support import program, run_checked

pytestmark = pytest.mark.stack

CLONE_NEWNET = 0x40000000
KEY = "nvapi-a-key-for-the-test"


class BridgedDockerd(Dockerd):
    def _argv(self):
        return [word for word in super()._argv() if word != "--bridge=none"]


def test_the_nim_gets_the_key_and_stays_on_loopback(kit, docker_client, standin_image, tmp_path):
    image = docker_client.images.get(parts.engines_image(docker_client, standin_image))

    def in_a_namespace():
        # It holds for this thread and the processes that it starts.
        require(ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0, "needs a network namespace")
        run_checked(program("ip"), "link", "set", "lo", "up")
        with (
            BridgedDockerd() as engine,
            closing(engine.client()) as client,
            running_registry(tmp_path) as registry,
        ):
            tag = f"{registry}/cosmos3:2.1.0"
            client.images.load(image.save())[0].tag(tag)
            client.images.push(tag)
            client.images.remove(tag)
            # A test machine may be unable to raise its limits.
            limits = {"ulimits.memlock": 65_536, "ulimits.nofile": 1024}
            parts.list_image(kit, "nim", tag=tag, disk_gb=1, **limits)
            serve_and_stop(kit.use_docker(engine.host).on_board("thor-r38"), client)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(in_a_namespace).result()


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
