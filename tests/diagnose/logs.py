"""Pieces of logs in vLLM's wording and layout."""


def core(level, text):
    return f"(EngineCore pid=22) {level} 12-25 10:18:19 [core.py:105] {text}"


def traceback(error, *functions, source="return func(*args, **kwargs)"):
    lines = ["EngineCore failed to start.", "Traceback (most recent call last):"]
    for function in functions or ("run",):
        lines += [f'  File "/opt/vllm/worker.py", line 88, in {function}', f"    {source}"]
    return [core("ERROR", line) for line in [*lines, *error.splitlines()]]


OPENING = [
    "(APIServer pid=1) INFO 12-25 10:18:08 [utils.py:299]  ▄▄ ▄█ █     █ ▀▄▀ █  version 0.19.1",
    "(APIServer pid=1) INFO 12-25 10:18:08 [utils.py:233] non-default args: {'model': '/model'}",
    core("INFO", "Initializing a V1 LLM engine (v0.19.1) with config: kv_cache_dtype=auto"),
]
LOADING = [*OPENING, core("INFO", "Starting to load model /model...")]
PROFILING = [
    *LOADING,
    core("INFO", "Model loading took 2.75 GiB memory and 6.100000 seconds"),
    core("INFO", "Encoder cache will be initialized with a budget of 2048 tokens, and profiled"),
]
SIZED = [
    *PROFILING,
    core("INFO", "Available KV cache memory: 0.5 GiB"),
    core("INFO", "GPU KV cache size: 4,672 tokens"),
]
SUCCESS_LINE = (
    "Free memory on device (6.25/7.5 GiB) on startup. Desired GPU memory utilization is (0.55,"
    " 4.09 GiB). Actual usage is 2.75 GiB for weight, 0.3 GiB for peak activation"
)
READY = [
    *SIZED,
    core("INFO", SUCCESS_LINE),
    "(APIServer pid=1) INFO:     Application startup complete.",
]
CLOSING = [
    "(APIServer pid=1) Traceback (most recent call last):",
    '(APIServer pid=1)   File "/opt/vllm/utils.py", line 9, in wait_for_engine_startup',
    "(APIServer pid=1)     raise RuntimeError(",
    "(APIServer pid=1) RuntimeError: Engine core initialization failed. See root cause above."
    " Failed core proc(s): {}",
]
ANSWERED = (
    '(APIServer pid=1) INFO:     127.0.0.1:4242 - "POST /v1/chat/completions HTTP/1.1" 200 OK'
)
CUDA_OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 136.00 MiB."
NO_KV = "ValueError: No available memory for the cache blocks. Try increasing it."

HARMLESS = [
    SUCCESS_LINE,
    core("WARNING", "Your GPU does not have native support for FP8 computation. Marlin kernel"),
    core("WARNING", "Failed to import from vllm._C with ImportError: libcuda.so.1"),
    core("WARNING", "Free memory grew by 0.2 GiB during profiling (initial 6.0 GiB)"),
    core("INFO", "If you hit CUDA out of memory, lower the utilization or it gets Killed."),
    core("INFO", "Overriding num_gpu_blocks=0 with num_gpu_blocks_override=512"),
    core("INFO", "Received request chat-1: prompt: 'ERROR Model loading took CUDA out of memory'"),
    core("ERROR", "Failed to import Triton kernels. Error: No module named 'triton_kernels'"),
    "/opt/torch/cuda.py:174: UserWarning: CUDA initialization: CUDA error: out of memory",
    "[W1225 10:18:19.1 socket.cpp:7] [c10d] failed to connect (Cannot assign requested address)",
    "If you are running out of memory, consider decreasing `gpu_memory_utilization`.",
    core("INFO", "Killed actor rank=1"),
    "The tokenizer you are loading has an incorrect regex pattern.",
    "kernel: Out of memory: Killed process 4242 (firefox) total-vm:2097152kB",
]
