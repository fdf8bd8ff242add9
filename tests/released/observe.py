"""Uses the kit from outside, and yields what a script could rely on, one promise a line."""

import json
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import av
import httpx
from PIL import Image

from tests.released.snapshot import promises_of
from tests.testbed import fake_checkpoint, free_port, wait_until
from tests.testbed.support import answers

OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB.\n"
FLAGS = ["--max-model-len", "2048", "--max-num-seqs", "1", "--max-num-batched-tokens", "2048"]
RULES = """
camera = [{name = "gate", source = "gate.mp4"}]
rule = [{name = "visitor", alert = "Is anybody there?"}, {name = "scene", prompt = "Describe it."}]
"""


def interface(kit):
    script = Path(__file__).with_name("interface.py")
    return subprocess.check_output([kit.command[0], script], env=kit.env, text=True).splitlines()


def command(kit, title, *args, **options):
    """The exit code and the JSON of one run."""
    done = kit.run(*args, "--json", **options)
    assert "Traceback" not in done.stderr, done.stderr
    yield f"{title} exits with {done.returncode}"
    if done.stdout:
        yield from promises_of(f"{title} $", json.loads(done.stdout))


def without_a_server(kit):
    kit.on_board("super-nano-r36")
    for name in ("detect", "plan", "models", "doctor", "status", "stop"):
        yield from command(kit, name, name)
    yield from command(kit, "diagnose", "diagnose", "-", input=OUT_OF_MEMORY)
    yield from command(kit, "export", "export", "compose")
    yield from command(kit, "service uninstall", "service", "uninstall")
    yield from command(kit, "an unknown profile", "plan", "--profile", "nonsense")
    yield from command(kit, "a model that is too large", "plan", "--reserve", "6G")
    yield from command(kit, "serve without Docker", "serve", "--port", free_port())
    yield from command(kit, "ask without a server", "ask", "Hello?")
    yield from command(kit, "a missing bundle", "bundle", "install", "missing.tar")
    model = fake_checkpoint(kit.folder / "mine", weight_bytes=1000)
    create = ["create", "b.tar", "--no-packages", "--engine", "transformers", "--model", model]
    create += ["--profile", "super-nano", "--l4t", "39.2"]
    yield from command(kit.on_board(None), "bundle create", "bundle", *create)
    kit.on_board("super-nano-r36", l4t="39.2.0")
    yield from command(kit, "bundle install", "bundle", "install", "b.tar")
    yield from command(kit.on_board("xavier-nx-r35"), "detect on Xavier", "detect")


@contextmanager
def standin_upstream(kit, standin):
    with standin.engine(fake_checkpoint(kit.folder / "weights", weight_bytes=1000), FLAGS) as it:
        yield it


def write_clip(path, colours=("red", "blue")):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("mpeg4", rate=5)
        stream.width, stream.height = 160, 120
        for colour in colours:
            # With some detail, since a flat picture is what a covered camera shows.
            scene = Image.effect_mandelbrot((160, 120), (-2, -1, 1, 1), 30).convert("RGB")
            scene.paste(colour, (90, 40, 150, 110))
            for _ in range(15):
                file.mux(stream.encode(av.VideoFrame.from_image(scene)))
        file.mux(stream.encode())


def clients(kit, standin, upstream):
    """The gateway's routes and metrics, and the commands that talk to it."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    gateway = kit.popen("gateway", "--upstream", upstream.url, "--port", port, "--json")
    wait_until(lambda: answers(f"{url}/ready"), 60, "the gateway")
    yield from _routes(url)
    (kit.folder / "pictures").mkdir()
    Image.new("RGB", (64, 64), "red").save(kit.folder / "pictures/red.png")
    (kit.folder / "broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    ask = ["ask", "--url", url, "What colour?"]
    yield from command(kit, "ask", *ask, "pictures/red.png")
    yield from command(kit, "ask about a folder", *ask, "pictures")
    yield from command(kit, "ask about a broken picture", *ask, "broken.png")
    quick = ["--workload", "text", "--requests", 2, "--output-tokens", 4]
    yield from command(kit, "bench", "bench", "--url", url, *quick)
    yield from command(kit, "bench report", "bench", "report", "--html", "report.html")
    yield from _watch(kit, standin, url)
    gateway.send_signal(signal.SIGINT)
    printed = gateway.communicate(timeout=60)[0]
    yield f"gateway exits with {gateway.returncode} at Ctrl-C"
    yield from promises_of("gateway $", json.loads(printed))


def _routes(url):
    chat = {"model": "standin", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 4}
    requests = {
        "GET /health": None,
        "GET /ready": None,
        "GET /v1/models": None,
        "GET /v1/models/standin": None,
        "GET /v1/models/another": None,
        "GET /v1/chat/completions": None,
        "GET /tokenize": None,
        "POST /v1/chat/completions": chat,
        "POST /v1/completions": [],
    }
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as web:
        for title, body in requests.items():
            reply = web.request(*title.split(), json=body)
            yield f"{title} answers {reply.status_code}"
            yield from promises_of(f"{title} $", reply.json())
        stream = web.post("/v1/chat/completions", json=chat | {"stream": True})
        yield f"a stream ends with {stream.text.split()[-1]}"
        for line in web.get("/metrics").text.splitlines():
            if "_created" in line or 'status="503"' in line:
                continue
            if line.startswith("# TYPE"):
                yield f"GET /metrics has {line.removeprefix('# TYPE ')}"
            elif line.startswith("jetson_cosmos_"):
                sample = re.sub(r'le="[^"]*"', "le", line.rpartition(" ")[0])
                yield f"GET /metrics has {sample}"


def _watch(kit, standin, url):
    write_clip(kit.folder / "gate.mp4")
    standin.answer = "Yes, somebody is there."
    (kit.folder / "rules.toml").write_text(RULES)
    done = kit.run("watch", "--config", "rules.toml", "--url", url, "--json")
    standin.answer = None
    yield f"watch exits with {done.returncode}"
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    # Other kinds of message come only on request.
    assert all({"source", "rule", "answer"} <= line.keys() for line in lines), lines
    yield from (f"watch answers {line['answer']}" for line in lines)
    yield from promises_of("watch $", lines)


def serving(kit):
    """A server's life. The kit has Docker, a board, the model and the site's settings."""
    yield from command(kit, "setup", "setup", "--no-webui")
    missing = "serve", "--offline", "--model", "our-model"
    yield from command(kit, "a missing model", *missing, "--port", free_port())
    yield from command(kit, "NGC without a key", "setup", "--model", "acme/team/small:1")
    serve = ["serve", "--detach", "--offline", "--port", free_port()]
    yield from command(kit, "serve", *serve)
    yield from command(kit, "status", "status")
    yield from command(kit, "a second serve", *serve, "--max-model-len", 1000)
    logs = command(kit, "logs", "logs", "--tail", 2)
    yield from (line for line in logs if "$.plan." not in line)
    yield from command(kit, "stop", "stop")
