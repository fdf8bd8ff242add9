"""Real vLLM fails in real Docker, and the command line explains its log."""

import json

import pytest

from tests.testbed import free_port
from tests.testbed.engines import BARE_ENV, SMOLVLM_FLAGS

pytestmark = pytest.mark.stack


@pytest.fixture
def failed_run(docker_client, vllm_image, smolvlm_dir):
    def run(*flags, **options):
        address = ["--host", "127.0.0.1", "--port", str(free_port())]
        container = docker_client.containers.create(
            vllm_image,
            ["serve", "/model", *address, *SMOLVLM_FLAGS, *flags],
            entrypoint="vllm",
            network_mode="host",
            shm_size="1g",
            volumes=[f"{smolvlm_dir}:/model:ro"],
            environment={**BARE_ENV, **options.pop("environment", {})},
            **options,
        )
        try:
            container.start()
            container.wait(timeout=600)
            container.reload()
            return container.logs(timestamps=True), container.attrs["State"]
        finally:
            container.remove(force=True)

    return run


def diagnosed(kit, log, state):
    ending = ["--exit-code", state["ExitCode"], *["--oom-killed"] * state["OOMKilled"]]
    return json.loads(kit.run("diagnose", "-", *ending, "--json", input=log).stdout)


@pytest.mark.peers
def test_a_kernel_kill(kit, failed_run):
    log, state = failed_run(mem_limit="2g", memswap_limit="2g")
    assert state["OOMKilled"], log.decode()
    found = diagnosed(kit, log, state)
    assert (found["kind"], found["memory"]) == ("oom_killed", True)
    assert found["utilization"] == ("lower" if b"KV cache size" in log else "keep")
    # vLLM names the signal only if it has reaped its engine by then, which is a race.
    names_the_kill = b": -9}" in log
    alone = diagnosed(kit, log, {"ExitCode": 1, "OOMKilled": False})
    expected = ("oom_killed", True) if names_the_kill else ("engine_died", False)
    assert (alone["kind"], alone["memory"]) == expected, log.decode()


@pytest.mark.peers
def test_an_empty_kv_cache(kit, failed_run):
    log, state = failed_run(environment={"VLLM_CPU_KVCACHE_SPACE": "0"})
    found = diagnosed(kit, log, state)
    assert (found["kind"], found["utilization"]) == ("kv_cache_empty", "raise"), log.decode()
    assert found["evidence"][0].startswith("ValueError: No available memory for the cache blocks")
