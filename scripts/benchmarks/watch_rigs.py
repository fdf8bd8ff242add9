"""For the benchmarks of `watch`: a model with set times, a looping camera, and the command."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from urllib.parse import quote

import av
import numpy as np
from PIL import Image

from scripts.benchmarks.process_memory import peak_mib
from tests.testbed import wait_until
from tests.watch.helpers import Server
from tests.watch.servers import PASSWORD, RtspCamera

PROGRAM = str(Path(sys.executable).with_name("jetson-cosmos"))
PROSE_TOKENS = 25
FPS, LOOP_S = 5, 8


def textured(width, height, seed):
    coarse = np.random.default_rng(seed).uniform(40, 200, (27, 48, 3)).astype(np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height)))


class TimedModel(Server):
    """One sequence that always says no. The picture of the last request is in its cache."""

    def __init__(self, prefill_s, cached_prefill_s, token_s):
        super().__init__()
        self.first_at = self.last_at = None
        self._prefill_s, self._token_s = (prefill_s, cached_prefill_s), token_s
        self._busy, self._cached = threading.Lock(), None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def reply(self, request, body):
        if body is None:
            return {"data": [{"id": "cosmos-stand-in", "max_model_len": 2048}]}
        picture = body["messages"][-1]["content"][0]
        tokens = min(body["max_tokens"], PROSE_TOKENS)
        with self._busy:
            self.first_at = self.first_at or time.monotonic()
            time.sleep(self._prefill_s[picture == self._cached] + tokens * self._token_s)
            self._cached, self.last_at = picture, time.monotonic()
        top = [{"token": "No", "logprob": -0.05}, {"token": "Yes", "logprob": -3}]
        logprobs = {"content": [{**top[0], "top_logprobs": top}]} if body.get("logprobs") else None
        message = {"content": "No, there is none." if tokens > 1 else "No"}
        return {"choices": [{"message": message, "logprobs": logprobs, "finish_reason": "stop"}]}


class LoopingCamera(RtspCamera):
    """H.264 that is encoded once. Something moves for a quarter of the time, or always."""

    def __init__(self, folder, width, height, *, busy=False):
        super().__init__(folder)
        self.open_url = f"rtsp://admin:{quote(PASSWORD, safe='')}@{self.address}"
        self._clip, view, side = folder / "loop.mp4", textured(width, height, 0), height // 5
        with av.open(str(self._clip), "w") as clip:
            options = {"preset": "superfast", "tune": "zerolatency", "g": str(2 * FPS)}
            stream = clip.add_stream("libx264", FPS, options, width=width, height=height)
            for index in range(FPS * LOOP_S):
                pixels, left = view.copy(), index % (2 * FPS) * width // (3 * FPS)
                if busy or index < 2 * FPS:
                    top = index // (2 * FPS) * side
                    pixels[top : top + side, left : left + side] = 240
                clip.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            clip.mux(stream.encode(None))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def _publish(self, live):
        with (
            suppress(av.FFmpegError),
            av.open(str(self._clip)) as clip,
            av.open(f"rtsp://{self.address}", "w", "rtsp", {"rtsp_transport": "tcp"}) as output,
        ):
            stream = output.add_stream_from_template(clip.streams.video[0])
            loop = [bytes(packet) for packet in clip.demux() if packet.size]
            started = time.monotonic()
            for index in count():
                if self._stopped.wait(started + index / FPS - time.monotonic()):
                    return
                packet = av.Packet(loop[index % len(loop)])
                packet.stream, packet.time_base = stream, Fraction(1, FPS)
                packet.pts = packet.dts = index
                output.mux(packet)
                live.set()


class Command:
    """`watch --json` with a home of its own. Each line gets `seen_at`."""

    def __init__(self, folder, *args, home=None):
        self.lines = []
        home = home or folder / f"home-{time.time()}"
        self.environment = {**os.environ, "JETSON_COSMOS_HOME": str(home)}
        self.process = subprocess.Popen(
            [PROGRAM, "watch", "--json", *args],
            cwd=folder,
            env=self.environment,
            stdout=subprocess.PIPE,
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()

    def end(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait()
        self._reader.join()

    def wait_for_sources(self, number):
        def answered():
            return {each["source"] for each in self.lines if "answer" in each and not each["late"]}

        wait_until(lambda: len(answered()) == number, 300)

    def peak_mib(self):
        return peak_mib(self.process.pid)

    def _read(self):
        for line in self.process.stdout:
            self.lines.append({**json.loads(line), "seen_at": time.time()})
