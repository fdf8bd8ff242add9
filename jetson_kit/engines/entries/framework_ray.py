"""Usage: framework_ray.py --host HOST --port PORT [--gradio-port PORT] FLAGS...

Runs the framework's Ray Serve command, which has no flags for its address, and Gradio beside it.
"""

import argparse
import os
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException
from importlib import import_module
from typing import Any

_PACKAGE = "cosmos_framework.inference.ray"


def run_page(argv: list[str], port: int) -> None:
    """It asks the server for its models once, and ends if there is no answer."""
    while not is_serving(port):
        time.sleep(1)
    print(f"Gradio ended with the code {subprocess.call(argv)}. The API goes on.", flush=True)


def is_serving(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port)) as server:
        server.request("GET", "/models")
        return server.getresponse().status == 200
    return False


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False)
    for name in ("--host", "--port", "--gradio-port", "--output-dir"):
        parser.add_argument(name)
    ours, theirs = parser.parse_known_args()
    sys.argv[1:] = [*theirs, "--output-dir", ours.output_dir]
    # Ray's own ports take no key. As one node, it keeps most of them on loopback.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray, serve = import_module("ray"), import_module("ray.serve")
    # The dashboard's process asks the clouds' metadata addresses where it runs, even when the
    # dashboard and the usage statistics are both off.
    services: Any = import_module("ray._private.services")
    services.start_api_server = lambda *_, **__: (None, None)
    ray.init(address="local", include_dashboard=False)
    serve.start(http_options={"host": ours.host, "port": int(ours.port)})
    ray.init = partial(ray.init, ignore_reinit_error=True)  # type: ignore[attr-defined]
    if ours.gradio_port:
        page = ["--host", ours.host, "--port", ours.gradio_port]
        server = ["--server-host", "127.0.0.1", "--server-port", ours.port]
        outputs = ["--server-output-dir", ours.output_dir]
        argv = [sys.executable, "-m", f"{_PACKAGE}.gradio", *page, *server, *outputs]
        threading.Thread(target=run_page, args=(argv, int(ours.port)), daemon=True).start()
    import_module(f"{_PACKAGE}.serve").main()


if __name__ == "__main__":
    main()
