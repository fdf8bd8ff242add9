"""A service's life on real Docker. Only systemctl and the engine are stood in for."""

import httpx
import pytest
import yaml

from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from tests.export.support import install_systemctl
from tests.export.test_units import CAMERAS
from tests.testbed import fake_checkpoint, free_port

pytestmark = pytest.mark.stack

KEY = 'open"sesame$HOME'


def test_install_serves_and_uninstall_removes_only_ours(kit, docker_host, docker_client, standin):
    calls = install_systemctl(kit.use_docker(docker_host).on_board("super-nano-r36"))
    kit.env.update(JETSON_COSMOS_API_KEY=KEY, GATE="hunter2")
    fake_checkpoint(kit.folder / "model")
    (kit.folder / "cameras.toml").write_text(CAMERAS)
    units, secrets = kit.sysroot / "etc/systemd/system", kit.sysroot / "etc/jetson-cosmos"
    port = free_port()
    flags = ["--image", standin.image, "--model", "model", "--port", port]

    with Daemon(Home.under(kit.home), "server").claim():
        refused = kit.run("service", "install", *flags)
    assert refused.returncode == 11 and "jetson-cosmos stop" in refused.stderr
    assert not units.exists()

    done = kit.run("service", "install", *flags, "--watch", "cameras.toml")
    assert done.returncode == 0, done.stderr
    assert (units / "jetson-cosmos.service").read_text() in done.stderr
    shown = done.stdout + done.stderr + "".join(each.read_text() for each in units.iterdir())
    assert "sesame" not in shown and "hunter2" not in shown
    assert [each.stat().st_mode & 0o777 for each in secrets.iterdir()] == [0o600, 0o600]
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as web:
        assert web.get("/ready").status_code == 401
        assert web.get("/ready", headers={"Authorization": f"Bearer {KEY}"}).status_code == 200

    # The plan that worked is exported, even though its engine has now taken the memory.
    kit.on_board("super-nano-r36", available_kib=500_000)
    exported = kit.json("export", "compose", *flags)
    command = yaml.safe_load(exported["files"]["compose.yaml"])["services"]["engine"]["command"]
    assert exported["proven"] and "has not served" not in str(exported)
    assert command[7:] == standin.starts[-1].argv[6:]
    kit.on_board("super-nano-r36")

    # Again, over its own server, without the watch, and with an engine that talks nonsense.
    standin.figures["behaviour"] = "garbage"
    failed = kit.run("service", "install", *flags)
    assert failed.returncode == 8 and "journalctl" in failed.stderr
    assert [each.name for each in units.iterdir()] == ["jetson-cosmos.service"]
    assert [each.name for each in secrets.iterdir()] == ["key.env"]

    (units / "jetson-cosmos-webui.service").write_text("[Unit]\nDescription=My own\n")
    assert len(kit.json("service", "uninstall")["files"]) == 2
    assert [each.name for each in units.iterdir()] == ["jetson-cosmos-webui.service"]
    assert not secrets.exists() and not kit.containers(docker_client) and not kit.processes()
    assert calls.read_text().splitlines() == [
        "daemon-reload",
        "enable jetson-cosmos.service jetson-cosmos-watch.service",
        "restart jetson-cosmos.service jetson-cosmos-watch.service",
        "disable --now jetson-cosmos-watch.service",
        "daemon-reload",
        "enable jetson-cosmos.service",
        "restart jetson-cosmos.service",
        "disable --now jetson-cosmos.service",
        "daemon-reload",
    ]

    (units / "jetson-cosmos.service").write_text("[Unit]\nDescription=My own\n")
    assert "not replaced" in kit.run("service", "install", *flags).stderr
