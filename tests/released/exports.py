"""Reads the stored units and manifests."""

import re
import shlex

import yaml

from tests.released.snapshot import STORED
from tests.released.user_files import PROGRAM


def unit_command(kit, name):
    """The kit's arguments in a restored unit."""
    (line,) = re.findall(r"(?m)^ExecStart=(.*)", (kit.folder / "exports" / name).read_text())
    program, *arguments = shlex.split(line)
    assert program == PROGRAM
    return arguments


def compose_calls(release, name):
    """The changes file, and the commands of the first step, the gateway and its readiness probe."""
    document = yaml.safe_load((STORED / release / "exports" / name).read_text())
    prepare, gateway = (document["services"][each] for each in ("prepare", "gateway"))
    probe = gateway["healthcheck"]["test"][1:]
    return (
        document["configs"]["changes"]["content"],
        prepare["entrypoint"],
        gateway["command"],
        probe,
    )


def kubernetes_calls(release, name):
    config_map, daemon_set, _ = yaml.safe_load_all(
        (STORED / release / "exports" / name).read_text()
    )
    pod = daemon_set["spec"]["template"]["spec"]
    (prepare,), (_, gateway) = pod["initContainers"], pod["containers"]
    probe = gateway["readinessProbe"]["exec"]["command"]
    return config_map["data"]["changes.json"], prepare["command"], gateway["command"], probe
