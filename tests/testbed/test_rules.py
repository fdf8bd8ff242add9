"""The promises that the test bed makes to every other test."""

import os
import subprocess
import sys

import pytest

from tests.testbed import REPO, Dockerd, Kit, wait_until
from tests.testbed.standin import build_standin_image

SAMPLE = """
import os, pytest

@pytest.fixture(scope="session")
def server():
    pytest.skip("no server here")

@pytest.mark.stack
def test_needs_a_server(server): ...

def test_sees_no_secret():
    assert "NGC_API_KEY" not in os.environ
"""


@pytest.mark.parametrize(("ci", "summary"), [("", "1 passed, 1 skipped"), ("true", "1 error")])
def test_ci_may_not_skip_the_real_stack(tmp_path, ci, summary):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-W", "ignore", "-rs"],
        env=os.environ | {"CI": ci, "NGC_API_KEY": "secret", "PYTHONPATH": str(REPO)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert summary in done.stdout
    assert "no server here" in done.stdout
    assert done.returncode == bool(ci)


def test_a_kit_ends_even_its_detached_processes(tmp_path):
    with Kit(tmp_path) as kit:
        kit.command = ["sh", "-c"]
        kit.run("setsid sleep 600 >/dev/null 2>&1 &")
        assert wait_until(kit.processes)
    wait_until(lambda: not kit.processes(), 30, "the process to end")


@pytest.mark.stack
def test_an_own_engine_pulls_from_the_registry_and_restarts(docker_client, registry):
    name = f"{registry}/standin:1"
    docker_client.images.get(build_standin_image(docker_client)).tag(name)
    docker_client.images.push(name)
    docker_client.images.remove(name)
    with Dockerd() as engine:
        assert engine.client().images.list() == []
        engine.client().images.pull(name)
        engine.stop()
        client = engine.start().client()
        said = client.containers.run(name, ["vllm", "--version"], runtime="nvidia", remove=True)
        assert b"standin" in said
    assert not engine.folder.exists()
