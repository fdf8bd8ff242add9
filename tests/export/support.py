"""Reading units as systemd does, and a stand-in for systemctl that runs their real commands."""

import codecs
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

_WORD = re.compile(r'"((?:[^"\\]|\\.)*)"|(\S+)')


def values(unit, key):
    return re.findall(rf"^{key}=(.*)$", unit, re.M)


def words(line):
    found = [
        bare or codecs.escape_decode(quoted.encode())[0] for quoted, bare in _WORD.findall(line)
    ]
    return [os.fsdecode(each).replace("%%", "%") for each in found]


def argv(line):
    return [each.replace("$$", "$") for each in words(line.lstrip("-+"))]


def install_systemctl(kit):
    """Returns the file that lists its calls."""
    folder = kit.folder / "bin"
    folder.mkdir()
    (folder / "systemctl").write_text(f'#!/bin/sh\nexec {sys.executable} {__file__} "$@"\n')
    (folder / "systemctl").chmod(0o755)
    kit.env["PATH"] = f"{folder}:{kit.env['PATH']}"
    calls = kit.folder / "systemctl.calls"
    calls.touch()
    return calls


def _systemctl(verb, *arguments):
    folder = Path(os.environ["TESTBED_KIT"])
    pid_file = folder / "main.pid"
    pid = int(pid_file.read_text()) if pid_file.exists() else 0
    about_server = "jetson-cosmos.service" in arguments
    if verb == "show":
        print(pid if about_server else 0)
        return
    with (folder / "systemctl.calls").open("a") as calls:
        print(verb, *arguments, file=calls)
    if verb in ("restart", "disable") and about_server:
        if pid:
            _stop(pid)
            pid_file.unlink()
        if verb == "restart":
            pid_file.write_text(str(_start(folder)))


def _stop(pid):
    os.kill(pid, signal.SIGTERM)
    try:
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        pass


def _start(folder):
    """With the unit's variables and no others, but for those that make this machine a board."""
    root = Path(os.environ["JETSON_COSMOS_SYSROOT"])
    unit = (root / "etc/systemd/system/jetson-cosmos.service").read_text()
    env = {name: os.environ[name] for name in ("JETSON_COSMOS_SYSROOT", "TESTBED_KIT", "HOME")}
    env |= dict(words(line)[0].split("=", 1) for line in values(unit, "Environment"))
    secrets = root / values(unit, "EnvironmentFile")[0].lstrip("-/")
    load = 'set -a; [ ! -e "$0" ] || . "$0"; exec "$@"'
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices,
        (folder / "journal").open("a") as journal,
    ):
        name = f"testbed-{os.urandom(8).hex()}"
        notices.bind(f"\0{name}")
        notices.settimeout(0.2)
        child = subprocess.Popen(
            ["/bin/sh", "-c", load, secrets, *argv(values(unit, "ExecStart")[0])],
            env=env | {"NOTIFY_SOCKET": f"@{name}"},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=journal,
            stderr=journal,
            start_new_session=True,
        )
        while child.poll() is None:
            try:
                if b"READY=1" in notices.recv(4096):
                    return child.pid
            except TimeoutError:
                pass
    sys.exit("Job for jetson-cosmos.service failed.")


if __name__ == "__main__":
    _systemctl(*sys.argv[1:])
