"""vLLM's four start-up steps, with the wording of 0.19."""

import sys
import time

from kernel import get_killed
from log import API, CORE, core_failed, log, say, traceback

GIB = 1 << 30
BLOCK = 16
ADVICE = (
    "when initializing the engine. See https://docs.vllm.ai/en/latest/configuration/"
    "conserving_memory/ for more details."
)
NVMAP = "NvMapMemAllocInternalTagged: 1075072515 error 12\nNvMapMemHandleAlloc: error 0"
NVML = 'RuntimeError: NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp":838'


class Start:
    """Sizes are in GiB. `run` returns only if the engine starts."""

    def __init__(self, flags, model, figures, control):
        self.flags, self.model, self.figures, self.control = flags, model, figures, control
        self.requested = figures.total_gib * flags.gpu_memory_utilization
        self.weights = figures.weights_gib or model.weight_bytes() / GIB * 0.965

    def run(self):
        if self.figures.log is not None:
            self.control.outcome("log")
            time.sleep(self.figures.start_delay_s)
            say(self.figures.log)
            sys.exit(self.figures.exit_code)
        self.read_config()
        self.check_free_memory()
        self.load()
        peak = self.profile()
        self.allocate(self.size_kv_cache(peak))

    def read_config(self):
        flags, config = self.flags, self.model.config
        log(API, "utils.py:299", f"version 0.19.1\nmodel   {flags.model}")
        if flags.ssl_password:
            log(
                API, "utils.py:233", f"non-default args: {{'ssl_password': {flags.ssl_password!r}}}"
            )
        if not config:
            self.control.outcome("config")
            sys.exit(
                f"{API} ValueError: Invalid repository ID or local directory specified: "
                f"'{flags.model}'."
            )
        self.auto_fit = flags.max_model_len == -1
        if self.auto_fit or not flags.max_model_len:
            flags.max_model_len = self.model.text["max_position_embeddings"]
        log(API, "model.py:549", f"Resolved architecture: {config['architectures'][0]}")
        log(API, "model.py:1678", f"Using max model len {flags.max_model_len}")
        log(CORE, "core.py:105", f"Initializing a V1 LLM engine (v0.19.1): model='{flags.model}'")

    def check_free_memory(self):
        self.maybe_killed("free_check")
        free, total = self.figures.free_gib, self.figures.total_gib
        if free < self.requested:
            self.fail(
                "free_check",
                ["init_device", "request_memory"],
                f"ValueError: Free memory on device cuda:0 ({round(free, 2)}/{round(total, 2)} "
                "GiB) on startup is less than desired GPU memory utilization "
                f"({self.flags.gpu_memory_utilization}, {round(self.requested, 2)} GiB). "
                "Decrease GPU memory utilization or reduce GPU memory used by other processes.",
            )

    def load(self):
        log(CORE, "gpu_model_runner.py:4735", f"Starting to load model {self.flags.model}...")
        time.sleep(self.figures.start_delay_s)
        if self.is_short("load", self.weights):
            self.fail(
                "load",
                ["load_model"],
                "Failed to load model - not enough GPU memory. Try lowering "
                "--gpu-memory-utilization to free memory for weights, increasing "
                "--tensor-parallel-size, or using --quantization.\n"
                "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 48.00 MiB.",
            )
        log(
            CORE,
            "marlin_utils_fp8.py:97",
            "Your GPU does not have native support for FP8 computation but FP8 quantization is "
            "being used. Weight-only FP8 compression will be used leveraging the Marlin kernel.",
            "WARNING",
        )
        took = f"Model loading took {round(self.weights, 2)} GiB memory and 6.479678 seconds"
        log(CORE, "gpu_model_runner.py:4820", took)

    def profile(self):
        modality = max(("image", "video"), key=self.model.largest)
        largest = 0 if self.flags.skip_mm_profiling else self.model.largest(modality)
        items = 0
        if largest:
            budget = max(largest, self.flags.max_num_batched_tokens)
            a_prompt = max(1, min(self.model.limit(modality), self.flags.max_model_len // largest))
            items = min(budget // largest, self.flags.max_num_seqs * a_prompt)
            log(
                CORE,
                "gpu_model_runner.py:5753",
                f"Encoder cache will be initialized with a budget of {budget} tokens, and "
                f"profiled with {items} {modality} items of the maximum feature size.",
            )
        vision = items * largest * self.figures.vision_kib_per_token * 1024 / GIB
        peak = self.weights + self.figures.overhead_gib + vision
        if self.is_short("profile", peak):
            say(NVMAP)
            self.fail("profile", ["determine_available_memory", "profile_run"], NVML)
        return peak

    def size_kv_cache(self, peak):
        free = round(self.figures.free_gib, 2)
        if self.flags.kv_cache_memory_bytes:
            kv = self.flags.kv_cache_memory_bytes / GIB
            log(
                CORE,
                "gpu_worker.py:361",
                f"Initial free memory {free} GiB, reserved {round(kv, 2)} GiB memory for KV Cache "
                "as specified by kv_cache_memory_bytes config and skipped memory profiling.",
            )
        else:
            if self.control.start_number < self.figures.race_starts:
                self.fail(
                    "race",
                    ["determine_available_memory"],
                    f"AssertionError: Error in memory profiling. Initial free memory {free} GiB, "
                    f"current free memory {round(free + 0.31, 2)} GiB. This happens when other "
                    "processes sharing the same container release GPU memory while vLLM is "
                    "profiling during initialization.",
                )
            kv = self.requested - peak
            log(CORE, "gpu_worker.py:436", f"Available KV cache memory: {round(kv, 2)} GiB")
        self.check_kv_cache(kv)
        if blocks := self.flags.num_gpu_blocks_override:
            # Up to 0.19 the budget is checked first, and the override changes only the allocation.
            per_block = BLOCK * self.model.kv_bytes_per_token() / GIB
            measured = f"num_gpu_blocks={int(kv / per_block)}"
            log(
                CORE,
                "kv_cache_utils.py:829",
                f"Overriding {measured} with num_gpu_blocks_override={blocks}",
            )
            kv = blocks * per_block
        tokens, context = self.tokens_in(kv), self.flags.max_model_len
        log(
            CORE,
            "kv_cache_utils.py:1319",
            f"GPU KV cache size: {tokens:,} tokens\n"
            f"Maximum concurrency for {context:,} tokens per request: {tokens / context:.2f}x",
        )
        return kv

    def tokens_in(self, kv):
        return int(kv * GIB / self.model.kv_bytes_per_token()) // BLOCK * BLOCK

    def check_kv_cache(self, kv):
        frames = ["get_kv_cache_configs", "_check_enough_kv_cache_memory"]
        raise_it = "Try increasing `gpu_memory_utilization`"
        if kv <= 0:
            error = f"ValueError: No available memory for the cache blocks. {raise_it} {ADVICE}"
            self.fail("kv_cache", frames, error)
        per_token = self.model.kv_bytes_per_token() / GIB
        tokens = self.tokens_in(kv)
        context = self.flags.max_model_len
        if self.auto_fit and 0 < tokens < context:
            reduced = f"Auto-fit max_model_len: reduced from {context} to {tokens}"
            log(CORE, "kv_cache_utils.py:1437", reduced)
            context = self.flags.max_model_len = tokens
        if tokens < context:
            estimate = (
                f"Based on the available memory, the estimated maximum model length is {tokens}. "
            )
            self.fail(
                "kv_cache",
                frames,
                "ValueError: To serve at least one request with the models's max seq len "
                f"({context}), ({round(context * per_token, 2)} GiB KV cache is needed, which is "
                f"larger than the available KV cache memory ({round(kv, 2)} GiB). "
                f"{estimate if tokens else ''}{raise_it} or decreasing `max_model_len` {ADVICE}",
            )

    def allocate(self, kv):
        after = self.figures.after_kv_gib
        if self.is_short("allocate", self.weights + self.figures.overhead_gib + kv + after):
            say(NVMAP)
            self.fail("allocate", ["initialize_from_config", "initialize_kv_cache"], NVML)
        if not self.flags.enforce_eager:
            captured = f"Graph capturing finished in 9 secs, took {after:.2f} GiB"
            log(CORE, "gpu_model_runner.py:6046", captured)
        done = "init engine (profile, create kv cache, warmup model) took 12.31 seconds"
        log(CORE, "core.py:283", done)

    def is_short(self, step, needed):
        short = needed > self.figures.free_gib
        self.maybe_killed(step, short and self.figures.kill_when_short)
        return short

    def maybe_killed(self, step, anyway=False):
        if anyway or self.figures.killed_at == step:
            self.control.outcome(f"killed:{step}")
            get_killed(self.control, self.figures, core_failed)

    def fail(self, outcome, frames, error):
        self.control.outcome(outcome)
        text = f"EngineCore failed to start.\n{traceback('run_engine_core', *frames)}{error}"
        log(CORE, "core.py:1108", text, "ERROR")
        core_failed()
        sys.exit(1)
