import os
import signal
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_kit.planning import budget, tuning
from tests.planning.jobs import NANO, SUPPORTED, job_on
from tests.testbed import wait_until

BRIEF = ["--requests", "1", "--output-tokens", "4"]


def first_plan(board):
    job = job_on(board)
    return budget.first_plan(job, job.target.memory)


@given(st.sampled_from(SUPPORTED), st.sampled_from(["latency", "throughput"]))
def test_no_candidate_lowers_what_the_model_sees_or_takes_the_reserves(board, goal):
    plan = first_plan(board)
    changes = tuning.candidates(plan.sizes, goal)
    assert len(changes) >= 3
    for candidate in filter(None, (tuning.changed(plan, change) for change in changes)):
        assert replace(candidate.limits, max_num_seqs=1) == replace(plan.limits, max_num_seqs=1)
        assert budget.left_over(candidate) >= 0


def test_cuda_graphs_do_not_fit_a_nano():
    assert tuning.changed(first_plan(NANO), {"eager": False}) is None


@pytest.mark.parametrize(
    ("challenger", "wins"),
    [([8.0, 8.1, 8.2], True), ([9.8, 9.8, 9.8], False), ([6.0, 8.0, 11.0], False)],
)
def test_a_winner_must_beat_the_noise(challenger, wins):
    assert tuning.wins([9.9, 10.0, 10.1], challenger) == wins


@pytest.mark.stack
def test_the_running_server_steps_aside_and_returns_with_the_winner(nano, kit, standin):
    slow = {"behaviour": "slow", "slow_s": 1}
    quick = {"behaviour": "slow", "slow_s": 0.2}
    standin.figures["free_gib"] = 7
    # The server; then the current plan, a larger batch, no prefix cache and a smaller batch.
    standin.per_start = [{}, slow, {"behaviour": "garbage"}, quick, {"log": "RuntimeError: no"}]
    kit.on_board(NANO, available_kib=7_200_000)
    kit.env["JETSON_COSMOS_RESERVE"] = "10M"
    nano.start()
    tuned = kit.json("tune", *BRIEF, timeout=300)
    verdicts = [trial["verdict"].partition(":")[0] for trial in tuned["trials"]]
    assert verdicts == ["measured", "dropped", "dropped", "faster", "dropped"]
    status = nano.wait_for("the server's return", state="ready", restarts=0)
    assert "--no-enable-prefix-caching" in status["plan"]["command"]
    assert nano.names()


@pytest.mark.stack
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_tune_restores_what_ran(nano, kit, standin, docker_client, ending):
    standin.per_start = [{}, {"start_delay_s": 600}]
    nano.start()
    before = kit.json("status")["plan"]["flags"]
    tune = kit.popen("tune", *BRIEF)
    wait_until(lambda: len(standin.starts) == 2, 120, "tune's start")
    assert nano.ask().status_code == 503
    os.killpg(tune.pid, ending)
    assert nano.wait_for("the server's return", state="ready")["plan"]["flags"] == before
    assert len(kit.containers(docker_client)) == 1
