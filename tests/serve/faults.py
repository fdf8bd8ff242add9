"""Faults for a running stand-in, and clients that keep asking meanwhile."""

import threading
import time
from collections import Counter

import httpx

from tests.testbed import wait_until

QUICK_WATCH = ("--hang-timeout", "5", "--check-every", "1")
# Each with the kind that it is diagnosed as.
FAULTS = {
    "kill": "killed",
    "pause": "hang",
    "hang": "hang",
    "garbage": "wrong_answer",
    "killed": "oom_killed",
}


def inject(fault, kit, standin, docker_client):
    if fault in ("kill", "pause"):
        (container,) = kit.containers(docker_client)
        getattr(container, fault)()
    else:
        standin.behaviour = fault


class Load:
    """Counts how each request ended."""

    def __init__(self, server, clients=2, pause_s=0.1, limit_s=3600):
        self.outcomes = Counter()
        self._server, self._pause_s, self._deadline = server, pause_s, time.monotonic() + limit_s
        self._done, self._counting = threading.Event(), threading.Lock()
        self._clients = [threading.Thread(target=self._keep_asking) for _ in range(clients)]

    def wait_for_a_right_answer(self):
        before = self.outcomes["right"]
        wait_until(lambda: self.outcomes["right"] > before, 120, "a right answer")

    def _keep_asking(self):
        while not self._done.wait(self._pause_s) and time.monotonic() < self._deadline:
            outcome = self._ask()
            with self._counting:
                self.outcomes[outcome] += 1

    def _ask(self):
        try:
            reply = self._server.ask("green", (64, 64))
        except httpx.HTTPError as error:
            return repr(error)
        if reply.status_code == 200:
            said = reply.json()["choices"][0]["message"]["content"]
            return "right" if "green" in said.lower() else "garbage"
        clear = "retry-after" in reply.headers and reply.json()["error"]["message"]
        return "503" if reply.status_code == 503 and clear else f"{reply.status_code} {reply.text}"

    def __enter__(self):
        for client in self._clients:
            client.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for client in self._clients:
            client.join()
