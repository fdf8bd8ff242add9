"""Each path plans, starts, reports ready, answers and stops, at the level that the docs state."""

import json
import re
from io import BytesIO

import pytest
from PIL import Image

from tests.engines import parts
from tests.serve.server import Server
from tests.testbed import wait_until

pytestmark = pytest.mark.stack


def colour_told(kit):
    Image.new("RGB", (320, 240), "green").save(kit.folder / "green.png")
    return kit.json("ask", "What color is this? Answer with one word.", "green.png")["answer"]


def stop(kit, docker_client=None):
    assert kit.json("status")["state"] == "ready"
    kit.json("stop")
    wait_until(lambda: not kit.processes(), 30, "every process to end")
    assert not (docker_client and kit.containers(docker_client))


@pytest.mark.peers
def test_real_llama_cpp_answers_and_explains_its_failures(kit, docker_host, docker_client):
    kit.use_docker(docker_host).on_board("super-nano-r36")
    image = parts.llama_image(docker_client)
    server = Server(kit, "--image", image, "--model", parts.smolvlm_gguf())
    # What our own images are told, on a machine that has no CUDA.
    failed = server.detach("--", "--device", "CUDA0")
    assert (failed.returncode, kit.json("diagnose")["kind"]) == (8, "llama_no_gpu")

    # A picture takes long here, so it gets one. Threads that spin crawl on a busy machine.
    server.start("--no-verify", "--", "--threads", "1", timeout=600)
    plan = kit.json("status")["plan"]
    assert (plan["engine"], plan["max_video_pixels"]) == ("llama.cpp", 0)
    assert "green" in colour_told(kit).lower()
    (container,) = docker_client.containers.list(filters={"ancestor": image})
    command = container.attrs["Args"]
    private = f"http://127.0.0.1:{command[command.index('--port') + 1]}/v1/chat/completions"
    assert server.http.post(private, json={}).status_code == 401
    stop(kit)
    assert not docker_client.containers.list(all=True, filters={"ancestor": image})


@pytest.mark.peers
@pytest.mark.parametrize("name", ["edge", "omni"])
def test_real_transformers_serves_a_tiny_cosmos3(kit, name):
    parts.kept_environment(kit.on_board("thor-r38"), "embedded")
    model = parts.tiny_cosmos3() / name
    choices = ["--engine", "transformers", "--model", model, "--max-image-pixels", 65_536]
    server = Server(kit, *choices)
    server.start("--no-verify", "--no-fit", timeout=600)
    reply = server.ask(size=(1024, 1024), max_tokens=4)
    assert reply.status_code == 200, reply.text
    reply = reply.json()
    # The changed processor files hold the picture to 64 tokens.
    assert 64 < reply["usage"]["prompt_tokens"] < 100
    message = reply["choices"][0]["message"]
    assert bool(message["content"]) == (name == "omni"), "only Edge begins by thinking"
    scored = {"max_tokens": 1, "logprobs": True, "top_logprobs": 5}
    green, again, red = (
        server.ask(colour, **scored).json()["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        for colour in ("green", "green", "red")
    )
    assert len(green) == 5 and green == again != red
    assert server.ask(**scored | {"top_logprobs": 21}).status_code == 400
    assert "MISSING" not in kit.run("logs").stdout
    stop(kit)


def test_edge_on_vllm_has_its_reasoning_split_off(kit, docker_host, standin, tmp_path):
    kit.use_docker(docker_host).on_board("thor-r38")
    standin.like("thor-r38")
    model = parts.fake_cosmos3(tmp_path / "edge", "cosmos3_edge")
    server = Server(kit, "--image", standin.image, "--model", model)
    server.start()
    standin.answer = "It is all one colour.</think>Green."
    events = re.findall(r"data: (\{.*)", server.ask(stream=True, max_tokens=64).text)
    deltas = [choice["delta"] for each in events for choice in json.loads(each)["choices"]]
    assert "".join(delta.get("content") or "" for delta in deltas) == "Green."
    stop(kit)


def test_edge_llms_own_server_works_with_ask_watch_and_bench(kit, tmp_path):
    parts.edge_llm_over_a_stand_in(kit.on_board("thor-r38"))
    model = parts.fake_cosmos3(tmp_path / "edge", "cosmos3_edge")
    server = Server(kit, "--engine", "edge-llm", "--model", model)
    server.start()
    assert server.ask(presence_penalty=1.5).status_code == 200
    assert colour_told(kit) == "Green."
    clip = kit.folder / "clip.gif"
    frames = [Image.new("RGB", (64, 64), (0, 0, 200 + n)) for n in range(3)]
    frames[0].save(clip, save_all=True, append_images=frames[1:], duration=300)
    looks = kit.run("watch", clip, "--prompt", "Colour?", "--json").stdout.splitlines()
    assert json.loads(looks[0])["answer"] == "Blue."
    bench = kit.run("bench", "--workload", "text", "--requests", "2", "--out", "bench")
    assert bench.returncode == 0, bench.stderr
    stop(kit)


def test_trtllm_is_split_over_gpus(kit, docker_host, docker_client, standin_image, tmp_path):
    parts.with_gpus(kit, 2, 16_384).use_docker(docker_host)
    model = parts.fake_cosmos3(tmp_path / "nano", "cosmos3_omni", "8b", weight_bytes=33 * 10**9)
    image = parts.engines_image(docker_client, standin_image)
    server = Server(kit, "--engine", "trtllm", "--image", image, "--model", model)
    server.start()
    assert kit.json("status")["plan"]["gpus"] == 2
    assert colour_told(kit) == "Green."
    stop(kit, docker_client)


def test_a_floating_tag_keeps_to_its_first_digest(
    kit, docker_host, docker_client, registry, tiny_qwen_dir
):
    tag = f"{registry}/moving:cosmos3"

    def publish(text):
        recipe = BytesIO(f"FROM scratch\nLABEL which={text}\nCOPY Dockerfile /".encode())
        docker_client.images.build(fileobj=recipe, tag=tag, rm=True)
        return re.search(r"sha256:\w+", docker_client.images.push(tag))[0]

    first = publish("first")
    docker_client.images.remove(tag)
    parts.list_image(kit, "orin-r36-own", tag=tag, floating=True, runs_on=["tegra234"], disk_gb=1)
    kit.use_docker(docker_host).on_board("super-nano-r36")
    assert kit.json("plan")["image_digest"] is None
    setup = ["setup", "--no-webui", "--model", tiny_qwen_dir]
    kit.json(*setup)
    assert kit.json("plan")["image_digest"] == first

    docker_client.images.remove(tag)
    assert publish("second") != first
    kit.json(*setup)
    assert f"{tag}@{first}" in kit.json("plan")["docker_run"]
    assert docker_client.images.get(f"{tag}@{first}").labels == {"which": "first"}
    assert docker_client.images.get(tag).labels == {"which": "second"}
    for name in (tag, f"{tag}@{first}"):
        docker_client.images.remove(name)


def test_an_unlisted_cosmos3_is_refused_from_its_config_alone(kit, ngc, tmp_path):
    ref = "acme/tuned:1"
    ngc.publish(ref, parts.fake_cosmos3(tmp_path / "tuned", "cosmos3_omni", weight_bytes=4096))
    kit.on_board("agx-orin-64-r36").env.update(ngc.env, NGC_API_KEY=ngc.key)
    done = kit.run("setup", "--no-webui", "--model", ref)
    assert done.returncode == 3, done.stderr
    assert "needs CUDA 13" in done.stderr
    assert [path for path, sent in ngc.sent.items() if sent] == ["config.json"]
