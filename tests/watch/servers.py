"""A real RTSP server with a camera that publishes to it, and a real MQTT broker."""

import base64
import getpass
import hashlib
import json
import socket
import subprocess
import threading
import uuid
from contextlib import suppress

import av
from paho.mqtt.client import CallbackAPIVersion, Client

from tests.testbed import conda_program, free_port, wait_until
from tests.testbed.support import program, run_checked
from tests.watch.helpers import scene

# No colon: MediaMTX refuses a password that has one.
PASSWORD = "Zq9@x/Kw#7?%v &+Jé"
PASSWORD_PARTS = ("Zq9", "Kw#", "Kw%23")
MEDIAMTX = ("mediamtx=1.17.1", "mediamtx")


class Daemon:
    def __init__(self, folder):
        self.folder, self.port, self._process = folder, free_port(), None

    def run(self, *argv):
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(argv, cwd=self.folder, stdout=log, stderr=log)
        wait_until(self._listens, 300, argv[0])

    def _listens(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait(60)


class RtspCamera(Daemon):
    """Shows `picture` at 10 frames a second, and nothing while that is None."""

    def __init__(self, folder):
        super().__init__(folder)
        self.picture, self._script = scene(), []
        self.address = f"127.0.0.1:{self.port}/yard"
        self.url = f"rtsp://admin:{PASSWORD}@{self.address}"

    def start(self):
        hashed = base64.b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
        # By default it listens on every interface, for five protocols and multicast.
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics"], False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "readTimeout": "120s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "admin", "pass": f"sha256:{hashed}", "permissions": [{"action": "read"}]},
            ],
            "paths": {"yard": {}},
        }
        (self.folder / "settings.yml").write_text(json.dumps(settings))
        self.run(conda_program(*MEDIAMTX), "settings.yml")
        self._stopped, live = threading.Event(), threading.Event()
        self._publisher = threading.Thread(target=self._publish, args=[live], daemon=True)
        self._publisher.start()
        assert live.wait(60)
        return self

    def stop(self):
        super().stop()
        self._stopped.set()
        self._publisher.join(60)

    def play(self, pictures):
        """Show these, one a frame, and return when they have gone out."""
        self._script.extend(pictures)
        wait_until(lambda: not self._script)

    def _publish(self, live):
        with (
            suppress(av.FFmpegError),
            av.open(f"rtsp://{self.address}", "w", "rtsp", {"rtsp_transport": "tcp"}) as output,
        ):
            options = {"preset": "ultrafast", "tune": "zerolatency", "g": "5"}
            stream = output.add_stream("libx264", 10, options, width=256, height=144)
            while not self._stopped.wait(0.1):
                picture = self._script.pop(0) if self._script else self.picture
                if picture is not None:
                    output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
                    live.set()


class Broker(Daemon):
    def __init__(self, folder):
        super().__init__(folder)
        self.url = f"mqtt://kit:{PASSWORD}@127.0.0.1:{self.port}"
        self.messages, self._listener = [], None

    def start(self, *more):
        run_checked(
            program("mosquitto_passwd"), "-c", "-b", "users", "kit", PASSWORD, cwd=self.folder
        )
        settings = [
            *(f"user {getpass.getuser()}", "password_file users", "persistence true"),
            *(f"listener {self.port} 127.0.0.1", *more),
        ]
        (self.folder / "broker.conf").write_text("\n".join(settings) + "\n")
        self.run(program("mosquitto"), "-c", "broker.conf")
        return self

    def listen(self):
        """Subscribe with a session that outlasts the broker's restart, as an alarm should."""
        subscribed = threading.Event()
        client = self._listener = Client(CallbackAPIVersion.VERSION2, "alarm", clean_session=False)
        client.username_pw_set("kit", PASSWORD)
        client.reconnect_delay_set(1, 1)
        client.on_message = lambda _, __, got: self.messages.append(
            (got.topic, got.payload.decode(errors="surrogateescape"))
        )
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        assert subscribed.wait(60)

    def on(self, ending):
        texts = [text for topic, text in self.messages if topic.endswith(ending)]
        return [json.loads(text) if text.startswith("{") else text for text in texts]

    def publish(self, topic, text, retain=False):
        """It has been passed on when this returns."""
        before = self.messages.count((topic, text))
        self._listener.publish(topic, text, qos=1, retain=retain)
        wait_until(lambda: self.messages.count((topic, text)) > before)

    def retained(self):
        """What a new subscriber gets, by topic."""
        found, end = {}, f"end/{uuid.uuid4()}"
        client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set("kit", PASSWORD)
        client.on_message = lambda _, __, got: found.update(
            {got.topic: got.payload.decode(errors="surrogateescape")}
            if got.retain or got.topic == end
            else {}
        )
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.publish(end, "end")
        client.loop_start()
        # The listener, too, has then got everything that was published before.
        wait_until(lambda: end in found and (end, "end") in self.messages)
        client.disconnect()
        client.loop_stop()
        return {topic: text for topic, text in found.items() if topic != end}

    def close(self):
        if self._listener:
            self._listener.disconnect()
            self._listener.loop_stop()
        self.stop()
