"""The package as users get it: with only its declared dependencies, away from the checkout."""

from pathlib import Path

import pytest

from jetson_kit import __version__
from tests.testbed import python_of
from tests.testbed.support import program, run_checked

pytestmark = pytest.mark.stack

IMPORT_THE_KIT = """
import importlib, pkgutil, jetson_kit.cli
for module in pkgutil.walk_packages(jetson_kit.cli.__path__, "jetson_kit.cli."):
    importlib.import_module(module.name)
print(jetson_kit.__file__)
"""
# `import ngcsdk` works without six; its registry does not.
USE_NGCSDK = "import ngcsdk; print(ngcsdk.Client().registry.model.list_files.__name__)"


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # By way of the source distribution, so that it is known to be whole too.
    run_checked(program("uv"), "build", "--out-dir", folder, checkout)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("version", ["3.10", "3.12"])
def test_it_works_once_installed(kit, checkout, wheel, version, source):
    venv = kit.folder / "venv"
    python = venv / "bin/python"
    requirement = wheel if source == "wheel" else f"git+file://{checkout}"
    run_checked(program("uv"), "venv", "--python", python_of(version), venv, cwd=kit.folder)
    run_checked(program("uv"), "pip", "install", "--python", python, requirement, cwd=kit.folder)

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
