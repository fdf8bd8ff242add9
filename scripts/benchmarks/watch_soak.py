"""Visits through real faults: does the history agree with what happened?

    python -m scripts.benchmarks.watch_soak [ROUNDS]

The `watch` process, its RTSP camera, its journal and its history are real. The model is the
stand-in with one sequence, 0.3 s a score and 13.8 s a sentence. A round takes about five minutes.
As in tests/watch/test_simulation.py, each visit must be one alert with its true times, or lie in
a recorded gap or outage of the camera or the watch. The server's outages excuse nothing.
"""

import json
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from scripts.benchmarks.watch_rigs import PROGRAM, Command
from tests.watch.helpers import RED, SlowModel, scene
from tests.watch.servers import RtspCamera

VISIT_S, ABSENCE_S = 3, 4
# A picture is staged before it is encoded, sent and decoded, and a change takes a frame to settle.
SLACK_S = 1.5
SETTINGS = """
url = "{url}"
camera = [{{name = "yard", source = "{source}"}}]
rule = [{{name = "visitor", alert = "Is there anything red?", cooldown = 0}}]
"""


class FaultyModel(SlowModel):
    garbage = False

    def reply(self, request, body):
        reply = super().reply(request, body)
        if body and self.garbage:
            return {"choices": [{"message": {"content": "!!!!"}, "finish_reason": "length"}]}
        return reply


class Site:
    def __init__(self, folder):
        self.folder, self.visits = folder, []
        self.model, self.camera = FaultyModel().start(), RtspCamera(folder).start()
        self.settings = SETTINGS.format(url=self.model.url, source=self.camera.url)
        (folder / "watch.toml").write_text(self.settings)
        self.start().wait_for_sources(1)

    def start(self):
        self.watch = Command(self.folder, "--config", "watch.toml", home=self.folder / "home")
        return self.watch

    def visit(self, times=1):
        for _ in range(times):
            began, self.camera.picture = time.time(), scene(RED)
            time.sleep(VISIT_S)
            self.visits.append((began, time.time()))
            self.camera.picture = scene()
            time.sleep(ABSENCE_S)

    @contextmanager
    def model_with(self, name, value):
        before = getattr(self.model, name)
        setattr(self.model, name, value)
        yield
        setattr(self.model, name, before)

    def play_each_fault(self):
        model = self.model
        self.visit(2)
        for fault in (("garbage", True), ("status", 500), ("status", 429)):
            with self.model_with(*fault):
                self.visit(2)
            self.visit()
        model.free.clear()
        self.visit(3)
        model.free.set()
        self.visit()
        for how in (signal.SIGTERM, signal.SIGKILL):
            model.stop()
            self.visit(4)
            self.watch.end(how)
            with self.model_with("status", 500):
                model.start()
                self.start()
                self.visit()
            self.watch.wait_for_sources(1)
            self.visit()
        self.watch.process.send_signal(signal.SIGSTOP)
        self.visit(2)
        self.watch.process.send_signal(signal.SIGCONT)
        self.visit(2)
        with socket.create_server(("127.0.0.1", 0)) as deaf:
            for path in "ab":
                url = f"http://127.0.0.1:{deaf.getsockname()[1]}/{path}"
                (self.folder / "watch.toml").write_text(f'{self.settings}webhook.url = "{url}"')
                self.visit()
        (self.folder / "watch.toml").write_text(self.settings)
        self.visit()

    def history(self):
        command, environment = [PROGRAM, "alerts", "--json"], self.watch.environment
        return json.loads(subprocess.check_output(command, env=environment))

    def close(self):
        self.watch.end()
        self.camera.stop()
        self.model.stop()


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp() if stamp else float("inf")


def fates(visits, history):
    alerts = [(seconds(each["time"]), seconds(each["cleared"])) for each in history["alerts"]]
    unseen = [each for each in history["outages"] if each["cause"] != "server"]
    unseen = [(seconds(e["began"]), seconds(e["ended"])) for e in unseen + history["not_running"]]
    for began, ended in visits:
        own = [each for each in alerts if began <= each[0] <= ended + SLACK_S]
        alerts = [each for each in alerts if each not in own]
        if len(own) == 1 and own[0][0] - began < SLACK_S and 0 < own[0][1] - ended < SLACK_S:
            yield "one alert with its true times"
        elif len(own) <= 1 and any(a - SLACK_S <= ended and began <= b for a, b in unseen):
            yield "in a recorded outage"
        else:
            errors = [(round(a - began, 1), round(b - ended, 1)) for a, b in own]
            yield f"WRONG: visit {visits.index((began, ended)) + 1}, off by {errors}"
    yield from ["WRONG: an alert with no visit"] * len(alerts)


def main(rounds=1):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        try:
            for _ in range(rounds):
                site.play_each_fault()
            peak = site.watch.peak_mib()
        finally:
            site.close()
        history = site.history()
    counts = Counter(fates(site.visits, history))
    print(f"{len(site.visits)} visits: {dict(counts)}")
    print(f"Outages: {dict(Counter(each['cause'] for each in history['outages']))}")
    late = sum(each["late"] for each in history["alerts"])
    clips = sum(bool(each["late"] and each["clip"]) for each in history["alerts"])
    print(f"Late alerts: {late}, {clips} of them with a clip. Peak memory: {peak:.0f} MiB")
    sys.exit(any(fate.startswith("WRONG") for fate in counts))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
