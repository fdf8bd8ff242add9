"""A running dashboard, with cameras that a test feeds and a past that it makes up."""

import json
import sqlite3
import ssl
import threading
import time
from contextlib import closing, contextmanager, suppress

import httpx
import numpy as np
from PIL import Image

from jetson_kit.tomlfile import read_toml
from jetson_kit.watch.history import database
from tests.media import samples
from tests.testbed import free_port, wait_until
from tests.watch.helpers import scene


class Page:
    """The page's side of the routes."""

    def __init__(self, kit, *flags, port=None):
        self.kit, self.port = kit, port or free_port()
        self.url = kit.json("dashboard", "--detach", "--port", self.port, *flags)["url"]
        trust = ssl.create_default_context()
        trust.check_hostname, trust.verify_mode = False, ssl.CERT_NONE
        self.web = httpx.Client(base_url=self.url, trust_env=False, timeout=60, verify=trust)

    def get(self, route, **query):
        return self.web.get(f"/api/{route}", params=query).raise_for_status().json()

    def post(self, route, **body):
        reply = self.web.post(f"/api/{route}", json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def refusal(self, route, **body):
        reply = self.web.post(f"/api/{route}", json=body)
        assert reply.status_code in (400, 409), reply.text
        return reply.json()

    def push(self, pixels, camera="desk", sender="test"):
        jpeg = samples.encoded(Image.fromarray(pixels))
        return self.web.post("/api/push", params={"camera": camera, "sender": sender}, content=jpeg)

    def rule(self, camera=0):
        return self.get("state")["cameras"][camera]["rules"][0]

    def wait_for(self, camera=0, **expected):
        wait_until(lambda: expected.items() <= self.rule(camera).items(), what=expected)

    def edit(self, kind, index=0, **changes):
        revision = self.get("state")["settings"][f"{kind}s"][index]["revision"]
        return self.post(kind, revision=revision, changes=changes)

    def alerts(self, **filters):
        return self.post("alerts", edges=[time.time() - 3600, time.time() + 1], **filters)["alerts"]

    def ask(self, **question):
        reply = self.web.post("/api/ask", json={"prompt": "What is there?", **question})
        return [json.loads(line) for line in reply.text.split("\n") if line]

    def saved(self, kind):
        return read_toml(self.kit.home / "watch.toml")[kind]

    @contextmanager
    def filming(self, *cameras):
        """Gives what each camera shows, for the test to change. None stops one."""
        showing, ended = dict.fromkeys(cameras, scene()), threading.Event()

        def film():
            flicker = np.random.default_rng(0)
            while not ended.wait(0.2):
                for camera, pixels in list(showing.items()):
                    with suppress(httpx.HTTPError):
                        if pixels is not None:
                            self.push(pixels + flicker.integers(0, 3, 3, np.uint8), camera)

        thread = threading.Thread(target=film)
        thread.start()
        try:
            yield showing
        finally:
            ended.set()
            thread.join()


def write_rules(kit, cameras, rules):
    kit.home.mkdir(exist_ok=True)
    tables = [f'[[camera]]\nname = "{name}"\nsource = "browser://{name}"\n' for name in cameras]
    (kit.home / "watch.toml").write_text("\n".join(['name = "site"\n', *tables, rules]))


def write_past(kit, alerts, watched, outages=()):
    """Alerts are a time and a camera, `watched` a camera and two times, and so are outages."""
    path = kit.home / "state/watch/site/history.sqlite3"
    database.create(path).close()
    began, ended = min(each[1] for each in watched), max(each[2] for each in watched)
    with closing(sqlite3.connect(path)) as history, history:
        history.execute(
            "INSERT INTO runs (id, watcher, began, last_seen, has_camera, closed) "
            "VALUES ('past', 'site', ?, ?, 1, 1)",
            (began, ended),
        )
        history.executemany(
            "INSERT INTO alerts (id, time, cleared, source, rule, question, alerts_on, offset_s, "
            "score, threshold, reason, late, region, is_open) VALUES (?, ?, ?, ?, 'red', "
            "'Is there anything red?', 'yes', 0, 0.8, 0.5, ?, 0, '[0, 0, 1, 1]', 0)",
            [
                (f"a{n}", at, at + 9, camera, f"Number {n}.")
                for n, (at, camera) in enumerate(alerts)
            ],
        )
        history.executemany(
            "INSERT INTO watching (id, run, source, began, ended) VALUES (?, 'past', ?, ?, ?)",
            [(f"w{n}", *each) for n, each in enumerate(watched)],
        )
        history.executemany(
            "INSERT INTO outages (id, run, source, began, ended, cause, message) "
            "VALUES (?, 'past', ?, ?, ?, 'lost', 'The camera does not answer.')",
            [(f"o{n}", *each) for n, each in enumerate(outages)],
        )
