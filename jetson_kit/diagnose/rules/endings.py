"""Diagnoses that come from how the engine ended or answered, not from a phrase."""

from dataclasses import replace

from jetson_kit.diagnose.rule import FailureRule
from jetson_kit.diagnose.rules.gpu import BROKEN_IMAGE, WRONG_IMAGE
from jetson_kit.diagnose.rules.setup import CRASHED, SHARED_MEMORY

_NO_FP8_KV = (
    "Remove quantization_config.kv_cache_scheme from a copy of config.json and leave out"
    " --kv-cache-dtype fp8, or use an image with vLLM 0.14."
)

KILLED = FailureRule(
    "killed",
    "The server was killed after it was ready. Nothing shows that memory was the cause.",
    "docker kill, or a docker stop that timed out, does this. To rule out memory, run sudo dmesg"
    " and look for Killed process.",
)
ENGINE_DIED = FailureRule(
    "engine_died",
    "The engine's process ended and logged no reason.",
    "The kernel may have killed it for lack of memory. If docker inspect shows State.OOMKilled, or"
    " sudo dmesg shows Killed process, diagnose again with --oom-killed.",
    switches=("eager", "other_image"),
)
STOPPED = FailureRule(
    "stopped", "The engine was asked to stop.", "Start it again: jetson-cosmos serve."
)
FP8_KV_GARBAGE = FailureRule(
    "fp8_kv_garbage",
    "The server failed the self-test. It uses an FP8 KV cache, which gives garbage on a Jetson.",
    _NO_FP8_KV,
    switches=("no_fp8_kv", "other_image"),
)
WRONG_ANSWER = FailureRule(
    "wrong_answer",
    "The server runs, but it failed the self-test: its answer about a test picture is wrong.",
    "Try another image for this board (--image), or fetch the model again. For a model that"
    " cannot name colours, use --no-verify.",
    switches=("no_fp8_kv", "other_kernel", "eager", "other_image"),
)
UNKNOWN = FailureRule(
    "unknown",
    "This failure is not a known one.",
    "Read the log above its last error, and include the log if you report it.",
    switches=("eager", "other_image"),
)
NO_ERROR = replace(
    UNKNOWN,
    summary="The log names no known failure, and shows no server that became ready.",
    remedy="A start can be silent for 2 minutes. If the engine has ended, diagnose again with its"
    " --exit-code, and with --oom-killed if docker inspect shows OOMKilled.",
    switches=(),
)
READY = replace(
    UNKNOWN,
    summary="The log is healthy and shows no failure: the server became ready.",
    remedy="If it has ended since, diagnose again with its --exit-code, and with --oom-killed if"
    " docker inspect shows OOMKilled.",
    switches=(),
)
READY_WITH_FP8 = replace(
    READY,
    summary="The log shows no failure: the server became ready, with an FP8 KV cache.",
    remedy=f"That cache gives garbage answers on a Jetson. {_NO_FP8_KV}",
)
READY_WITHOUT_GPU = replace(
    READY,
    summary="The server became ready, but llama.cpp could not use the GPU and runs on the CPU.",
    remedy="Use an image built for this JetPack release, and run it with --runtime nvidia.",
)

BY_EXIT_CODE = {127: BROKEN_IMAGE, 132: WRONG_IMAGE, 134: CRASHED, 135: SHARED_MEMORY, 139: CRASHED}
RULES = (KILLED, ENGINE_DIED, STOPPED, FP8_KV_GARBAGE, WRONG_ANSWER, UNKNOWN)
