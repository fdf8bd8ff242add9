"""Faults under request load, on real Docker."""

import psutil
import pytest

from tests.serve.faults import FAULTS, QUICK_WATCH, Load, inject
from tests.testbed import Dockerd, wait_until

pytestmark = pytest.mark.stack


def test_service_returns_after_every_fault_and_no_request_is_dropped(
    nano, kit, standin, docker_client
):
    nano.start(*QUICK_WATCH)
    with Load(nano) as load:
        for count, (fault, kind) in enumerate(FAULTS.items(), start=1):
            inject(fault, kit, standin, docker_client)
            status = nano.wait_for(f"a restart after {fault}", state="ready", restarts=count)
            assert status["last_failure"]["kind"] == kind
            load.wait_for_a_right_answer()
    assert load.outcomes.keys() <= {"right", "garbage", "503"}
    assert load.outcomes["503"]
    shares = [start.flags["gpu_memory_utilization"] for start in standin.starts]
    # Only the last fault, the kernel's kill, was one of memory.
    assert len(set(shares[:-1])) == 1
    assert shares[-1] < shares[0]


def test_a_busy_engine_is_not_taken_for_a_hung_one(nano, kit, standin):
    nano.start("--hang-timeout", "4", "--check-every", "0.5")
    standin.behaviour = "slow"
    with Load(nano, clients=3) as load:
        wait_until(lambda: load.outcomes["right"] >= 4, 120, "slow answers")
    assert load.outcomes.keys() == {"right"}
    assert kit.json("status")["restarts"] == 0


def test_starts_that_keep_failing_are_tried_again_after_a_pause(nano, kit, standin):
    broken = {"log": "RuntimeError: the GPU is busy"}
    standin.per_start = [{}, broken, broken]
    nano.start()
    standin.behaviour = "crash"
    nano.ask()
    nano.wait_for("the fourth start", state="ready", restarts=1)
    said = kit.run("logs", "--kit").stdout
    assert said.index("next try is in 2 s") < said.index("next try is in 4 s")


def test_it_survives_a_restart_of_docker(nano, kit, standin, docker_client):
    with Dockerd() as own:
        own.client().images.load(docker_client.images.get(standin.image).save(named=True))
        kit.use_docker(own.host)
        nano.start()
        own.stop()
        nano.wait_for("the loss", state="recovering")
        assert nano.ask().status_code == 503
        own.start()
        nano.wait_for("the return", state="ready")
        assert nano.names()
        kit.json("stop")


def test_it_heals_when_nothing_can_be_written(nano, kit, standin, docker_client):
    nano.start()
    psutil.Process(kit.json("status")["pid"]).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
    inject("kill", kit, standin, docker_client)
    wait_until(lambda: len(standin.starts) == 2 and nano.ask().is_success, 120, "the restart")
