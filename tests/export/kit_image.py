"""The kit's own image, built from docker/kit."""

import os
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from tests.testbed import REPO, cached, python_of
from tests.testbed.images import ensure_image, import_image
from tests.testbed.support import program, run_checked

LOCK = REPO / "jetson_kit/locks/kit.txt"
# Wheels expect these of the system, and python:slim has them.
LIBRARIES = ("libstdc++.so.6", "libmvec.so.1", "libz.so.1")


@contextmanager
def built_kit_image(docker_client):
    """Its base already has the dependencies, so that the build needs no network."""
    needs = [each for each in metadata.requires("jetson-cosmos") if "extra ==" not in each]
    needs.append("apprise")

    def build_base(tag):
        python = python_of("3.12")
        install = [program("uv"), "pip", "install", "--no-config", "--python", python, "hatchling"]
        install += [*needs, "--constraint", LOCK, "--target"]
        folder = cached("kit-needs", lambda to: run_checked(*install, to), needs, LOCK)
        env = {
            "PATH": f"{python.parent}:/usr/bin:/bin",
            "PYTHONPATH": folder,
            "PIP_NO_INDEX": "1",
            # pip reads this one the wrong way round.
            "PIP_NO_BUILD_ISOLATION": "0",
        }
        folders, unused = [python.parents[1], folder], ["*.a", "include", "conda-meta"]
        libraries = [str(next(Path("/lib").glob(f"*-linux-gnu/{name}"))) for name in LIBRARIES]
        programs = ["/bin/sh", program("cat"), *libraries]
        import_image(docker_client, tag, programs, folders, env, unused)

    tag = f"testbed/kit:{os.urandom(6).hex()}"
    docker_client.images.build(
        path=str(REPO),
        dockerfile="docker/kit/Dockerfile",
        buildargs={
            "BASE": ensure_image(docker_client, "kit-base", build_base, needs, LOCK, LIBRARIES)
        },
        network_mode="none",
        tag=tag,
        forcerm=True,
    )
    try:
        yield tag
    finally:
        docker_client.images.remove(tag, force=True)
