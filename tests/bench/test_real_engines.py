"""`bench` on real vLLM. scripts/benchmarks/agreement.py checks its timings."""

import json
import re

import httpx
import pytest

from jetson_kit.bench.chat import ChatWorkload
from jetson_kit.bench.options import Options
from jetson_kit.bench.session import connect
from jetson_kit.host.home import Home


def counter(engine, name):
    metrics = httpx.get(f"{engine.url}/metrics", trust_env=False, timeout=60).text
    return float(re.search(rf"^vllm:{name}_total\S* (\S+)$", metrics, re.MULTILINE)[1])


@pytest.mark.peers
@pytest.mark.stack
def test_a_real_model_is_measured_and_its_missing_video_is_skipped(kit, smolvlm_engine):
    small = ["--requests", 1, "--output-tokens", 12, "--prompt-words", 40]
    run = kit.json(
        "bench", "--url", smolvlm_engine.url, *small, "--picture-size", "640x200", timeout=800
    )
    text, image, video = run["cells"]
    assert run["status"] == "succeeded"
    assert run["contract"]["workloads"]["text"]["output_length"] == "exact"
    assert text["output_tokens"] == image["output_tokens"] == 12
    assert image["prompt_tokens"] > 64
    assert 0 < image["first_token_s"]["p50"] < image["latency_s"]["p50"] <= image["window_s"]
    assert video["state"] == "skipped"
    assert "video" in video["reason"]


@pytest.mark.stack
@pytest.mark.parametrize("name", ["text", "image", "video"])
def test_the_defaults_fit_a_nano_and_a_repeat_finds_no_cache(tiny_qwen_engine, name):
    with connect(Home.current(), tiny_qwen_engine.url, None, 600) as server:
        workload = ChatWorkload(name, server, Options())

        def cached_tokens(tag):
            before = counter(tiny_qwen_engine, "prefix_cache_hits")
            outcome = workload.attempt(workload.prepare(17, tag))
            assert outcome.prompt_tokens > 256, outcome
            assert outcome.output_tokens == Options.output_tokens
            return counter(tiny_qwen_engine, "prefix_cache_hits") - before

        cached_tokens("111111111")
        assert cached_tokens("222222222") == 0
        assert cached_tokens("222222222") > 0, "the cache is on, so the check above can fail"


@pytest.mark.stack
def test_random_weights_earn_no_figure(kit, tiny_qwen_engine):
    done = kit.run("bench", "--url", tiny_qwen_engine.url, "--workload", "image", "--out", "run")
    assert done.returncode == 8
    warm_up = json.loads((kit.folder / "run/cells/image-x1/attempts.jsonl").read_text())
    assert warm_up["failure"] in ("garbage", "empty", "token_count")


def test_garbage_behind_a_healthy_server_earns_no_figure(kit, standin, standin_engine):
    standin.behaviour = "garbage"
    done = kit.run("bench", "--url", standin_engine.url)
    assert done.returncode == 8
    assert "(garbage)" in done.stderr
    assert not done.stdout
