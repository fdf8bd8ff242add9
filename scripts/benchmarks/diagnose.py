"""Time and peak memory of `jetson-cosmos diagnose` on 100 MB logs, beside a 1 kB log."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from hashlib import sha1
from pathlib import Path

SIZE = 100_000_000
ENDING = "\nValueError: No available memory for the cache blocks.\n"
PREFIX = "(APIServer pid=1) {} 12-25 10:18:19 [serving.py:105] "


def requests(row: int) -> str:
    request = sha1(str(row).encode()).hexdigest()
    return (
        f"{PREFIX.format('INFO')}Added request chatcmpl-{request}.\n"
        f'(APIServer pid=1) INFO: 127.0.0.1:{row} - "POST /v1/chat/completions HTTP/1.1" 200 OK\n'
    )


def tracebacks(row: int) -> str:
    lines = [
        f'  File "/usr/lib/python3.12/site-packages/vllm/renderers/base.py", line {row}, in render',
        "    return await func(*args, **kwargs)",
        f"ValueError: Input length ({row}) exceeds model's maximum context length (256).",
    ]
    return "".join(f"{PREFIX.format('ERROR')}{line}\n" for line in lines)


def measure(log: Path, text: Callable[[int], str], size: int) -> tuple[float, float]:
    with log.open("w") as file:
        row = written = 0
        while written < size:
            written += file.write(text(row))
            row += 1
        file.write(ENDING)
    argv = [sys.executable, "-m", "jetson_kit", "diagnose", str(log), "--json"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as child:
        assert child.stdout and json.load(child.stdout)["kind"] == "kv_cache_empty"
        usage = os.wait4(child.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    shapes = {"requests": requests, "tracebacks": tracebacks, "one line": lambda _: "QUJD" * 250}
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "engine.log")
        _, small = measure(log, requests, 1000)
        for name, text in shapes.items():
            seconds, peak = measure(log, text, SIZE)
            began = time.process_time()
            with log.open() as file:
                sum(len(block.split()) for block in iter(lambda: file.read(1 << 16), ""))
            words = time.process_time() - began
            print(
                f"{name:11} {seconds:4.1f} s of CPU, {seconds / words:4.1f}x counting its words;"
                f" {peak:.0f} MiB, {peak / small:.2f}x a 1 kB log"
            )


if __name__ == "__main__":
    main()
