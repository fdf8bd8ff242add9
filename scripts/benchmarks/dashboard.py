"""The dashboard with one 720p camera: what viewers cost, and its memory under every use."""

import argparse
import socket
import ssl
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from PIL import Image

from jetson_kit.planning.limits import Limits, Vision
from scripts.benchmarks.process_memory import peak_mib
from scripts.benchmarks.watch_rigs import LoopingCamera, TimedModel, textured
from tests.dashboard.site import Page
from tests.media.samples import encoded
from tests.testbed import wait_until
from tests.testbed.cli import Kit

PICTURE = "/api/picture?camera=yard&edge=1280"
NANO = Limits(2048, 640 * 480, 1, 614_400, vision=Vision("qwen3_vl"))
RULES = """
journal.keep = "1d"
camera = [{{name = "yard", source = "{url}"}}]
rule = [{{name = "person", alert = "Is there a person?", region = [0.1, 0, 1, 1]}}]
"""


class AlertingModel(TimedModel):
    """An Orin Nano's limits. It says yes for 10 s a minute, so that alerts and clips are stored."""

    checks = 0

    def reply(self, request, body):
        reply = super().reply(request, body and {"max_tokens": 100} | body)
        if body is None:
            reply["data"][0]["limits"] = asdict(NANO)
        elif body.get("logprobs"):
            self.checks += 1
            no, yes = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
            if time.time() % 60 < 10:
                no["logprob"], yes["logprob"] = yes["logprob"], no["logprob"]
        return reply


def view(web, seconds, each_second=lambda: None):
    """As the page does: the state once a second, and up to five pictures."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        web.get("/api/state").raise_for_status()
        each_second()
        for _ in range(5):
            web.get(PICTURE).raise_for_status()
            time.sleep(0.2)


def stalled_viewer(page, seconds):
    """It asks for pictures and reads nothing."""
    trust = ssl.create_default_context()
    trust.check_hostname, trust.verify_mode = False, ssl.CERT_NONE
    cookie = "; ".join(f"{name}={value}" for name, value in page.web.cookies.items())
    asking = f"GET {PICTURE} HTTP/1.1\r\nHost: localhost\r\nCookie: {cookie}\r\n\r\n"
    with trust.wrap_socket(socket.socket()) as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        link.connect(("127.0.0.1", page.port))
        link.sendall(asking.encode() * 300)
        threading.Event().wait(seconds)


def sampled_clip(frames):
    """What the browser makes of a 1080p video: frames of the largest size."""
    jpegs = (encoded(Image.fromarray(textured(640, 360, seed))) for seed in range(frames))
    return b"".join(len(jpeg).to_bytes(4, "little") + jpeg for jpeg in jpegs)


def hardest_uses(page, address):
    """Each at its limit, by name."""

    def upload(content, **query):
        return page.web.post("/api/upload", content=content, params=query).json()["upload"]

    def ask_twice(**about):
        with ThreadPoolExecutor(2) as pool:
            for lines in pool.map(lambda _: page.ask(**about), range(2)):
                assert lines[-1]["kind"] == "done", lines[-1]

    def finish(route, **query):
        def ended():
            job = page.get(route, **query)["job"]
            return job["state"] != "running" and job

        job = wait_until(ended, 900)
        assert job["state"] == "done", job

    def search():
        now = time.time()
        page.post("search", question=f"Is there van {now}?", since=now - 60, until=now)
        finish("search")

    def teach():
        for number, each in enumerate(page.post("sorting", rule="person")["pictures"]):
            page.web.get("/api/kept", params={"id": each["id"], "edge": 640}).raise_for_status()
            page.post("label", **each | {"rule": "person", "should_alert": number % 2 == 0})
        page.post("learn", rule="person")
        finish("lesson", rule="person")

    picture = encoded(Image.fromarray(textured(1024, 1024, 0)))
    return {
        "two questions about the camera": lambda: ask_twice(camera="yard"),
        "two about a picture": lambda: ask_twice(upload=upload(picture)),
        "two about a clip of a minute": lambda: ask_twice(upload=upload(sampled_clip(120), fps=2)),
        "trying an address": lambda: page.post("try-camera", changes={"source": address}),
        "a search": search,
        "a lesson": teach,
    }


def measure(kit, model, camera, minutes):
    (kit.folder / "rules.toml").write_text(RULES.format(url=camera.open_url))
    flags = "--config", "rules.toml", "--url", model.url, "--lan", "--host", "127.0.0.1"
    page = Page(kit, *flags)
    page.web.post("/login", data={"password": (kit.home / "webui_password").read_text()})
    (process,) = kit.processes()
    wait_until(lambda: model.checks, 300)

    def checks_during(phase):
        before, began = model.checks, time.monotonic()
        phase()
        return (model.checks - before) / (time.monotonic() - began)

    phase_s = min(60, 60 * minutes)
    alone = checks_during(lambda: time.sleep(phase_s))
    print(
        f"Pictures encoded while nobody looks: {page.get('state')['machine']['pictures_encoded']}"
    )
    stalled = checks_during(lambda: stalled_viewer(page, phase_s))
    print(f"Checks a second with a stalled viewer: {stalled:.2f}, {stalled / alone:.2f} of none")

    resident = []

    def weigh():
        resident.append(process.memory_info().rss / 2**20)

    viewed = checks_during(lambda: view(page.web, 60 * minutes, weigh))
    print(f"Checks a second with one viewer: {viewed:.2f}, {viewed / alone:.2f} of none")
    sixth = len(resident) // 6
    first, last = (statistics.median(part) for part in (resident[:sixth], resident[-sixth:]))
    print(f"Resident MiB, first and last sixth: {first:.0f} and {last:.0f}, {last / first:.2f}")
    print(f"Peak MiB with one viewer: {peak_mib(process.pid):.0f}")
    uses = hardest_uses(page, camera.open_url)
    together = [uses[name] for name in ("two about a picture", "trying an address", "a search")]
    for name, work in [*((name, [use]) for name, use in uses.items()), ("three uses", together)]:
        # This starts the kernel's count of the peak again.
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        with ThreadPoolExecutor(len(work)) as pool:
            running = [pool.submit(use) for use in work]
            while not all(each.done() for each in running):
                view(page.web, 1, weigh)
            for each in running:
                each.result()
        print(f"MiB with {name}: {peak_mib(process.pid):.0f} at the peak, then {resident[-1]:.0f}")
    print(f"Alerts stored: {len(kit.json('alerts')['alerts'])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    minutes = parser.parse_args().minutes
    with (
        tempfile.TemporaryDirectory() as scratch,
        Kit(Path(scratch, "kit")) as kit,
        AlertingModel(0.3, 0.3, 0) as model,
        LoopingCamera(Path(scratch), 1280, 720, busy=True) as camera,
    ):
        measure(kit, model, camera, minutes)
