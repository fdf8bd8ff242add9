"""The part of vLLM's command line that a kit or its user is likely to pass."""

import argparse
import json
import re
import sys

SWITCHES = """
    async-scheduling disable-chunked-mm-input disable-fastapi-docs disable-log-stats
    disable-uvicorn-access-log enable-auto-tool-choice enable-chunked-prefill
    enable-force-include-usage enable-log-requests enable-prefix-caching
    enable-prompt-tokens-details enforce-eager language-model-only skip-mm-profiling
    trust-remote-code
"""
TEXTS = """
    allowed-local-media-path attention-backend block-size chat-template
    chat-template-content-format compilation-config config-format cpu-offload-gb
    default-chat-template-kwargs download-dir dtype generation-config hf-overrides kv-cache-dtype
    load-format max-cudagraph-capture-size max-logprobs mm-encoder-attn-backend mm-encoder-tp-mode
    override-generation-config quantization reasoning-parser revision seed
    structured-outputs-config tensor-parallel-size tokenizer tokenizer-mode tool-call-parser
    ssl-password uvicorn-log-level video-pruning-rate
"""
LISTS = "allowed-media-domains api-key cudagraph-capture-sizes served-model-name"
OBJECTS = "limit-mm-per-prompt media-io-kwargs mm-processor-kwargs"


def count(text):
    number, suffix = re.fullmatch(r"(.*?)([kKmMgG]?)", text).groups()
    if not suffix:
        return -1 if text == "auto" else int(text)
    base = 1024 if suffix.isupper() else 1000
    return int(float(number) * base ** ("kmg".index(suffix.lower()) + 1))


def parse(argv):
    parser = argparse.ArgumentParser(prog="vllm")
    parser.add_argument("--version", "-v", action="version", version="0.19.1+standin")
    serve = parser.add_subparsers(required=True).add_parser("serve")
    serve.add_argument("model")
    serve.add_argument("--host", default="127.0.0.1")
    serve.add_argument("--port", type=int, default=8000)
    serve.add_argument("--gpu-memory-utilization", type=float, default=0.9)
    serve.add_argument("--mm-processor-cache-gb", type=float, default=4)
    serve.add_argument("--max-num-seqs", type=int, default=256)
    serve.add_argument("--max-num-batched-tokens", type=count, default=2048)
    serve.add_argument("--max-model-len", type=count)
    serve.add_argument("--kv-cache-memory-bytes", type=count)
    serve.add_argument("--num-gpu-blocks-override", type=int)
    for names, options in (
        (SWITCHES, {"action": argparse.BooleanOptionalAction}),
        (TEXTS, {}),
        (LISTS, {"nargs": "+"}),
        (OBJECTS, {"type": json.loads, "default": {}}),
    ):
        for name in names.split():
            serve.add_argument(f"--{name}", **options)
    flags = parser.parse_args(
        [re.sub(r"^--[\w-]+", lambda flag: flag[0].replace("_", "-"), word) for word in argv]
    )
    if not 0 < flags.gpu_memory_utilization <= 1:
        sys.exit(
            "pydantic_core._pydantic_core.ValidationError: 1 validation error for CacheConfig\n"
            "gpu_memory_utilization\n  Input should be greater than 0 and at most 1"
        )
    return flags
