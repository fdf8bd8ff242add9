"""The peak memory of a watch whose receivers are down, with empty queues and with full ones."""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from jetson_kit.host.files import write_record
from jetson_kit.watch.sinks.base import QueuedEvent
from scripts.benchmarks.process_memory import peak_mib
from tests.delivery.site import DOOR, check_of
from tests.export.site import SnapshotCamera
from tests.testbed import free_port
from tests.testbed.cli import Kit
from tests.watch.helpers import RULE, Model, Watching

FULL = 10_000


def fill(outbox):
    alert = check_of(event="raised", id="0" * 32, reason="A white van is parked at the gate.")
    write_record(outbox / "alert", QueuedEvent(alert.document(), DOOR.question))
    for number in range(100, 100 + FULL - 10):
        (outbox / f"{number:012}.json").hardlink_to(outbox / "alert")


def main():
    model, down = Model().start(), f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder, Kit(Path(folder)) as kit, SnapshotCamera() as cam:

        def peak():
            outputs = ["--mqtt", down, "--webhook", down]
            watch = Watching(kit, f"http://{cam.address}/", *RULE, "--url", model.url, *outputs)
            watch.expect("answer", "yes")
            time.sleep(15)
            found = peak_mib(watch.process.pid)
            watch.end()
            return found

        # Only the first run raises the alert, and encodes a clip.
        peak()
        empty = peak()
        for outbox in kit.home.glob("state/watch/*/outbox/*"):
            fill(outbox)
        full = peak()
    print(f"Empty: {empty:.0f} MiB. Full: {full:.0f} MiB, or {full / empty:.2f} times.")


if __name__ == "__main__":
    main()
