"""Each profile's own launch, on the CPU build of the vLLM release that its pinned image holds."""

import base64
import io
import json
import re
import shutil
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from jetson_kit.client.probe import Probe
from jetson_kit.engines.container import Mount
from jetson_kit.gateway.exchange import ADJUSTED_HEADER
from jetson_kit.gateway.server import Gateway, GatewaySettings
from jetson_kit.host.engine_container import EngineContainer
from jetson_kit.host.home import Home
from jetson_kit.host.running import EngineLog
from jetson_kit.media.encoding import encode_video
from jetson_kit.planning.budget import first_plan
from jetson_kit.planning.plan import Choices
from jetson_kit.planning.target import choose_target
from jetson_kit.prepare import jobs
from jetson_kit.prepare.launches import container_here, launch_of, write_files
from jetson_kit.prepare.reservations import reserving
from jetson_kit.serve.task import Task
from tests.engines.test_choosing import MACHINES
from tests.planning.jobs import CATALOG, facts_of
from tests.testbed import free_port, wait_until
from tests.testbed.engines import NEVER_COMPILE
from tests.testbed.images import vllm_release_prefix, vllm_releases_image

pytestmark = [pytest.mark.peers, pytest.mark.timeout(1800)]

KEY = "the-engines-key"
OPTIONS = {"headers": {"Authorization": f"Bearer {KEY}"}, "timeout": 600, "trust_env": False}
CLIP_S, CLIP_FPS = 3, 8
FP8 = {"num_bits": 8, "type": "float", "strategy": "tensor", "dynamic": False, "symmetric": True}


@pytest.fixture(scope="module")
def model(tiny_qwen_dir, tmp_path_factory):
    """With Reason2's FP8 KV scheme and scales, which must still load once the scheme is masked."""
    folder = shutil.copytree(tiny_qwen_dir, tmp_path_factory.mktemp("model") / "tiny-qwen")
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {
        "quant_method": "compressed-tensors",
        "format": "float-quantized",
        "config_groups": {"all": {"targets": ["Linear"], "weights": FP8, "input_activations": FP8}},
        # A processor has no FP8 kernels.
        "ignore": ["re:.*"],
        "kv_cache_scheme": FP8,
    }
    (folder / "config.json").write_text(json.dumps(config))
    scales = {
        f"model.language_model.layers.{layer}.self_attn.{kind}_scale": np.ones(1, np.float32)
        for layer in range(config["text_config"]["num_hidden_layers"])
        for kind in "kv"
    }
    save_file(scales, folder / "scales.safetensors")
    return folder


@contextmanager
def serving(home, plan, image):
    """The kit's container and gateway. Only the image differs: it takes vLLM from a mount."""
    release, launch = f"{plan.job.image.engine_version}.0", launch_of(home, plan, free_port())
    write_files(home, plan, launch)
    planned = container_here(home, plan, launch)
    mounts = (*planned.mounts, Mount(vllm_release_prefix(release), "/opt/vllm"))
    env = {launch.key_variable: KEY, "PYTHONPYCACHEPREFIX": f"/root/.cache/python-{release}"}
    env |= {} if plan.sizes.eager else NEVER_COMPILE
    log, probe = EngineLog(home.state / "engine.log", (), print), Probe(launch, KEY)
    running = EngineContainer(
        home, replace(planned, image=image, digest=None, mounts=mounts), env, log
    )
    try:
        wait_until(lambda: log.ended.is_set() or probe.is_healthy(), 1500, "vLLM to start")
        assert not log.ended.is_set(), "vLLM ended"
        started = SimpleNamespace(home=home, plan=plan, launch=launch, probe=probe, key=KEY)
        with Gateway(GatewaySettings("127.0.0.1", 0)) as gateway:
            gateway.open(Task().upstream(started))
            yield gateway.url, probe, log
    finally:
        running.remove()
        probe.close()


def ask(url, model, kind, data, **more):
    """The reply, and the tokens that the model was given."""
    part = {"type": f"{kind}_url", f"{kind}_url": {"url": data}}
    body = {"model": model, "max_tokens": 2, "return_token_ids": True, **more}
    body["messages"] = [{"role": "user", "content": [part, {"type": "text", "text": "What?"}]}]
    reply = httpx.post(f"{url}/v1/chat/completions", json=body, **OPTIONS)
    assert reply.is_success, reply.text
    return reply, reply.json()["prompt_token_ids"]


def frames_in(tokens, config):
    """The model reads frames in pairs, and each pair is one run of video tokens."""
    return 2 * sum(token == config["video_token_id"] for token, _ in groupby(tokens))


def picture():
    jpeg = io.BytesIO()
    Image.radial_gradient("L").resize((1920, 1080)).convert("RGB").save(jpeg, "JPEG")
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def clip():
    first = np.asarray(Image.radial_gradient("L").resize((160, 128)).convert("RGB"))
    frames = np.stack([np.roll(first, 4 * n, axis=1) for n in range(CLIP_S * CLIP_FPS)])
    return "data:video/mp4;base64," + base64.b64encode(encode_video(frames, CLIP_FPS)).decode()


@pytest.mark.parametrize(
    ("board", "l4t", "release", "tokens_of_1080p"),
    [
        ("super-nano-r36", "36.4.4", "0.14", 276),
        ("super-nano-r36", "39.2.1", "0.26", 276),
        ("thor-r38", "38.4.0", "0.13", 2040),
        ("thor-r38", "39.2.1", "0.26", 2040),
        ("orin-nx-16-r36", "36.4.4", "0.14", 1008),
        ("orin-nx-16-r36", "39.2.1", "0.26", 1008),
        ("agx-orin-64-r36", "36.4.4", "0.14", 2040),
        ("agx-orin-64-r36", "39.2.1", "0.26", 2040),
        ("1x24", None, "0.26", 2040),
    ],
)
def test_a_picture_is_capped_and_every_frame_of_a_clip_arrives(
    board, l4t, release, tokens_of_1080p, model, docker_host, docker_client, tmp_path, monkeypatch
):
    monkeypatch.setenv("DOCKER_HOST", docker_host)
    home = Home.under(tmp_path)
    target = choose_target(facts_of(board, l4t=l4t) if l4t else MACHINES[board], CATALOG, None)
    target = reserving(target, None)
    plan = first_plan(
        jobs.make_job(home, Choices(model=str(model)), catalog=CATALOG, target=target),
        target.memory,
    )
    assert plan.job.image.engine_version == release
    config, name = json.loads((model / "config.json").read_text()), "/models/tiny-qwen"

    with serving(home, plan, vllm_releases_image(docker_client)) as (gateway, probe, log):
        assert probe.max_model_len() == plan.sizes.max_model_len
        # Past the gateway, so that it is the mounted files that cap the picture.
        _, tokens = ask(probe.url, name, "image", picture())
        assert tokens.count(config["image_token_id"]) == tokens_of_1080p

        reply, tokens = ask(gateway, name, "video", clip(), mm_processor_kwargs={"fps": CLIP_FPS})
        sent = int(re.search(r"to (\d+) of", reply.headers[ADJUSTED_HEADER])[1])
        arrived = frames_in(tokens, config)
        print(f"{board}, L4T {l4t}, vLLM {release}: {arrived} of {sent} frames arrived")
        assert arrived == sent > 2 * CLIP_S

        if release == "0.26":
            usual = {"video": {"video_backend": "qwen3_vl"}}
            _, tokens = ask(probe.url, name, "video", clip(), media_io_kwargs=usual)
            assert frames_in(tokens, config) == 2 * CLIP_S
        schema = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"enum": [7]}}}
        reply, _ = ask(gateway, name, "image", picture(), response_format=schema, max_tokens=8)
        assert reply.json()["choices"][0]["message"]["content"].strip() == "7"
        reply, _ = ask(gateway, name, "image", picture(), logprobs=True, top_logprobs=5)
        assert len(reply.json()["choices"][0]["logprobs"]["content"][0]["top_logprobs"]) == 5

        if board == "super-nano-r36":
            # A cache of one context, which a request can fill to its last token.
            assert any("KV cache size: 2,064 tokens" in line for line in log.lines())
            body = {"model": name, "prompt": [11] * 2040, "max_tokens": 8, "ignore_eos": True}
            full = httpx.post(f"{probe.url}/v1/completions", json=body, **OPTIONS)
            assert full.json()["usage"]["total_tokens"] == 2048
        (settings,) = (line for line in log.lines() if "kv_cache_dtype=" in line)
        assert "kv_cache_dtype=auto" in settings and f"v{release}" in settings
