"""One test for each rule of recovery, then its invariants."""

from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from jetson_kit.diagnose.diagnosis import Diagnosis, Figures
from jetson_kit.errors import NotEnoughMemoryError
from jetson_kit.planning import budget
from jetson_kit.planning.failures import Failure
from jetson_kit.planning.plan import Plan
from jetson_kit.planning.recover import MAX_STARTS, GiveUp, recover
from jetson_kit.units import GIB
from tests.planning.jobs import NANO, SUPPORTED, job_on
from tests.planning.simulated_engine import SimulatedEngine, failed

AGX = "agx-orin-64-r36"
STEPS = ["free_check", "load", "profile", "race", "kv_sizing", "kv_alloc", "runtime", None]


def starts(job, outcome):
    """The plans that are tried while `outcome(plan)` gives a failure, and how it ended."""
    memory, failures = job.target.memory, []
    plans = [budget.first_plan(job, memory)]
    while diagnosis := outcome(plans[-1]):
        failures.append(Failure(plans[-1], diagnosis))
        following = recover(failures, memory)
        if isinstance(following, GiveUp):
            return plans, following
        plans.append(following)
        assert len(plans) <= MAX_STARTS
    return plans, None


def after(board, diagnosis, **choices):
    job = job_on(board, **choices)
    first = budget.first_plan(job, job.target.memory)
    return first, recover([Failure(first, diagnosis)], first.memory)


def test_too_little_free_memory_jumps_below_it_and_shrinks_to_match():
    first, second = after(NANO, failed("free_check", free=4.15, total=7.44))
    assert second.utilization * 7.44 < 4.15
    assert second.sizes.max_model_len < first.sizes.max_model_len


def test_a_failure_after_the_cache_was_sized_lowers_and_keeps_a_context_that_still_fits():
    first, second = after(NANO, failed("kv_alloc", kv_available=0.7), gpu_memory_utilization=0.57)
    assert second.utilization <= first.utilization - 0.04
    assert second.sizes == first.sizes


def test_a_cache_of_exact_size_that_does_not_fit_shrinks_since_a_lower_share_frees_nothing():
    first, second = after(NANO, failed("kv_alloc", kv_available=0.7))
    assert second.sizes.max_model_len < first.sizes.max_model_len


def test_no_room_for_the_cache_raises_by_the_shortfall():
    first, second = after(NANO, failed("kv_sizing", kv_available=-0.1))
    gained = (second.utilization - first.utilization) * 7.44
    assert 0.1 + 0.22 <= gained <= 0.6
    assert second.sizes == first.sizes


def test_no_room_for_the_cache_shrinks_under_the_users_ceiling():
    first, second = after(NANO, failed("kv_sizing", kv_available=0.2), gpu_memory_utilization=0.57)
    assert second.utilization == 0.57
    assert second.sizes.max_model_len < first.sizes.max_model_len


def test_a_failure_while_profiling_cuts_pixels_and_video_but_not_utilization():
    first, second = after(AGX, failed("profile"))
    assert second.sizes.max_image_pixels <= first.sizes.max_image_pixels / 4
    assert second.sizes.max_video_pixels <= first.sizes.max_video_pixels / 4
    assert second.utilization == first.utilization
    assert second.sizes.max_model_len == first.sizes.max_model_len


def test_a_race_is_retried_unchanged():
    first, second = after(NANO, failed("race"))
    assert second == first


def test_anything_else_is_not_retried():
    assert isinstance(after(NANO, failed(None))[1], GiveUp)


@pytest.mark.parametrize(
    "diagnosis",
    [
        failed("load"),
        failed("profile"),
        failed("free_check", free=2.0, total=7.44),
        failed("kv_sizing", kv_available=-4),
        failed("kv_sizing", kv_available=-4, weights=7),
    ],
)
def test_a_hopeless_case_stops_within_two_starts(diagnosis):
    plans, ending = starts(job_on(NANO), lambda plan: diagnosis)
    assert ending
    assert len(plans) <= 2


@pytest.mark.parametrize(("board", "context"), [(NANO, 512), (AGX, 4096)])
def test_the_last_start_has_the_smallest_useful_plan(board, context):
    plans, _ = starts(job_on(board), lambda plan: failed("kv_alloc"))
    last = plans[-1].sizes
    assert (last.max_model_len, last.max_image_pixels, last.max_video_pixels) == (context, 65536, 0)


sizes_gib = st.none() | st.floats(-8, 130).map(lambda gib: int(gib * GIB))
diagnoses = st.builds(
    Diagnosis,
    st.just("test"),
    st.just(""),
    st.just(""),
    step=st.sampled_from(STEPS),
    figures=st.builds(
        Figures,
        free=sizes_gib,
        total=st.none() | st.integers(4 * GIB, 130 * GIB),
        weights=st.none() | st.integers(0, 8 * GIB),
        kv_available=st.none() | st.integers(-2 * GIB, 8 * GIB),
        kv_needed=st.none() | st.integers(0, 4 * GIB),
    ),
)


@settings(max_examples=600)
@given(
    board=st.sampled_from(SUPPORTED),
    context=st.sampled_from([None, 256, 1024, 3000]),
    ceiling=st.sampled_from([None, 0.2, 0.535, 0.6, 0.9]),
    outcomes=st.lists(st.tuples(diagnoses, st.floats(0.3, 1)), min_size=9, max_size=9),
)
def test_recovery_ends_never_repeats_and_honours_the_user(board, context, ceiling, outcomes):
    job = job_on(board, max_model_len=context, gpu_memory_utilization=ceiling)
    memory, failures = job.target.memory, []
    try:
        plan = budget.first_plan(job, memory)
    except NotEnoughMemoryError:
        assume(False)
    for diagnosis, free in outcomes:
        assert plan.sizes.max_model_len == (context or plan.sizes.max_model_len)
        assert 0 < plan.utilization <= (ceiling or 0.95)
        assert plan.settings not in [
            f.plan.settings for f in failures if f.diagnosis.step != "race"
        ]
        failures.append(Failure(plan, diagnosis))
        plan = recover(failures, replace(memory, available=int(free * memory.total)))
        if not isinstance(plan, Plan):
            break
    assert len(failures) <= MAX_STARTS


@settings(max_examples=400)
@given(
    board=st.sampled_from(SUPPORTED),
    overhead=st.floats(0.5, 1.8),
    vision_kib=st.floats(100, 400),
    free=st.floats(0.55, 0.9),
)
def test_an_engine_with_other_figures_is_served_whenever_a_plan_clearly_fits(
    board, overhead, vision_kib, free
):
    job = job_on(board)
    total = job.target.memory.total / GIB
    free = min(free * total, job.target.memory.available / GIB - 1.2)

    def engine(plan):
        sizes, requested = plan.sizes, plan.utilization * total
        if requested > free:
            return failed("free_check", free=free, total=total)
        tokens = max(sizes.max_image_pixels / 1024, sizes.max_video_pixels / 2048)
        kv = requested - 2.91 - overhead - tokens * vision_kib / 2**20
        needed = sizes.max_model_len * 112 / 2**20
        return failed("kv_sizing", kv_available=round(kv, 2)) if kv < needed else None

    smallest = 2.91 + overhead + job.target.profile.min_model_len * 112 / 2**20
    assume(smallest + 0.2 < free)
    assert starts(job, engine)[1] is None


@pytest.mark.parametrize("prints_figures", [True, False])
def test_an_agx_orin_32_that_fails_past_7_gib_serves_full_pictures_at_the_second_start(
    prints_figures,
):
    job = job_on("agx-orin-32-r36")
    total = job.target.memory.total / GIB
    plans, ending = starts(job, SimulatedEngine(total, 27, 7, prints_figures=prints_figures))
    assert (len(plans), ending) == (2, None)
    assert plans[1].sizes.max_image_pixels == plans[0].sizes.max_image_pixels


@settings(max_examples=400)
@given(
    board=st.sampled_from(SUPPORTED),
    overhead=st.floats(0.5, 1.8),
    compiled=st.floats(0.3, 1.3),
    vision_kib=st.floats(100, 400),
    spare=st.floats(0.5, 0.8) | st.floats(0.5, 8),
    hidden=st.floats(0, 4) | st.just(200),
)
def test_under_a_hidden_limit_it_serves_within_four_starts_if_any_plan_would(
    board, overhead, compiled, vision_kib, spare, hidden
):
    """`spare` is what the limit leaves above the least that any plan needs."""
    job = job_on(board)
    total, available = job.target.memory.total / GIB, job.target.memory.available / GIB - 0.3
    engine = SimulatedEngine(total, 0, 0, overhead, compiled, vision_kib)
    engine.limit = engine.least(job) + spare
    engine.free = min(available, engine.limit + hidden)
    assume(engine.limit <= available)
    assert starts(job, engine)[1] is None


def test_weights_heavier_than_their_files_are_taken_from_the_log():
    job = job_on(NANO)
    job = replace(job, checkpoint=replace(job.checkpoint, weights_bytes=20_000_000))
    too_low = failed("kv_sizing", weights=2.91)
    plans, ending = starts(job, lambda plan: too_low if plan.utilization < 0.52 else None)
    assert (len(plans), ending) == (2, None)


def test_every_reserve_yields_before_it_gives_up():
    def engine(plan):
        kv = plan.utilization * 7.44 - 2.91 - 2.5
        needed = plan.sizes.max_model_len * 112 / 2**20
        return failed("kv_sizing", kv_available=kv) if kv < needed else None

    plans, ending = starts(job_on(NANO), engine)
    assert (len(plans), ending) == (2, None)
    assert "over the available memory" in plans[-1].cautions[0]


def test_kills_while_serving_never_lead_to_a_plan_that_cannot_start():
    job = job_on(NANO)
    plan = budget.first_plan(job, job.target.memory)
    for _ in range(20):
        kv = plan.utilization * 7.44 - 3.7
        assert kv >= plan.sizes.max_model_len * 112 / 2**20
        smaller = recover([Failure(plan, failed("runtime", kv_available=kv))], plan.memory)
        plan = smaller if isinstance(smaller, Plan) else plan
    assert plan.sizes.max_model_len == 512
