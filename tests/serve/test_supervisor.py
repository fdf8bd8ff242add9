"""Hangs, restarts and backoff, on a simulated clock."""

from itertools import pairwise

import pytest

from jetson_kit.errors import EngineError
from jetson_kit.planning.plan import Choices
from tests.serve.circles import AT_START
from tests.serve.simulation import GARBAGE, Crash, Simulation

pytestmark = pytest.mark.usefixtures("board")

KILL = Crash(code=137)
KERNEL_KILL = Crash(code=137, oom_killed=True)
LESS_IS_FREE = Crash(
    "ValueError: Free memory on device cuda:0 (4.2/7.44 GiB) on startup is less than desired GPU "
    "memory utilization (0.57, 4.24 GiB)."
)
BROKEN = Crash("RuntimeError: the GPU is busy")


def sizes_of(run):
    return [engine.plan.sizes for engine in run.engines]


@pytest.mark.parametrize(
    ("fault", "kind", "noticed_after_s"),
    [
        (KILL, "killed", 0),
        ("garbage", "wrong_answer", 50),
        ("hang", "hang", 170),
        ("frozen", "hang", 30),
    ],
)
def test_each_fault_ends_in_one_restart_of_the_same_plan(fault, kind, noticed_after_s):
    run = Simulation()
    run.turn(10, fault)
    run.run(200)
    assert (run.record.state, run.record.last_failure["kind"]) == ("ready", kind)
    assert run.gateway.closed_at == [pytest.approx(10 + noticed_after_s, abs=5.5)]
    assert (run.record.restarts, run.gateway.restarts) == (1, 1)
    first, second = run.engines
    assert first.plan.settings == second.plan.settings


def test_a_request_that_waits_shows_a_hang_without_a_self_test():
    run = Simulation(verify=False, hang_after_s=20)
    run.turn(10, "hang")
    run.at(30, lambda: setattr(run.gateway, "in_flight", 1))
    run.run(60)
    assert run.gateway.closed_at == [pytest.approx(50, abs=3)]
    assert run.engines[0].self_tests == []


def test_a_busy_engine_is_not_taken_for_a_hung_one():
    run = Simulation(hang_after_s=4, check_every_s=0.5)
    run.turn(1, "busy")
    run.at(1, lambda: setattr(run.gateway, "in_flight", 3))
    run.run(100)
    assert (run.record.restarts, run.gateway.closed_at) == (0, [])


def test_the_pause_between_failed_restarts_doubles_up_to_five_minutes_and_is_reset():
    run = Simulation()
    run.launcher.script = ["normal", *[BROKEN] * 10, "normal", BROKEN]
    run.turn(1, KILL)
    run.turn(1130, KILL)
    run.run(1140)
    pauses = [round(b.started - a.started) for a, b in pairwise(run.engines)]
    assert pauses[1:11] == [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert pauses[-1] == 2
    assert (run.record.state, run.record.restarts, run.gateway.restarts) == ("ready", 2, 2)


def test_a_start_that_never_ends_is_given_up_after_half_an_hour():
    run = Simulation(Choices(image="mine:1"))
    run.launcher.script = ["never_ready"]
    with pytest.raises(EngineError, match="not ready after 30 minutes"):
        run.run(2000)
    assert "29:" in run.said and run.engines[0].removed


def test_one_kill_of_a_restart_changes_nothing():
    run = Simulation()
    run.launcher.script = ["normal", KILL]
    run.turn(1, KILL)
    run.run(20)
    assert run.record.state == "ready"
    assert len(run.engines) == 3 and len(set(sizes_of(run))) == 1
    assert sizes_of(Simulation().run()) == sizes_of(run)[:1]


@pytest.mark.parametrize("script", [[KERNEL_KILL], [KILL, KILL]])
def test_evidence_at_a_restart_costs_one_step_and_only_until_the_next_serve(script):
    run = Simulation()
    run.launcher.script = ["normal", *script]
    run.turn(1, KILL)
    full, *_, smaller = sizes_of(run.run(20))
    assert (full.max_model_len, smaller.max_model_len) == (2048, 1024)
    assert (smaller.max_image_pixels, smaller.max_video_pixels) == (307_200, 614_400)
    assert sizes_of(Simulation().run()) == [full]


def test_a_restart_that_finds_less_free_memory_does_not_shrink_the_next_serve():
    run = Simulation()
    run.launcher.script = ["normal", LESS_IS_FREE]
    run.turn(1, KILL)
    full, _, smaller = sizes_of(run.run(20))
    assert smaller.max_model_len < full.max_model_len
    assert sizes_of(Simulation().run()) == [full]


def test_the_smallest_plan_after_a_passing_failure_to_load_is_not_remembered():
    run = Simulation()
    run.launcher.script = [KERNEL_KILL]
    full, smallest = sizes_of(run.run(20))
    assert smallest.max_image_pixels == 65_536
    assert sizes_of(Simulation().run()) == [full]


def test_the_better_plan_comes_back_when_the_server_is_idle():
    run = Simulation(verify=False)
    run.turn(1, KERNEL_KILL)
    run.at(800, lambda: run.gateway.reply("No."))
    full, smaller, again = sizes_of(run.run(1200))
    assert smaller != full == again
    assert run.engines[2].started == pytest.approx(1100, abs=2)
    assert (run.record.state, run.record.restarts, run.gateway.restarts) == ("ready", 1, 1)


def test_the_better_plan_also_comes_back_beside_a_watch_that_never_rests():
    run, due_s = Simulation(verify=False), 900 + 6 * 3600
    run.turn(1, KERNEL_KILL)
    for second in range(60, due_s + 120, 60):
        run.at(second, lambda: run.gateway.reply("No."))
    full, smaller, again = sizes_of(run.run(due_s + 120))
    assert smaller != full == again and run.engines[2].started > due_s


def test_the_better_plan_waits_for_the_memory_and_backs_off_when_it_fails(board):
    run = Simulation(verify=False)
    run.launcher.script = ["normal", "normal", KERNEL_KILL]
    run.at(1, lambda: board(available_kib=6_500_000))
    run.turn(2, KERNEL_KILL)
    run.at(1000, board)
    full, smaller, *later = sizes_of(run.run(2100))
    assert later == [full, smaller]
    assert run.engines[2].started == pytest.approx(1000, abs=2)


def test_a_degenerate_reply_brings_the_self_test_forward():
    run = Simulation()
    run.turn(10, "garbage")
    run.at(10, lambda: run.gateway.reply(GARBAGE))
    run.run(12)
    assert run.gateway.closed_at == [pytest.approx(10, abs=0.3)]


def test_garbage_of_one_token_a_reply_brings_the_self_test_forward():
    run = Simulation()
    run.turn(10, "garbage")
    for second in (10, 11, 12):
        run.at(second, lambda: run.gateway.reply("!"))
    run.run(14)
    assert run.gateway.closed_at == [pytest.approx(12, abs=0.3)]


def test_a_client_that_asks_for_nonsense_causes_few_self_tests_and_no_restart():
    run = Simulation()
    for second in range(1, 300):
        run.at(second, lambda: run.gateway.reply("a" * 50))
    (engine,) = run.run(300).engines
    assert [round(at) for at in engine.self_tests[AT_START:]] == [1, 11, 31, 71, 131, 191, 251]


@pytest.mark.parametrize(
    ("name", "reply", "self_tests"),
    [
        ("super-nano-r36", "No.", 2),
        ("super-nano-r36", "ispers Vulkan swing azgrid", 10),
        ("agx-orin-64-r36", "No.", 10),
    ],
)
def test_sound_replies_spare_a_one_sequence_board_most_self_tests(board, name, reply, self_tests):
    board(name)
    run = Simulation()
    for second in range(1, 610, 5):
        run.at(second, lambda: run.gateway.reply(reply))
    assert len(run.run(610).engines[0].self_tests) - AT_START == self_tests


def test_a_new_model_takes_over_and_is_no_restart(board):
    board("agx-orin-64-r36")
    run, accepted = Simulation(), []
    for _ in range(2):
        run.at(1, lambda: accepted.append(run.switch(model="cosmos-reason2-8b")))
    run.run(10)
    assert accepted == [True, False]
    assert (run.record.model, run.record.last_switch["outcome"]) == ("cosmos-reason2-8b", "done")
    assert "cosmos-reason2-8b" in run.gateway.upstream.names
    assert [choices.model for choices in run.switched] == ["cosmos-reason2-8b"]
    assert (run.record.restarts, run.gateway.restarts) == (0, 0)


@pytest.mark.parametrize("fault", ["garbage", BROKEN, KERNEL_KILL])
def test_the_old_model_comes_back_when_the_new_one_fails(board, fault):
    board("agx-orin-64-r36")
    run = Simulation()
    run.launcher.behaviour_of = lambda plan, _: (
        fault if "8b" in plan.job.checkpoint.name else "normal"
    )
    run.at(1, lambda: run.switch(model="cosmos-reason2-8b"))
    run.run(60)
    assert (run.record.state, run.record.model) == ("ready", "cosmos-reason2-2b")
    assert run.record.last_switch["outcome"] == "failed"
    assert run.engines[-1].plan.settings == run.engines[0].plan.settings
    assert (run.switched, run.record.choices["model"]) == ([], None)
