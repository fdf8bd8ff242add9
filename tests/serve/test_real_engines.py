"""The main job on real engines and real models."""

import psutil
import pytest
from PIL import Image

from jetson_kit.client.api import Client
from jetson_kit.units import MIB
from scripts.benchmarks.process_memory import peak_mib
from tests.serve.server import Server
from tests.testbed import free_port, wait_until
from tests.testbed.browser import caption_from_webcam, install_webui
from tests.testbed.support import CACHE, locked

pytestmark = pytest.mark.stack

REASON2 = "nim/nvidia/cosmos-reason2-2b:1208-fp8-static-kv8"


def test_setup_serve_and_webui_caption_a_webcam(
    kit, docker_host, docker_client, vllm_image, ngc, smolvlm_dir
):
    """SmolVLM is published under Reason2's name, so that the commands are a user's own."""
    files = {path.name: path for path in smolvlm_dir.iterdir() if path.is_file()}
    ngc.publish(REASON2, files)
    install_webui(kit).use_docker(docker_host).on_board("super-nano-r36")
    kit.env.update(ngc.env, NGC_API_KEY=ngc.key, JETSON_COSMOS_IMAGE=vllm_image)
    assert kit.json("plan")["webui"]["fits"]
    assert kit.json("setup")["model"] == "cosmos-reason2-2b"
    ngc.close()

    server = Server(kit, "--profile", "super-nano")
    server.start("--offline", timeout=600)
    text_only = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4}
    assert server.ask(**text_only).json()["choices"][0]["message"]["content"]
    page = kit.json("webui", "--detach", "--port", free_port(), timeout=300)
    assert "green" in caption_from_webcam(page["url"], "green").lower()

    status = kit.json("status")
    plan, rows = status["plan"], status["plan"]["memory"]
    assert (plan["fits"], plan["webui"]["fits"], plan["max_model_len"]) == (True, True, 2048)
    assert "KV cache size: 2,064 tokens" in (kit.home / "state/engine.log").read_text()
    command = psutil.Process(page["pid"])
    (container,) = kit.containers(docker_client)
    engine = [psutil.Process(int(row[1])) for row in container.top()["Processes"]]
    used = {
        "webui": sum(peak_mib(each.pid) for each in (command, *command.children())),
        "gateway": psutil.Process(status["pid"]).memory_info().rss / MIB,
        "engine": sum(each.memory_full_info().pss for each in engine) / MIB,
    }
    print(used, rows)
    assert used["webui"] <= rows["webui_mib"] and used["gateway"] <= rows["gateway_mib"]
    # On a CPU, what the GPU would hold is in those processes too.
    assert used["engine"] <= rows["engine_mib"] + rows["processes_mib"]
    kit.json("stop")
    wait_until(lambda: not kit.processes(), 30, "every process to end")


def test_up_on_a_bare_pc_installs_and_serves_the_stand_in(kit):
    install_webui(kit).on_board(None)
    del kit.env["HF_ENDPOINT"]
    # The kit installs the engine itself; keeping it spares later runs the download.
    kept = CACHE / "embedded-home/environments"
    kept.mkdir(parents=True, exist_ok=True)
    (kept / "webui").unlink(missing_ok=True)
    (kept / "webui").symlink_to((kit.home / "environments").rename(kit.home / "made") / "webui")
    (kit.home / "environments").symlink_to(kept)
    server = Server(kit)
    with locked("embedded"):
        ports = ["--port", server.port, "--webui-port", free_port()]
        done = kit.run("up", "--detach", *ports, timeout=850)
    assert done.returncode == 0, done.stderr
    assert "stand-in for Cosmos" in done.stderr
    status = kit.json("status")
    assert (status["state"], status["plan"]["engine"]) == ("ready", "transformers")
    assert status["webui"] in done.stdout
    assert "no scores" not in done.stderr and "left from right" not in done.stderr
    shown = dict(line.split(":", 1) for line in done.stdout.splitlines() if ":  " in line)
    assert "house" in shown["Answer"].lower()
    assert "Is there a house? Yes, with a score of" in done.stdout
    assert "Is there a person? No, with a score of" in done.stdout
    # Another picture, after one whose features the engine has kept.
    Image.new("RGB", (640, 480), "blue").save(kit.folder / "wall.png")
    with Client(status["url"]) as client:
        assert "blue" in client.ask("Which colour is this?", kit.folder / "wall.png").answer.lower()
    workload = ["--workload", "text", "--requests", "2", "--out", kit.folder / "bench"]
    assert kit.run("bench", *workload, timeout=300).returncode == 0
    kit.json("stop")
    wait_until(lambda: not kit.processes(), 30, "every process to end")


@pytest.mark.peers
def test_real_vllm_without_a_compiler_is_mended_before_it_is_ready(
    kit, docker_host, vllm_image, smolvlm_dir
):
    kit.use_docker(docker_host).on_board("agx-orin-64-r36")
    server = Server(kit, "--image", vllm_image, "--model", smolvlm_dir)
    sizes = ["--max-model-len", "2048", "--max-image-pixels", "307200"]
    # The model itself is not compiled, so nothing fails before the first score.
    started = server.start(*sizes, "--", "--compilation-config", '{"mode":0}', timeout=1200)
    assert "Starting again in eager mode" in started.stderr.partition("self-test")[2]
    assert "no scores" not in started.stderr and "left from right" not in started.stderr
    Image.new("RGB", (320, 240), "green").save(kit.folder / "green.png")
    status = kit.json("status")
    with Client(status["url"]) as client:
        assert client.score("Is this green?", kit.folder / "green.png").value > 0.5
    assert (status["last_failure"]["kind"], status["restarts"]) == ("compile_failed", 0)


@pytest.mark.parametrize(
    ("board", "tokens_of_1080p"),
    [
        ("super-nano-r36", 276),
        pytest.param("orin-nx-16-r36", 1008, marks=pytest.mark.peers),
        pytest.param("agx-orin-64-r36", 2040, marks=pytest.mark.peers),
        pytest.param("thor-r38", 2040, marks=pytest.mark.peers),
    ],
)
def test_real_vllm_takes_each_profiles_flags_and_keeps_to_its_caps(
    kit, docker_host, vllm_image_tf4, tiny_qwen_dir, board, tokens_of_1080p
):
    kit.use_docker(docker_host).on_board(board)
    # Under the entry of the board's own image, so that it gets that image's flags.
    (kit.home / "profiles").mkdir(parents=True)
    entry = "thor-r38" if "thor" in board else "orin-r36"
    (kit.home / "profiles/own.toml").write_text(f'[images.{entry}]\ntag = "{vllm_image_tf4}"\n')
    server = Server(kit, "--model", tiny_qwen_dir)
    # Unfitted, so that it is the mounted files that cap the picture.
    # Eager, because the image has no compiler.
    server.start("--no-verify", "--no-fit", "--", "--enforce-eager", timeout=600)
    plan = kit.json("status")["plan"]
    assert "num_frames" in plan["command"][plan["command"].index("--limit-mm-per-prompt") + 1]
    assert server.http.get("/v1/models").json()["data"][0]["max_model_len"] == plan["max_model_len"]
    small, large = (server.ask(size=size, max_tokens=1) for size in [(256, 256), (1920, 1080)])
    tokens = [reply.json()["usage"]["prompt_tokens"] for reply in (small, large)]
    assert tokens[1] - tokens[0] + 64 == tokens_of_1080p
