import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jetson_kit.diagnose.diagnosis import Figures
from jetson_kit.engines.registry import engine_named
from jetson_kit.errors import NotEnoughMemoryError
from jetson_kit.planning import budget
from jetson_kit.planning.detect import Memory
from jetson_kit.planning.plan import Correction
from jetson_kit.planning.remember import learn, starting_plan
from jetson_kit.planning.sizes import TEXT_TOKENS, image_tokens
from jetson_kit.prepare.plan_document import itemised, over_with, webui_fits
from jetson_kit.prepare.reservations import for_cameras, reserving
from jetson_kit.units import GIB, MIB, format_size
from tests.planning.jobs import NANO, SUPPORTED, job_on

# Utilization, context, picture and video pixels, eager; the weights and KV cache that were logged.
NANO_LOGS = {
    "A, attempt 1": (0.52, 768, 50_176, 25_165_824, True, 2.91, -1.40),
    "A, attempt 5": (0.52, 768, 50_176, 0, True, 2.91, 0.23),
    "A, attempt 6": (0.52, 1280, 1_048_576, 0, True, 2.92, -0.01),
    "B": (0.55, 1024, 50_176, 0, True, 2.91, 0.20),
    "C": (0.65, 1024, 150_528, 0, False, 2.28, 0.88),
}


def planned(board, available_gib=None, **choices):
    job = job_on(board, **choices)
    memory = job.target.memory
    if available_gib is not None:
        memory = replace(memory, available=int(available_gib * GIB))
    return budget.first_plan(job, memory)


@pytest.mark.parametrize("run", NANO_LOGS)
def test_the_estimate_fits_the_published_logs_as_the_docs_say(run):
    share, context, pixels, video, eager, weights, logged = NANO_LOGS[run]
    job = job_on(NANO)
    sizes = replace(
        budget.top_sizes(job),
        max_model_len=context,
        max_batch_tokens=context,
        max_image_pixels=pixels,
        max_video_pixels=video,
        eager=eager,
    )
    estimate = replace(job.estimate(sizes), weights=int(weights * GIB))
    fitted = share * 7.44 - estimate.before_kv / GIB
    assert abs(fitted - logged) <= 0.3
    docs = Path(__file__).parents[2] / "docs/memory.md"
    row = next(line for line in docs.read_text().splitlines() if line.startswith(f"| {run} |"))
    assert row.endswith(f"| {logged:.2f} | {fitted:.2f} |")


def test_a_headless_nano_gets_a_useful_plan_with_room_for_a_page():
    plan = planned(NANO)
    assert (plan.sizes.max_model_len, plan.sizes.max_image_pixels) == (2048, 640 * 480)
    assert plan.sizes.max_video_pixels == 614_400
    assert 0.55 <= plan.utilization <= 0.57
    assert (plan.sizes.eager, plan.sizes.max_num_seqs, plan.cautions) == (True, 1, ())
    assert (over_with(plan, "webui"), over_with(plan, "dashboard")) == (0, 0)


@pytest.mark.parametrize("board", ["agx-orin-32-r36", "agx-orin-64-r36", "thor-r38"])
def test_large_boards_leave_the_rest_to_the_robot(board):
    plan = planned(board)
    assert plan.memory.available - budget.left_over(plan) <= 16 * GIB
    assert plan.sizes.max_model_len >= 8192
    assert plan.sizes.max_video_pixels > 0
    assert webui_fits(plan)


def test_a_reserve_is_kept_free():
    plan = planned("orin-nx-16-r36", reserve=4 * GIB)
    assert budget.left_over(plan) >= 0
    assert plan.utilization < planned("orin-nx-16-r36").utilization


def test_more_pixels_cost_more_and_stay():
    plan = planned(NANO, max_image_pixels=1280 * 720)
    assert plan.sizes.max_image_pixels == 1280 * 720
    assert plan.utilization > planned(NANO).utilization
    assert planned(NANO, 5.6, max_image_pixels=1280 * 720).sizes.max_image_pixels == 1280 * 720


def test_a_tight_plan_is_tried_and_says_by_how_much_it_is_over():
    plan = planned(NANO, 5.9)
    assert plan.sizes.max_model_len == 2048
    assert "0.5 GiB over" in plan.cautions[0]


def test_a_utilization_that_worked_in_the_field_is_tried_and_a_hopeless_one_is_not():
    assert planned(NANO, gpu_memory_utilization=0.52).utilization == 0.52
    with pytest.raises(NotEnoughMemoryError, match="too low"):
        planned(NANO, gpu_memory_utilization=0.4)


@given(
    board=st.sampled_from(SUPPORTED),
    free=st.floats(0.05, 1),
    reserve=st.sampled_from([0, GIB // 2, 2 * GIB]),
    context=st.sampled_from([None, 256, 1000, 4096, 32768]),
    model=st.sampled_from(["cosmos-reason2-2b", "cosmos-reason2-8b", "smolvlm-256m"]),
)
def test_a_plan_is_consistent_and_within_the_free_memory(board, free, reserve, context, model):
    if model == "smolvlm-256m":
        context = context and min(max(context, 512), 8192)
    job = job_on(board, model, reserve=reserve, max_model_len=context)
    memory = Memory(job.target.memory.total, int(free * job.target.memory.total))
    try:
        plan = budget.first_plan(job, memory)
    except NotEnoughMemoryError:
        smallest = budget.rungs_below(job, budget.top_sizes(job))[-1]
        estimate = job.estimate(smallest)
        needed = estimate.before_kv + estimate.kv_cache + estimate.least_processes
        if reserve:
            needed += estimate.processes - estimate.least_processes + budget.GATEWAY_BYTES
            needed += job.target.profile.system_reserve_mib * MIB + memory.total // 100
        assert needed + reserve > 0.95 * memory.available
        return
    sizes = plan.sizes
    assert budget.taken(plan) + job.estimate(sizes).least_processes + reserve <= (
        memory.available + 2**20
    )
    assert sizes.max_model_len == (context or sizes.max_model_len)
    picture = image_tokens(job.checkpoint.shape, sizes.max_image_pixels)
    assert picture + TEXT_TOKENS <= sizes.max_model_len
    assert sizes.max_num_seqs <= sizes.max_batch_tokens <= sizes.max_model_len


def test_a_learned_plan_is_used_while_it_fits():
    plan = replace(planned(NANO), utilization=0.62)
    learned = learn(plan, Figures(kv_available=GIB // 4))
    again = starting_plan(plan.job, plan.memory, learned)
    assert (again.utilization, again.proven) == (0.62, True)
    tighter = starting_plan(plan.job, replace(plan.memory, available=int(5.7 * GIB)), learned)
    assert not tighter.proven
    assert tighter.utilization < 0.62
    assert tighter.correction.extra_bytes > GIB // 4


def test_a_cramped_plan_is_left_behind_once_memory_is_freed():
    cramped = planned(NANO, 5.3)
    assert cramped.sizes.max_model_len < 2048
    freed = starting_plan(cramped.job, cramped.job.target.memory, learn(cramped, Figures()))
    assert freed.sizes.max_model_len == 2048


def test_a_users_utilization_does_not_eat_their_reserve():
    plan = planned("agx-orin-32-r36", reserve=10 * GIB, gpu_memory_utilization=0.8)
    assert budget.budget_of(plan) + 10 * GIB < plan.memory.available
    assert "more than is free" in plan.cautions[0]


@given(
    board=st.sampled_from(SUPPORTED),
    free=st.floats(0.3, 1),
    reserve=st.just(0) | st.integers(1, 8 * GIB),
    share=st.none() | st.integers(5, 95).map(lambda percent: percent / 100),
    engine=st.sampled_from(["vllm", "llama.cpp"]),
    reservation=st.sampled_from([None, for_cameras("watch", ["0"] * 4), for_cameras("dashboard")]),
)
def test_a_reserve_is_kept_or_refused_and_a_plan_that_is_over_says_so(
    board, free, reserve, share, engine, reservation
):
    job = job_on(board, reserve=reserve, gpu_memory_utilization=share)
    job = replace(
        job,
        target=reserving(job.target, reservation),
        estimator=engine_named(engine).estimator(job.choices, job.target),
        has_utilization=engine == "vllm",
    )
    memory = Memory(job.target.memory.total, int(free * job.target.memory.total))
    try:
        plan = budget.first_plan(job, memory)
    except NotEnoughMemoryError as error:
        # The reserve that the error offers must be one that works.
        if offer := re.fullmatch(r"pass --reserve (\d+)M or less", error.next_step or ""):
            smaller = replace(job.choices, reserve=int(offer[1]) * MIB)
            budget.first_plan(replace(job, choices=smaller), memory)
        return
    rows = itemised(plan)
    counted = ["engine", "processes", "gateway", "system", "reserve"]
    over = sum(rows[row] for row in counted + ([reservation.name] if reservation else []))
    over -= rows["available"]
    assert budget.over_by(plan) == max(0, over)
    assert any(f"{format_size(over)} over" in each for each in plan.cautions) == (over > 0)
    assert not (reserve and over > 0)


def test_a_reserve_that_a_nano_cannot_keep_is_refused():
    with pytest.raises(NotEnoughMemoryError, match="pass --reserve 350M or less"):
        planned(NANO, reserve=GIB)


@pytest.mark.parametrize("command", ["watch", "dashboard"])
def test_one_camera_costs_a_nano_nothing_that_the_model_sees(command):
    job = job_on(NANO)
    job = replace(job, target=reserving(job.target, for_cameras(command, ["rtsp://gate/1"])))
    plan = budget.first_plan(job, job.target.memory)
    assert (plan.limits, budget.over_by(plan)) == (planned(NANO).limits, 0)


@given(
    board=st.sampled_from(SUPPORTED),
    free=st.floats(0.05, 1),
    share=st.none() | st.integers(5, 95).map(lambda percent: percent / 100),
    extra=st.integers(-4 * GIB, GIB),
)
@example(board=NANO, free=5.2 / 7.44, share=None, extra=0)
@example(board=NANO, free=0.88, share=0.5, extra=0)
def test_no_row_is_negative_and_the_cache_holds_the_context(board, free, share, extra):
    job = job_on(board, gpu_memory_utilization=share)
    memory = Memory(job.target.memory.total, int(free * job.target.memory.total))
    with suppress(NotEnoughMemoryError):
        plan = budget.first_plan(job, memory, Correction(max(extra, -3 * GIB)))
        rows = itemised(plan)
        assert min(rows.values()) >= 0
        assert (
            rows["kv_cache"] >= plan.sizes.max_model_len * job.checkpoint.shape.kv_bytes_per_token
        )
        assert (
            sum(rows[row] for row in ("weights", "runtime", "vision", "kv_cache")) == rows["engine"]
        )
        assert share or budget.budget_of(plan) >= rows["engine"] - 1
