"""Small clips, a model that sees red, a webhook, and a running `watch`."""

import base64
import io
import json
import select
import signal
import threading
from collections import namedtuple
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import log

import av
import numpy as np
from PIL import Image

from tests.testbed import free_port, wait_until

RED, BLUE, GREY = (220, 20, 20), (20, 20, 220), (120, 120, 120)
RULE = ("--alert", "Is there anything red?")

Asked = namedtuple("Asked", "prompt max_tokens url headers")


def scene(colour=None, left=0):
    """A grey view, perhaps with a small visitor at its top edge."""
    pixels = np.full((144, 256, 3), GREY, np.uint8)
    if colour:
        pixels[:20, left : left + 20] = colour
    return pixels


def write_clip(path, seconds, fps=5, rotation=0):
    """`seconds` holds one picture for each second."""
    with av.open(str(path), "w", options={"movflags": "faststart"}) as clip:
        height, width, _ = seconds[0].shape
        stream = clip.add_stream(
            "libx264", fps, {"preset": "ultrafast"}, width=width, height=height
        )
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels in seconds:
            for _ in range(fps):
                clip.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        clip.mux(stream.encode(None))
    return path


def visits(*red_seconds, length):
    return [scene(RED if second in red_seconds else None) for second in range(length)]


def lines_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


class Server:
    """An HTTP server on loopback that can be stopped, and started again on its port."""

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.status = 200
        self._http = None

    def start(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def handle(self):
                with suppress(ConnectionError):
                    super().handle()

            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status = owner.status if body else 200
                reply = owner.reply(self, json.loads(body or "null")) if status == 200 else {}
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self):
        if self._http:
            self._http.shutdown()
            self._http.server_close()
        self._http = None


class Model(Server):
    """Says yes if the picture has red in it. It answers only while `free` is set.

    With `scores`, it gives logprobs: 0.8 for yes where there is red, and 0.1 elsewhere.
    """

    def __init__(self):
        super().__init__()
        self.pictures, self.asked = [], []
        self.scores, self.entry = False, {"id": "red-spotter"}
        self.text, self.finish_reason = None, "stop"
        self.free = threading.Event()
        self.free.set()

    def reply(self, request, body):
        if body is None:
            return {"data": [self.entry]}
        url = body["messages"][-1]["content"][0]["image_url"]["url"]
        picture = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
        self.pictures.append(picture)
        prompt = body["messages"][-1]["content"][-1]["text"]
        self.asked.append(Asked(prompt, body.get("max_tokens"), url, request.headers))
        self.free.wait()
        pixels = np.asarray(picture, int)
        is_red = (pixels[..., 0] - pixels[..., 1] > 100).sum() > 100
        if self.scores and body.get("logprobs"):
            yes = 0.8 if is_red else 0.1
            top = [{"token": "Yes", "logprob": log(yes)}, {"token": "No", "logprob": log(1 - yes)}]
            logprobs = {"content": [{**top[not is_red], "top_logprobs": top}]}
            message = {"content": top[not is_red]["token"]}
            return {
                "choices": [{"message": message, "logprobs": logprobs, "finish_reason": "length"}]
            }
        text = self.text or ("Yes, a red square." if is_red else "No. Nothing is red.")
        return {"choices": [{"message": {"content": text}, "finish_reason": self.finish_reason}]}


class SlowModel(Model):
    """An Orin Nano's one sequence. Like vLLM, it stops work on a question whose asker hangs up."""

    def __init__(self, score_s=0.3, sentence_s=13.8):
        super().__init__()
        self.scores, self.score_s, self.sentence_s = True, score_s, sentence_s
        self.sentences = self.hung_up = 0
        self._sequence = threading.Lock()

    def reply(self, request, body):
        if body:
            is_sentence = body["max_tokens"] > 1
            with self._sequence:
                self.sentences += is_sentence
                takes_s = self.sentence_s if is_sentence else self.score_s
                if select.select([request.connection], [], [], takes_s)[0]:
                    self.hung_up += 1
                    raise ConnectionAbortedError
        return super().reply(request, body)


class Hook(Server):
    def __init__(self):
        super().__init__()
        self.received, self.requests = [], []

    def reply(self, request, body):
        self.received.append(body)
        self.requests.append((request.path, request.headers.get("Authorization")))
        return {}


class Watching:
    """`watch --json` in the background."""

    def __init__(self, kit, *args):
        self.lines, self.said = [], []
        self.process = kit.popen("watch", "--json", *args)
        self._readers = [
            threading.Thread(target=self._collect, args=where, daemon=True)
            for where in [
                (self.process.stdout, self.lines, json.loads),
                (self.process.stderr, self.said, str),
            ]
        ]
        for reader in self._readers:
            reader.start()

    @staticmethod
    def _collect(pipe, into, read):
        for line in pipe:
            into.append(read(line))

    def expect(self, key, value=None, count=1):
        """Wait for the `count`th line that has the key, with that value if one is given."""

        def found():
            ended = not self._readers[0].is_alive()
            lines = [each for each in self.lines if key in each and value in (None, each[key])]
            assert len(lines) >= count or not ended, (self.lines, self.said)
            return lines[count - 1 :]

        return wait_until(found, 90, f"{key}={value} in {self.lines}")[0]

    def end(self, how=signal.SIGINT):
        if how:
            self.process.send_signal(how)
        code = self.process.wait(90)
        for reader in self._readers:
            reader.join(30)
        return code
