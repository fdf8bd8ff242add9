"""What the kit itself costs, each beside its baseline in one run. Run it as root, when idle.

python -m scripts.benchmarks.overhead [commands] [setup] [download] [serve] [gateway]
"""

import compileall
import io
import os
import socket
import statistics
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

import jetson_kit
from jetson_kit.client import self_test
from jetson_kit.planning.limits import Vision
from scripts.benchmarks import download, gateway
from tests.testbed import Dockerd, fake_checkpoint, free_port, images, models
from tests.testbed.cli import Kit
from tests.testbed.ngc import Ngc
from tests.testbed.registry import running_registry
from tests.testbed.support import answers

Row = tuple[str, str, float, float, str]
EMPTY_TYPER = "import typer\n\ndef main(name: str = ''): pass\n\ntyper.run(main)\n"
LINK_BYTES_PER_S = 4_000_000
LINK_SECONDS = 30


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(rounds: int, *runs: Callable[[], float]) -> list[float]:
    """The runs take turns, so that a drift in the machine's speed hits them alike."""
    results = [[run() for run in runs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results, strict=True)]


def commands(kit: Kit) -> list[Row]:
    def timed(*argv: str) -> Callable[[], float]:
        options = {"env": kit.env, "capture_output": True, "check": True}
        return lambda: 1000 * seconds(lambda: subprocess.run(argv, **options))

    # As an install does.
    compileall.compile_dir(Path(jetson_kit.__file__).parent, quiet=1)
    names = ("plan", "status", "--help")
    ours = [timed(*kit.command, name) for name in names]
    empty, *taken = medians(41, timed(sys.executable, "-c", EMPTY_TYPER), *ours)
    pairs = zip(names, taken, strict=True)
    return [(f"`{name}`", "an empty typer command", ms, empty, "ms") for name, ms in pairs]


@contextmanager
def throttled(address: str) -> Iterator[str]:
    """A loopback relay that slows what comes back from `address`."""
    host, port = address.split(":")

    def pump(source: socket.socket, sink: socket.socket, rate: float) -> None:
        with suppress(OSError), sink:
            due = time.monotonic()
            while chunk := source.recv(1 << 16):
                due = max(due, time.monotonic() - 0.05) + len(chunk) / rate
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(chunk)

    def accept(listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection((host, int(port)))
                for ends in ((near, far, 1e12), (far, near, LINK_BYTES_PER_S)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def setup(kit: Kit) -> list[Row]:
    size, client = LINK_BYTES_PER_S * LINK_SECONDS, Dockerd.shared().client()
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        entry = tarfile.TarInfo("noise")
        entry.size = size
        archive.addfile(entry, io.BytesIO(os.urandom(size)))
    with running_registry(kit.folder) as fast, throttled(fast) as slow, Ngc(kit.folder) as ngc:
        client.api.import_image_from_data(layer.getvalue(), f"{fast}/noise", "1")
        client.images.push(f"{fast}/noise", "1")
        client.images.remove(f"{fast}/noise:1")
        ngc.publish(download.REF, fake_checkpoint(kit.folder / "model", weight_bytes=size))
        ngc.bytes_per_s = LINK_BYTES_PER_S
        kit.env.update(ngc.env, NGC_API_KEY=ngc.key)
        image = f"{slow}/noise:1"

        def afresh(work: Callable[[], object]) -> Callable[[], float]:
            def run() -> float:
                taken = seconds(work)
                kit.json("models", "remove", download.REF)
                for found in client.images.list(image):
                    found.remove(force=True)
                return taken

            return run

        fetch = [sys.executable, "-c", download.OURS]
        both, pull, alone = medians(
            1,
            afresh(
                lambda: kit.json("setup", "--no-webui", "--image", image, "--model", download.REF)
            ),
            afresh(lambda: client.images.pull(image)),
            afresh(lambda: subprocess.run(fetch, env=kit.env, check=True)),
        )
    what = f"`setup`, {size // 10**6} MB each at {LINK_BYTES_PER_S // 10**6} MB/s"
    return [(what, "the slower of pull and download alone", both, max(pull, alone), "s")]


def serve(kit: Kit) -> list[Row]:
    client = Dockerd.shared().client()
    choices = ["--image", images.build_vllm_image(client), "--model", models.smolvlm_folder()]
    plan, port = kit.json("plan", *choices), free_port()
    argv = [str(port) if word == "8000" else word for word in plan["docker_run"]]

    def ours() -> float:
        taken = seconds(
            lambda: kit.json("serve", "--detach", "--port", port, *choices, timeout=900)
        )
        kit.json("stop")
        return taken

    def chat(body: dict) -> dict:
        url = f"http://127.0.0.1:{port}/v1/chat/completions"
        return httpx.post(url, json=body, trust_env=False, timeout=600).json()["choices"][0]

    def bare() -> float:
        began = time.perf_counter()
        run = [*argv[:2], "--detach", *argv[2:]]
        name = subprocess.check_output(run, env=kit.env, text=True).strip()
        try:
            while not answers(f"http://127.0.0.1:{port}/health"):
                client.containers.get(name)
                time.sleep(0.25)
            assert self_test.at_start(chat, Vision()).outcome != "wrong"
            return time.perf_counter() - began
        finally:
            client.api.remove_container(name, force=True)

    return [("`serve` to ready", "bare `docker run`, same check", *medians(5, ours, bare), "s")]


def main() -> None:
    parts: dict[str, Callable[[Kit], list[Row]]] = {
        "commands": commands,
        "setup": setup,
        "download": lambda kit: download.measure() + download.measure(rounds=1, megabits=1000),
        "serve": serve,
        "gateway": lambda kit: gateway.measure(),
    }
    print("| What | Against | Ours | Theirs | Ratio |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder, Kit(folder) as kit:
            kit.use_docker(Dockerd.shared().start().host).on_board("super-nano-r36")
            for what, against, ours, theirs, unit in parts[name](kit):
                figures = f"{ours:.4g} {unit} | {theirs:.4g} {unit} | {ours / theirs:.2f}"
                print(f"| {what} | {against} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
