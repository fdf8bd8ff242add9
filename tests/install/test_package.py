"""The package as users get it: with only its declared dependencies, away from the checkout."""

from pathlib import Path

import pytest

from jetson_kit import __version__
from jetson_kit.host.environments import lock_file
from tests.install import first_use
from tests.testbed import python_of
from tests.testbed.support import program, run_checked
from tests.watch.helpers import RED, lines_of
from tests.watch.servers import RtspCamera

pytestmark = pytest.mark.stack

IMPORT_THE_KIT = """
import importlib, pkgutil, jetson_kit.cli
for module in pkgutil.walk_packages(jetson_kit.cli.__path__, "jetson_kit.cli."):
    importlib.import_module(module.name)
print(jetson_kit.__file__)
"""
FIND_THE_LOCK = "from jetson_kit.host.environments import lock_file; print(bool(lock_file(None)))"
# A frame that only the garbage collector frees makes its decoder allocate another.
COUNT_CYCLES = """
import av, gc
from jetson_kit.media.frames import upright
upright(av.VideoFrame(64, 48), (32, 24))
gc.collect()
upright(av.VideoFrame(64, 48), (32, 24))
print(gc.collect())
"""
# `import ngcsdk` works without six; its registry does not.
USE_NGCSDK = "import ngcsdk; print(ngcsdk.Client().registry.model.list_files.__name__)"


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # By way of the source distribution, so that it is known to be whole too.
    run_checked(program("uv"), "build", "--out-dir", folder, checkout)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    server = RtspCamera(tmp_path_factory.mktemp("rtsp"))
    server.picture[:] = RED
    yield server.start()
    server.stop()


@pytest.mark.parametrize(
    ("version", "source"),
    [("3.10", "git"), ("3.12", "wheel"), pytest.param("3.13", "wheel", marks=pytest.mark.peers)],
)
def test_it_works_once_installed(
    kit, checkout, wheel, standin, standin_engine, camera, version, source, docker_host, ngc
):
    venv = kit.folder / "venv"
    python = venv / "bin/python"
    requirement = wheel if source == "wheel" else f"git+file://{checkout}"
    run_checked(program("uv"), "venv", "--python", python_of(version), venv, cwd=kit.folder)
    install = ["install", "--python", python, "--constraint", lock_file(None), requirement]
    run_checked(program("uv"), "pip", *install, cwd=kit.folder)

    kit.command = [venv / "bin/jetson-cosmos"]
    kit.env.pop("PYTHONPATH", None)
    kit.on_board("super-nano-r36")
    assert __version__ in kit.run("--version").stdout
    assert kit.json("detect")["profile"] == "super-nano"
    assert "--enforce-eager" in kit.json("plan")["command"]

    def evaluate(code):
        return run_checked(python, "-I", "-c", code, env=kit.env, cwd=kit.folder).strip()

    assert Path(evaluate(IMPORT_THE_KIT)).is_relative_to(venv)
    assert evaluate(USE_NGCSDK) == "list_files"
    assert evaluate(FIND_THE_LOCK) == "True"
    assert evaluate(COUNT_CYCLES) == "0"

    url = first_use.start_gateway(kit, standin_engine)
    clip = first_use.ask_about_a_picture_and_a_clip(kit, url, standin)
    assert "red" in first_use.colour_of(kit, url, camera.url)
    captions = lines_of(
        kit.run("watch", clip, "--prompt", first_use.QUESTION, "--url", url, "--json")
    )
    assert "blue" in str(captions).lower()
    if version != "3.13":
        assert "green" in first_use.run_the_main_job(kit, docker_host, standin.image, ngc)
