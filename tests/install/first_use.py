"""What a new user does first, for whichever installation `kit.command` names."""

import json
from dataclasses import asdict

import httpx
from PIL import Image

from tests.gateway.support import NANO
from tests.media import samples
from tests.testbed import fake_checkpoint, free_port, wait_until
from tests.testbed.browser import caption_from_webcam, install_webui
from tests.testbed.support import answers
from tests.watch.helpers import BLUE, RED

QUESTION = "What colour is it?"


def start_gateway(kit, engine, *flags):
    url = f"http://127.0.0.1:{(port := free_port())}"
    limits = ["--limits", json.dumps(asdict(NANO)), *flags]
    process = kit.popen("gateway", "--upstream", f"{engine.url}/v1", "--port", port, *limits)

    def is_ready():
        assert process.poll() is None, process.stderr.read()
        return answers(f"{url}/ready")

    wait_until(is_ready, 600, "the gateway")
    return url


def colour_of(kit, url, source):
    return kit.json("ask", QUESTION, source, "--url", url, timeout=600)["answer"].lower()


def ask_about_a_picture_and_a_clip(kit, url, standin):
    Image.new("RGB", (1280, 720), RED).save(kit.folder / "red.jpg")
    assert "red" in colour_of(kit, url, "red.jpg")

    blue = samples.clip(20, (1280, 720), draw=lambda _, size: Image.new("RGB", size, BLUE))
    (kit.folder / "blue.mp4").write_bytes(blue)
    colour_of(kit, url, "blue.mp4")
    assert_blue_frames_arrived(standin)

    # `ask` fits a clip itself. Other clients leave that to the gateway's own decoder.
    video = {"url": samples.data_url(blue, "video/mp4")}
    parts = [{"type": "video_url", "video_url": video}, {"type": "text", "text": "And this?"}]
    body = {"messages": [{"role": "user", "content": parts}], "max_tokens": 16}
    reply = httpx.post(f"{url}/v1/chat/completions", json=body, timeout=600, trust_env=False)
    assert reply.status_code == 200, reply.text
    assert_blue_frames_arrived(standin)
    return "blue.mp4"


def assert_blue_frames_arrived(standin):
    media = standin.requests[-1]["messages"][-1]["content"]
    (part,) = (each for each in media if each["type"] != "text")
    data = samples.from_data_url(part[part["type"]]["url"])
    frames, _ = samples.frames_of(data)
    assert frames[0].width < 1280
    assert all(samples.is_near(frame.getpixel((40, 40)), BLUE) for frame in frames)


def run_the_main_job(kit, docker_host, image, ngc):
    """The README's three commands, up to a caption in a browser."""
    model = fake_checkpoint(kit.folder / "published", weight_bytes=1000)
    ngc.publish("nim/nvidia/cosmos-reason2-2b:1208-fp8-static-kv8", model)
    install_webui(kit).use_docker(docker_host).on_board("super-nano-r36")
    kit.env.update(ngc.env, NGC_API_KEY=ngc.key, JETSON_COSMOS_IMAGE=image)
    kit.json("setup", timeout=600)
    kit.json("serve", "--profile", "super-nano", "--detach", "--port", free_port(), timeout=300)
    page = kit.json("webui", "--detach", "--port", free_port(), timeout=300)
    return caption_from_webcam(page["url"], "green").lower()
