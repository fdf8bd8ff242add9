import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jetson_kit.diagnose.conclusion import diagnose, read_figures, wrong_answer
from jetson_kit.diagnose.diagnosis import Figures
from jetson_kit.diagnose.milestones import phase_of
from jetson_kit.diagnose.rule import FailureRule
from jetson_kit.units import GIB
from tests.diagnose.logs import (
    ANSWERED,
    CLOSING,
    CUDA_OOM,
    HARMLESS,
    LOADING,
    NO_KV,
    OPENING,
    PROFILING,
    READY,
    SIZED,
    core,
    traceback,
)

STEPS = [
    (OPENING, "load", "keep"),
    (LOADING, "load", "keep"),
    (PROFILING, "profile", "keep"),
    ([*PROFILING, "Available KV cache memory: -0.2 GiB"], "kv_sizing", "raise"),
    (SIZED, "kv_alloc", "lower"),
]
NVMAP = "NvMapMemAllocInternalTagged: 1075072515 error 12"
TOO_LONG = "ValueError: Input length (894) exceeds model's maximum context length (256)."
ODD = "TypeError: forward() got an unexpected keyword argument 'grid'"
FAILED_STARTS = [
    [*PROFILING, *traceback(NO_KV), *CLOSING],
    [*SIZED, *traceback(CUDA_OOM), *CLOSING],
    [*LOADING, *traceback(ODD), *CLOSING],
    [*PROFILING, "Killed"],
    ["vllm: error: unrecognized arguments: --swap-space 0"],
    ["docker: Error response from daemon: unknown or invalid runtime name: nvidia"],
]


@pytest.mark.parametrize(("before", "step", "direction"), STEPS)
@pytest.mark.parametrize(
    ("after", "ending"),
    [
        ([*traceback(CUDA_OOM), *CLOSING], {"exit_code": 1}),
        (CLOSING, {"exit_code": 1, "oom_killed": True}),
        ([], {"exit_code": 137}),
        ([], {"exit_code": -9}),
        (["Killed"], {}),
    ],
)
def test_memory_runs_out_at_the_step_that_the_log_reached(before, step, direction, after, ending):
    found = diagnose([*before, *after], **ending)
    assert (found.memory, found.step, found.utilization) == (True, step, direction)
    assert found.evidence


def test_once_ready_only_oom_killed_is_memory():
    assert diagnose(READY, exit_code=137).kind == "killed"
    assert not diagnose(SIZED, exit_code=137, was_ready=True).memory
    found = diagnose(READY, exit_code=137, oom_killed=True)
    assert (found.step, found.utilization) == ("runtime", "keep")


def test_a_kill_during_the_first_question_belongs_to_the_start():
    assert diagnose(READY, exit_code=137, was_ready=False).step == "kv_alloc"


def test_an_allocation_that_fails_while_serving_asks_for_headroom():
    found = diagnose([*READY, ANSWERED, *traceback(CUDA_OOM)])
    assert (found.kind, found.utilization) == ("oom_runtime", "lower")


def test_a_logged_cause_beats_a_bare_kill_but_not_oom_killed():
    log = [*LOADING, *traceback("RuntimeError: CUDA error: no kernel image is available")]
    assert diagnose(log, exit_code=137).kind == "wrong_image"
    assert diagnose(log, exit_code=137, oom_killed=True).memory


@pytest.mark.parametrize(
    ("functions", "step"),
    [
        (["initialize_from_config"], "kv_alloc"),
        (["determine_available_memory", "profile_cudagraph_memory", "capture_model"], "profile"),
        (["load_model"], "load"),
    ],
)
def test_in_an_excerpt_the_outermost_frame_tells_the_step(functions, step):
    assert diagnose(traceback(CUDA_OOM, *functions)).step == step


@pytest.mark.parametrize(
    "line",
    [
        "Capturing CUDA graphs (PIECEWISE):  50%|#####     | 1/2",
        "RuntimeError: CUDA out of memory occurred when warming up sampler with 4 dummy requests.",
    ],
)
def test_what_profiling_rehearses_is_still_profiling(line):
    assert diagnose([*PROFILING, line, CUDA_OOM]).step == "profile"
    assert diagnose([*SIZED, line, CUDA_OOM]).step == "kv_alloc"


@pytest.mark.parametrize(
    "source",
    [
        'raise RuntimeError("CUDA out of memory occurred")',
        'check(ok, "No available memory for the cache blocks")',
        "except torch.cuda.OutOfMemoryError as e:",
    ],
)
def test_quoted_source_is_no_evidence(source):
    found = diagnose([*PROFILING, *traceback(ODD, source=source), *CLOSING], exit_code=1)
    assert (found.kind, found.evidence[0]) == ("unknown", ODD)


def test_the_first_cause_wins_over_what_follows_from_it():
    log = [*LOADING, *traceback(CUDA_OOM), *traceback("CUDA error: an illegal memory access")]
    assert diagnose(log).kind == "oom_load"


def test_a_complaint_that_the_start_outlived_is_forgotten():
    assert diagnose([*LOADING, NVMAP, *PROFILING[-2:], *traceback(ODD)]).kind == "unknown"
    assert diagnose([*PROFILING, NVMAP, *traceback(NO_KV)]).kind == "kv_cache_empty"
    assert diagnose([*LOADING, NVMAP, *READY[len(LOADING) :]]).evidence == ()
    assert diagnose([*READY, CUDA_OOM, ANSWERED], exit_code=0).kind == "unknown"


def test_an_error_saved_before_the_progress_lines_is_still_found():
    assert diagnose([CUDA_OOM, *SIZED[-2:]], exit_code=1).step == "kv_alloc"


def test_a_refused_request_is_reported_unless_the_server_failed():
    served = [*READY, TOO_LONG, ANSWERED.replace("200 OK", "400 Bad Request"), ANSWERED]
    assert diagnose(served).kind == "request_too_long"
    assert diagnose([*served, *traceback(CUDA_OOM)]).kind == "oom_runtime"
    assert diagnose([*served, *traceback(ODD)], exit_code=1).evidence == (ODD,)
    assert diagnose(served, exit_code=137).kind == "killed"


def test_a_bad_request_body_does_not_accuse_the_model():
    error = "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)"
    assert diagnose([*OPENING, error]).kind == "model_damaged"
    assert diagnose([*READY, error]).kind == "unknown"


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (127, "broken_image"),
        (132, "wrong_image"),
        (-11, "crashed"),
        (143, "stopped"),
        (3, "unknown"),
    ],
)
def test_a_silent_end_is_read_from_its_exit_code(code, kind):
    found = diagnose(LOADING, exit_code=code)
    assert (found.kind, found.memory) == (kind, False)


def test_the_closing_line_alone_is_not_memory():
    found = diagnose([*SIZED, *CLOSING], exit_code=1)
    assert (found.kind, found.memory) == ("engine_died", False)


@pytest.mark.parametrize("earlier", [*FAILED_STARTS, [*READY, TOO_LONG]], ids=range(7))
def test_only_the_last_start_counts(earlier):
    for last in [*FAILED_STARTS, READY]:
        assert diagnose([*earlier, *last]) == diagnose(last)


@settings(max_examples=40)
@given(st.sampled_from([*FAILED_STARTS, READY]), st.data())
def test_harmless_lines_change_nothing(log, data):
    noisy = list(log)
    for line in data.draw(st.lists(st.sampled_from(HARMLESS), max_size=8)):
        noisy.insert(data.draw(st.integers(0, len(noisy))), line)
    plain, found = diagnose(log), diagnose(noisy)
    assert (found.kind, found.step, found.evidence) == (plain.kind, plain.step, plain.evidence)


@settings(max_examples=40)
@given(
    st.lists(st.text() | st.sampled_from([*READY, *CLOSING, CUDA_OOM, NO_KV, ODD, "Killed"])),
    st.none() | st.integers(-64, 255),
    st.booleans(),
)
def test_any_log_gets_a_consistent_answer(lines, exit_code, oom_killed):
    found = diagnose(lines, exit_code=exit_code, oom_killed=oom_killed)
    assert found.remedy and len(found.evidence) <= 5
    assert found.memory or (found.utilization == "keep" and not oom_killed)


def test_another_engine_brings_its_own_rules():
    rules = [
        FailureRule(
            "stale_engine", "The engine file is old.", "Build it again.", ("plan * is stale",)
        ),
        FailureRule("oom", "", "", ("arena exhausted",), step="reached"),
    ]
    assert diagnose(["[E] plan a.engine is stale"], extra_rules=rules).kind == "stale_engine"
    assert diagnose([*LOADING, "arena exhausted"], extra_rules=rules).kind == "oom_load"


def test_figures_of_a_start_that_worked():
    assert read_figures([*FAILED_STARTS[0], *READY]) == Figures(
        free=int(6.25 * GIB),
        total=int(7.5 * GIB),
        weights=int(2.75 * GIB),
        kv_available=GIB // 2,
        kv_tokens=4672,
        encoder_tokens=2048,
    )


@pytest.mark.parametrize(
    ("line", "figures"),
    [
        ("Model loading took 2.5000 GiB and 6.1 seconds", {"weights": 2.5 * GIB}),
        ("Available KV cache memory: -1.5 GiB", {"kv_available": -1.5 * GIB}),
        ("GPU KV cache size: 150,745 tokens, Maximum concurrency for 4,096", {"kv_tokens": 150745}),
        (
            "ValueError: Free memory on device cuda:0 (4.5/7.5 GiB) on startup is less than",
            {"free": 4.5 * GIB, "total": 7.5 * GIB},
        ),
        (
            "ValueError: To serve at least one request with the model's max seq len (8192), (0.75"
            " GiB KV cache is needed, which is larger than the available KV cache memory (0.0 GiB)",
            {"kv_needed": 0.75 * GIB, "kv_available": 0},
        ),
    ],
)
def test_figures_in_each_wording(line, figures):
    assert diagnose([line]).figures == Figures(**figures)


def test_garbage_names_the_fp8_kv_cache_only_when_the_last_start_used_it():
    fp8 = [*LOADING, core("INFO", "Using fp8 data type to store kv cache."), *READY[len(LOADING) :]]
    found = wrong_answer("What colour?", "!!!!\x1b[2J" * 999, fp8)
    assert (found.kind, found.memory) == ("fp8_kv_garbage", False)
    assert "fp8" in found.evidence[-1]
    assert max(map(len, found.evidence)) <= 400
    assert wrong_answer("What colour?", "", [*fp8, *READY]).kind == "wrong_answer"


def test_phases():
    lines = [
        *HARMLESS,
        *PROFILING[:-1],
        "Dynamo bytecode transform time: 9.1 s",
        "Available KV cache memory: 0.5 GiB",
        "\x1b[1;36mCapturing CUDA graphs (decode, FULL):   0%|",
        "Warming up FlashInfer attention.",
        "Starting vLLM API server 0 on http://127.0.0.1:8000",
    ]
    assert [phase for line in lines if (phase := phase_of(line))] == [
        "loading weights",
        "profiling",
        "compiling",
        "sizing the KV cache",
        "capturing graphs",
        "warming up, with up to 2 minutes of silence",
        "starting the API",
    ]


def test_a_healthy_log_of_the_cpu_profile_says_so():
    log = [
        "Loading weights:   5%|#   | 23/471",
        "INFO:     Application startup complete.",
        'INFO:     127.0.0.1:4242 - "GET /v1/models HTTP/1.1" 500 Internal Server Error',
        "ERROR:    Exception in ASGI application",
        "Traceback (most recent call last):",
        '  File "/opt/huggingface_hub/utils/_cache_manager.py", line 7, in scan_cache_dir',
        "    raise CacheNotFound(",
        "huggingface_hub.errors.CacheNotFound: Cache directory not found: /home/a/.cache",
    ]
    assert phase_of(log[0]) == "loading weights"
    for healthy in (log[:2], log):
        found = diagnose(healthy)
        assert (found.kind, "healthy" in found.summary) == ("unknown", True)
    assert "healthy" not in diagnose([*log[:-1], ODD]).summary


@pytest.mark.parametrize(
    "lines",
    [
        ["torch._inductor.exc.InductorError: InvalidCxxCompiler: No working C++ compiler found"],
        ["torch._inductor.exc.InductorError: RuntimeError: Failed to find C compiler."],
        [
            "/tmp/main.c:5:10: fatal error: Python.h: No such file or directory",
            "torch._inductor.exc.InductorError: CalledProcessError: Command '['/usr/bin/gcc', "
            "'/tmp/main.c']' returned non-zero exit status 1.",
        ],
    ],
)
def test_a_first_score_that_cannot_compile_is_known_after_the_engine_was_ready(lines):
    found = diagnose([*READY, ANSWERED, *lines[:-1], *traceback(lines[-1])], exit_code=1)
    assert (found.kind, found.switches[0]) == ("compile_failed", "eager")
