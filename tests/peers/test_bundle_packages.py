"""A bundle's real wheels, from pip's index."""

import json
import platform
import subprocess

import pytest
from packaging.utils import canonicalize_name, parse_wheel_filename

from jetson_kit.bundle.contents import KIT, WHEELS, BundleTarget
from jetson_kit.bundle.installer import gather_packages
from jetson_kit.events import ignore
from jetson_kit.host.environments import lock_file
from jetson_kit.host.home import Home
from tests.released.snapshot import STORED
from tests.testbed import python_of

pytestmark = pytest.mark.peers


def pins_of(*extras):
    lines = (line for extra in extras for line in lock_file(extra).read_text().splitlines())
    return {line.split()[0] for line in lines if "==" in line}


@pytest.mark.parametrize(("l4t", "python"), [("36.5", "3.10"), ("39.2", "3.12")])
def test_a_boards_wheels_are_those_of_the_lock(tmp_path, l4t, python):
    target = BundleTarget("super-nano", l4t, "aarch64", python)
    gather_packages(Home.current(), target, ["webui"], tmp_path, ignore)
    wheels = (parse_wheel_filename(path.name) for path in (tmp_path / WHEELS).glob("*.whl"))
    found = {f"{name}=={version}" for name, version, *_ in wheels if name != "jetson-cosmos"}
    assert len(found) > 50 and not found - pins_of(None, "webui")


def test_the_script_installs_the_locked_versions_without_an_index(kit, tmp_path):
    target = BundleTarget("gpu", None, platform.machine(), "3.10")
    gather_packages(Home.current(), target, [], tmp_path, ignore)
    env = kit.on_board("super-nano-r36", l4t="39.2.0").env | {"PYTHON": str(python_of("3.10"))}
    subprocess.run(
        ["sh", tmp_path / KIT / "install", STORED / "0.1.0/site.tar"], env=env, check=True
    )

    listing = [kit.home / "kit/bin/python", "-m", "pip", "list", "--format=json"]
    installed = json.loads(subprocess.check_output([*listing, "--exclude=jetson-cosmos"]))
    found = {f"{canonicalize_name(each['name'])}=={each['version']}" for each in installed}
    assert not found - pins_of(None) and any(each.startswith("apprise==") for each in found)

    kit.json("clean", "program", "--yes")
    assert not (kit.home / "kit").exists() and not [*kit.folder.glob("user/.local/bin/*")]
