"""A long run of faults under request load: real Docker and `serve`, with the stand-in engine.

As root: python -m scripts.benchmarks.soak [FAULTS [REQUESTS]]
"""

import statistics
import sys
import tempfile
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

import psutil

from jetson_kit.host.home import Home
from jetson_kit.host.server_record import current_server
from tests.serve.faults import FAULTS, QUICK_WATCH, Load, inject
from tests.serve.server import Server
from tests.testbed import Dockerd, fake_checkpoint, wait_until
from tests.testbed.cli import Kit
from tests.testbed.standin import StandIn


def main(faults: int = 100, requests: int = 10_000) -> None:
    engine = Dockerd.shared().start()
    outages = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, Kit(folder) as kit, StandIn() as standin:
        kit.use_docker(engine.host).on_board("super-nano-r36")
        model = fake_checkpoint(Path(folder, "model"))
        server, client = Server(kit, "--image", standin.image, "--model", model), engine.client()
        server.start(*QUICK_WATCH)
        home = Home.under(kit.home)
        process = psutil.Process(kit.json("status")["pid"])
        with Load(server) as load:
            for count, fault in enumerate(islice(cycle(FAULTS), faults), start=1):
                began = time.monotonic()
                inject(fault, kit, standin, client)
                wait_until(lambda n=count: current_server(home).restarts == n, 120, "a restart")
                load.wait_for_a_right_answer()
                outages[fault].append(time.monotonic() - began)
            wait_until(lambda: load.outcomes.total() >= requests, 1800, "the last requests")
        print(f"restarts: {kit.json('status')['restarts']}; requests: {dict(load.outcomes)}")
        print(f"serve: {process.memory_info().rss / 2**20:.0f} MiB, {process.num_fds()} open files")
    for fault, seconds in outages.items():
        middle, worst = statistics.median(seconds), max(seconds)
        print(f"{fault}: {len(seconds)} times, back in {middle:.1f} s (at worst {worst:.1f} s)")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
