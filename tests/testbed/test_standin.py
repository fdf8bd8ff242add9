"""Other tests trust the stand-in, so it is held to the published logs and to Docker's state."""

import base64
import io

import httpx
import openai
import pytest
from PIL import Image, ImageDraw

from tests.testbed import fake_checkpoint, free_port, wait_until
from tests.testbed.support import answers

NANO = ["--max-model-len", "768", "--max-num-batched-tokens", "768", "--max-num-seqs", "1"]
NO_MEDIA = ["--limit-mm-per-prompt", '{"image":0,"video":0}']


def question(colour, size=(1280, 720), kind="PNG"):
    picture, file = Image.new("RGB", size, "white"), io.BytesIO()
    ImageDraw.Draw(picture).ellipse((50, 50, size[1] - 50, size[1] - 50), colour)
    picture.save(file, kind)
    url = f"data:image/{kind.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"
    parts = [{"type": "image_url", "image_url": {"url": url}}]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": "What colour is it?"}]}]


def ask(engine, messages, **options):
    with httpx.Client(trust_env=False) as http:
        client = openai.OpenAI(base_url=f"{engine.url}/v1", api_key="none", http_client=http)
        reply = client.chat.completions.create(model=engine.model, messages=messages, **options)
        return list(reply) if options.get("stream") else reply


@pytest.mark.parametrize(
    ("figures", "flags", "outcome", "line"),
    [
        ({"free_gib": 3.5}, [], "free_check", "(3.5/7.44 GiB) on startup is less than desired"),
        ({"weights_gib": 7}, [], "load", "CUDA out of memory"),
        ({"free_gib": 5}, [], "profile", "a budget of 16384 tokens"),
        (
            {"overhead_gib": 0.72},
            ["--limit-mm-per-prompt", '{"image":0}'],
            "kv_cache",
            "Available KV cache memory: -1.4 GiB",
        ),
        ({"overhead_gib": 0.92}, NO_MEDIA, "kv_cache", "(768), (0.08 GiB KV cache is needed"),
        ({"race_starts": 1}, NO_MEDIA, "race", "Error in memory profiling"),
        ({"after_kv_gib": 3}, NO_MEDIA, "allocate", "NVML_SUCCESS"),
        ({}, [*NO_MEDIA, "--kv-cache-memory-bytes", "4G"], "allocate", "reserved 4.0 GiB"),
    ],
)
def test_each_step_fails_in_its_own_words(standin, tmp_path, figures, flags, outcome, line):
    standin.figures.update(figures)
    args = ["serve", fake_checkpoint(tmp_path), "--port", free_port(), *NANO, *flags]
    with standin.popen(*args, "--gpu-memory-utilization", 0.52, stdout=-1, text=True) as process:
        log = process.communicate(timeout=60)[0]
    assert (process.returncode, standin.starts[0].outcome) == (1, outcome)
    assert line in log


def test_it_names_colours_until_told_otherwise(standin, standin_engine):
    assert ask(standin_engine, question("red")).choices[0].message.content == "I see red."
    chunks = ask(standin_engine, question("blue", kind="JPEG"), stream=True)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == "I see blue."
    with pytest.raises(openai.BadRequestError, match="maximum context length is 2048"):
        ask(standin_engine, question("red"), max_tokens=2000)

    standin.behaviour = "garbage"
    assert "red" not in ask(standin_engine, question("red")).choices[0].message.content
    assert answers(f"{standin_engine.url}/health")
    standin.behaviour = "crash"
    wait_until(lambda: not answers(f"{standin_engine.url}/health"), 60, "the crash")


@pytest.mark.stack
@pytest.mark.parametrize("exit_code", [1, 137])
def test_the_kernel_really_kills_it(docker_client, standin_image_with, tmp_path, exit_code):
    container = docker_client.containers.run(
        standin_image_with(killed_at="profile", kill_exit_code=exit_code),
        ["serve", "/model", "--port", str(free_port()), "--gpu-memory-utilization", "0.5"],
        entrypoint="vllm",
        runtime="nvidia",
        network_mode="host",
        volumes=[f"{fake_checkpoint(tmp_path)}:/model:ro"],
        detach=True,
    )
    assert container.wait()["StatusCode"] == exit_code, container.logs()
    container.reload()
    assert container.attrs["State"]["OOMKilled"]


@pytest.mark.stack
def test_it_counts_picture_tokens_as_real_vllm_does(standin_engine, tiny_qwen_engine):
    def costs(engine):
        sizes = [(224, 224), (640, 480), (1280, 720), (1000, 1000), (3000, 120)]
        replies = [ask(engine, question("red", size), max_tokens=1) for size in sizes]
        return [reply.usage.prompt_tokens - replies[0].usage.prompt_tokens for reply in replies]

    assert costs(standin_engine) == costs(tiny_qwen_engine)
