"""A real image registry on loopback."""

import subprocess
from contextlib import contextmanager

import yaml

from tests.testbed.support import answers, free_port, program, wait_until


@contextmanager
def running_registry(folder):
    address = f"127.0.0.1:{free_port()}"
    settings = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": address},
    }
    (folder / "config.yml").write_text(yaml.safe_dump(settings))
    argv = [program("docker-registry"), "serve", folder / "config.yml"]
    with (folder / "log").open("w") as log, subprocess.Popen(argv, stdout=log, stderr=log) as child:
        try:
            wait_until(lambda: answers(f"http://{address}/v2/"), 60, "the registry")
            yield address
        finally:
            child.kill()
