"""A real Docker engine that keeps to its own folder and leaves the machine's network alone."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import docker
import psutil

from tests.testbed.support import CACHE, fingerprint, locked, program, require, wait_until


class Dockerd:
    """`with Dockerd() as engine:` gives an empty engine, and deletes it afterwards.

    `runtime=False` leaves the nvidia runtime out. `stop()` and `start()` restart it.
    """

    def __init__(self, folder=None, runtime=True, flags=()):
        self._temporary = folder is None
        # Not pytest's folder: the paths of the sockets below it would pass the kernel's limit.
        self.folder = Path(folder or tempfile.mkdtemp(prefix="dockerd-"))
        self.host = f"unix://{self.folder}/docker.sock"
        self.data_root = self.folder / "data"
        self._runtime = runtime
        self._flags = list(flags)

    @classmethod
    def shared(cls):
        return cls(CACHE / "docker")

    def client(self):
        return docker.DockerClient(self.host, timeout=600)

    def process(self):
        """The running engine, whichever test process started it, or None."""
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int((self.folder / "docker.pid").read_text()))
            if f"--host={self.host}" in process.cmdline():
                return process
        return None

    def start(self):
        require(os.geteuid() == 0, "a private Docker engine needs root")
        require(
            not Path("/sys/class/net/docker0").exists(),
            "a private Docker engine would delete the docker0 bridge of this machine's own",
        )
        with locked(f"dockerd-{fingerprint(self.host)}"):
            if not self.process():
                self._launch()
        return self

    def _launch(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "docker.pid").unlink(missing_ok=True)
        # After a reboot its stale pid files could name other processes.
        (self.folder / "run/containerd/containerd.pid").unlink(missing_ok=True)
        (self.folder / "daemon.json").write_text("{}")
        log = self.folder / "dockerd.log"
        with log.open("w") as output:
            child = subprocess.Popen(
                self._argv(),
                env={"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

        def listening():
            assert child.poll() is None, f"dockerd ended:\n{log.read_text()[-3000:]}"
            with suppress(docker.errors.DockerException), closing(self.client()) as client:
                return client.ping()
            return False

        wait_until(listening, 120, "dockerd")
        self._child = child

    def _argv(self):
        namespace = f"testbed-{fingerprint(self.host)}"
        return [
            program("dockerd"),
            f"--host={self.host}",
            f"--config-file={self.folder}/daemon.json",
            f"--data-root={self.data_root}",
            f"--exec-root={self.folder}/run",
            f"--pidfile={self.folder}/docker.pid",
            f"--containerd-namespace={namespace}",
            f"--containerd-plugins-namespace={namespace}-plugins",
            *(f"--{flag}=false" for flag in ("iptables", "ip6tables", "ip-forward", "ip-masq")),
            "--bridge=none",
            "--shutdown-timeout=2",
            *([f"--add-runtime=nvidia={program('runc')}"] if self._runtime else []),
            *self._flags,
        ]

    def stop(self):
        if process := self.process():
            process.terminate()
            wait_until(lambda: not self.process(), 120, "dockerd to end")
        if child := vars(self).pop("_child", None):
            child.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.stop()
        if self._temporary:
            # The engine leaves the host's network namespace mounted.
            mounts = [mount.mountpoint for mount in psutil.disk_partitions(all=True)]
            for mount in sorted(mounts, reverse=True):
                if Path(mount).is_relative_to(self.folder):
                    subprocess.run(["umount", mount], check=False)
            shutil.rmtree(self.folder, ignore_errors=True)
