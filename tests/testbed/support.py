"""Waiting, ports, and a cache that several test processes can fill at once."""

import fcntl
import hashlib
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

REPO = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("TESTBED_CACHE") or Path.home() / ".cache/jetson-cosmos-testbed")

_ports_given = set()


def require(condition, reason):
    """Skip the test unless the condition holds. In CI, a skipped `stack` test fails."""
    if not condition:
        pytest.skip(reason)


def search_path():
    """PATH, with this environment's programs (uv) and the administrator's (dockerd)."""
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])


def program(name):
    path = shutil.which(name, path=search_path())
    require(path, f"needs the program {name}")
    return path


def run_checked(*argv, env=None, cwd=None):
    """Run a program and return its output. A failure shows the end of what it printed."""
    argv = [str(word) for word in argv]
    env = {**os.environ, "PATH": search_path(), **(env or {})}
    done = subprocess.run(
        argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        output = (done.stdout + done.stderr)[-6000:]
        raise RuntimeError(f"{' '.join(argv)} exited with {done.returncode}:\n{output}")
    return done.stdout


def free_port():
    """A free loopback port that this process has not handed out before."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def wait_until(predicate, timeout=60, what="the condition"):
    """Return the predicate's first true result. Its exceptions pass through."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return result


def answers(url):
    """Whether a GET of this loopback address gives 200."""
    try:
        return httpx.get(url, timeout=5, trust_env=False, verify=False).status_code == 200
    except httpx.TransportError:
        return False


@contextmanager
def locked(name):
    (CACHE / "locks").mkdir(parents=True, exist_ok=True)
    with open(CACHE / "locks" / name, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fingerprint(*recipe):
    """A short hash of strings, and of the contents of files and folders (given as Paths)."""
    digest = hashlib.sha256()
    for part in recipe:
        if isinstance(part, Path):
            files = sorted(part.iterdir()) if part.is_dir() else [part]
            digest.update(b"\0".join(file.read_bytes() for file in files if file.is_file()))
        else:
            digest.update(f"{part}\0".encode())
    return digest.hexdigest()[:12]


def cached(name, build, *recipe):
    """The folder that `build(folder)` makes, built once for each recipe.

    It is built in place, because environments can't be moved; a marker says that it is whole.
    """
    folder = CACHE / f"{name}-{fingerprint(*recipe)}"
    whole = CACHE / f"{folder.name}.whole"
    with locked(folder.name):
        if not (whole.exists() and folder.exists()):
            whole.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            whole.touch()
    return folder
