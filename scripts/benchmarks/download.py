"""A verified download beside ngcsdk's own, from an NGC on loopback.

    python scripts/benchmarks/download.py [--gigabytes 3] [--rounds 3] [--megabits 1000]

Each download is a new process. The two take turns, and the medians are reported.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

REF = "nim/nvidia/benchmark:1"
MIB = 2**20

OURS = f"""
from jetson_kit.catalog.source import Source
from jetson_kit.events import ignore
from jetson_kit.host.home import Home
from jetson_kit.store.fetch import fetch
fetch(Home.current(), Source("ngc", {REF!r}), ignore)
"""
THEIRS = f"""
import os, ngcsdk, ngcbase.util.utils
ngcbase.util.utils.get_outbound_nic = lambda *_: None  # It would look up a public route.
client = ngcsdk.Client()
client.configure(api_key=os.environ["NGC_API_KEY"])
result = client.registry.model.download_version({REF!r}, os.environ["JETSON_COSMOS_HOME"])
assert result.status == "Completed", result.status
"""


def write_weights(path: Path, size: int) -> None:
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    block = os.urandom(MIB)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for start in range(0, size, MIB):
            file.write(block[: size - start])
        os.fsync(file.fileno())


def download(code: str, env: dict[str, str], home: Path, size: int) -> tuple[float, float]:
    """Seconds, and the most MiB that the process and its children held together."""
    home.mkdir()
    env = {**env, "JETSON_COSMOS_HOME": str(home), "HOME": str(home)}
    started, peak = time.monotonic(), 0
    with psutil.Popen([sys.executable, "-c", code], env=env, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children()]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.05)
    seconds = time.monotonic() - started
    if process.returncode or [p.stat().st_size for p in home.rglob("*.safetensors")] != [size]:
        raise RuntimeError(f"this download failed:{code}")
    shutil.rmtree(home)
    return seconds, peak / MIB


def measure(
    gigabytes: float = 3, rounds: int = 3, megabits: float | None = None
) -> list[tuple[str, str, float, float, str]]:
    """Rows of what, against, ours, theirs and unit."""
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
    from tests.testbed.ngc import Ngc

    with tempfile.TemporaryDirectory() as scratch, Ngc(scratch) as ngc:
        weights = Path(scratch, "model.safetensors")
        write_weights(weights, int(gigabytes * 1e9))
        ngc.publish(REF, {"config.json": b"{}", weights.name: weights})
        ngc.bytes_per_s = megabits and megabits * 1e6 / 8
        env = {name: value for name, value in os.environ.items() if not name.startswith("NGC_")}
        env |= {**ngc.env, "NGC_API_KEY": ngc.key}
        runs = {OURS: [], THEIRS: []}
        for _ in range(rounds):
            for code, results in runs.items():
                results.append(download(code, env, Path(scratch, "home"), weights.stat().st_size))
    what = f"verified download of {gigabytes:g} GB" + (
        f" at {megabits:g} Mbit/s" if megabits else ""
    )
    seconds = [statistics.median(run[0] for run in results) for results in runs.values()]
    memory = [max(run[1] for run in results) for results in runs.values()]
    return [
        (what, "ngcsdk's own download", *seconds, "s"),
        (f"{what}, peak memory", "ngcsdk's own download", *memory, "MiB"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--megabits", type=float, help="the link's speed; default: no limit")
    for what, against, ours, theirs, unit in measure(**vars(parser.parse_args())):
        print(f"{what}: {ours:.1f} {unit}; {against}: {theirs:.1f} {unit}; {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
