"""One question to a short-lived process, as JSON over pipes.

The vendors' libraries are large, print, and read their variables once, at import.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from jetson_kit.errors import HostError
from jetson_kit.host.children import python_module
from jetson_kit.store.failures import DownloadCancelledError, unreachable

Message = dict[str, Any]

_DEADLINE_S = 180
_POLL_S = 0.1


def certificate_bundle() -> str | None:
    """The user's own certificates, by any of the variables that HTTP libraries read."""
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        if path := os.environ.get(variable):
            if not os.path.exists(path):
                raise HostError(
                    f"{variable} names {path}, which does not exist.",
                    next_step=f"correct or unset {variable}",
                )
            return os.path.abspath(path)
    return None


def ask(
    module: str, service: str, question: Message, env: Mapping[str, str], cancel: threading.Event
) -> Message:
    if bundle := certificate_bundle():
        env = {**env, "REQUESTS_CA_BUNDLE": bundle}
        if os.path.isfile(bundle):
            env["SSL_CERT_FILE"] = bundle
    with subprocess.Popen(
        python_module(f"{__package__}.{module}"),
        # -m imports from the working folder, and the user's may hold a registry.py.
        cwd=Path(__file__).parents[2],
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as child:
        try:
            output = _wait(child, json.dumps(question).encode(), service, cancel)
        finally:
            child.kill()
    try:
        reply: Message = json.loads(output)
    except ValueError:
        reply = {"broken": f"It ended with code {child.returncode}."}
    if "broken" in reply:
        raise HostError(
            f"The client library for {service} could not run.",
            evidence=[reply["broken"]],
            next_step="check that memory is free; if it is, install jetson-cosmos again",
        )
    return reply


def _wait(
    child: "subprocess.Popen[bytes]", question: bytes, service: str, cancel: threading.Event
) -> bytes:
    deadline = time.monotonic() + _DEADLINE_S
    unsent: bytes | None = question
    while not cancel.is_set():
        try:
            return child.communicate(unsent, timeout=_POLL_S)[0]
        except subprocess.TimeoutExpired:
            unsent = None
        if time.monotonic() > deadline:
            raise unreachable(service, "No answer came in time.")
    raise DownloadCancelledError


def reply_with(answer: Callable[[Message], Message]) -> None:
    """The child's side."""
    question = json.load(sys.stdin)
    try:
        with redirect_stdout(sys.stderr):
            reply = answer(question)
    except ImportError as error:
        reply = {"broken": str(error)}
    sys.stdout.write(json.dumps(reply))
    sys.stdout.flush()
    # Unloading these libraries takes longer than most requests.
    os._exit(0)
