"""What the compose and Kubernetes exports hold, and the step that they run on a board."""

import json
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from jetson_kit.deploy import export
from jetson_kit.deploy.prepare_step import prepare
from jetson_kit.deploy.stack import GatewayOptions, engine_port
from jetson_kit.errors import InputError, UnsupportedError, UsageError
from jetson_kit.events import ignore
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices
from jetson_kit.prepare import jobs
from jetson_kit.prepare.launches import launch_of
from jetson_kit.prepare.plans import plan_job
from tests.testbed import fake_checkpoint, require, write_board

NANO = export.FleetOptions(Choices(profile="super-nano"), GatewayOptions("127.0.0.1", 8000))


@pytest.fixture(autouse=True)
def on_a_pc(tmp_path, monkeypatch):
    monkeypatch.setenv("JETSON_COSMOS_SYSROOT", str(write_board(tmp_path / "pc", None)))


def choosing(**choices):
    return replace(NANO, choices=replace(NANO.choices, **choices))


def documents(render, options):
    (text,) = render(Home.current(), options, ignore).files.values()
    return list(yaml.safe_load_all(text))


def test_a_pc_exports_for_a_board_without_the_key_or_a_file_written(kit):
    kit.on_board(None).env["JETSON_COSMOS_API_KEY"] = "open-sesame"
    done = kit.run("export", "compose", "--profile", "super-nano", "--host", "0.0.0.0", "--replan")
    services = yaml.safe_load(done.stdout)["services"]

    assert "open-sesame" not in done.stdout + done.stderr
    assert "has not served" in done.stderr and "--replan has no effect" in done.stderr
    assert not kit.home.exists()
    assert services["engine"]["runtime"] == "nvidia"
    assert services["engine"]["command"][3:5] == ["--host", "127.0.0.1"]
    assert {"0.0.0.0", "--check-every=60"} <= set(services["gateway"]["command"])
    assert "--check-every" not in kit.run("export", "compose", "--no-verify").stdout


@pytest.mark.parametrize("downloaded", [True, False])
def test_a_board_gets_the_files_that_serve_would_mount(tmp_path, downloaded):
    weights, view, home = fake_checkpoint(tmp_path / "weights"), tmp_path / "view", Home.current()
    before = {path: path.read_text() for path in weights.glob("*.json")}
    local = choosing(model=str(weights))
    config_map = documents(export.kubernetes, local if downloaded else NANO)[0]
    changes = tmp_path / "changes.json"
    changes.write_text(config_map["data"]["changes.json"])

    prepare(home, weights, view, changes, tmp_path / "key")
    key = (tmp_path / "key").read_text()
    (view / "left-over").symlink_to("gone")
    prepare(home, weights, view, changes, tmp_path / "key")

    wanted = launch_of(home, plan_job(home, jobs.make_job(home, local.choices))).files
    assert len(wanted) == 3
    assert {name: json.loads((view / name).read_text()) for name in wanted} == wanted
    assert json.loads(changes.read_text())["files"] == (wanted if downloaded else {})
    assert {path.name for path in view.iterdir()} == {path.name for path in weights.iterdir()}
    assert {path: path.read_text() for path in before} == before
    assert (tmp_path / "key").read_text() == key


def test_a_board_refuses_a_missing_checkpoint_and_a_newer_export(tmp_path):
    changes = tmp_path / "changes.json"
    changes.write_text('{"version": 1}')
    with pytest.raises(InputError, match="not a whole checkpoint"):
        prepare(Home.current(), tmp_path / "weights", tmp_path / "view", changes, None)
    changes.write_text('{"version": 2}')
    with pytest.raises(InputError, match="same version"):
        prepare(Home.current(), tmp_path / "weights", tmp_path / "view", changes, None)


def test_the_daemon_set_suits_a_jetson():
    options = choosing(engine_flags=("--chat-template", "$(HOME) $x"))
    _, daemon_set, service = documents(export.kubernetes, options)
    pod = daemon_set["spec"]["template"]["spec"]
    engine, gateway = pod["containers"]

    assert pod["nodeSelector"] == {
        "kubernetes.io/arch": "arm64",
        "jetson-cosmos/profile": "super-nano",
    }
    assert (pod["runtimeClassName"], pod["enableServiceLinks"]) == ("nvidia", False)
    assert daemon_set["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"] == 0
    assert engine["resources"]["limits"] == {"nvidia.com/gpu": 1}
    assert "@sha256:" in engine["image"]
    assert engine["command"][-1] == "$$(HOME) $$x"
    # The kubelet's own requests could reach neither the pod's loopback nor /ready.
    assert "exec" in engine["livenessProbe"] and "exec" in gateway["readinessProbe"]
    assert "secretKeyRef" in gateway["env"][0]["valueFrom"]
    assert "hostNetwork" not in pod and "hostPort" not in gateway["ports"][0]
    assert service["spec"]["internalTrafficPolicy"] == "Local"


@pytest.mark.parametrize(("model", "thinks"), [("cosmos3-edge", True), (None, False)])
def test_the_gateway_is_told_of_a_model_that_thinks(model, thinks):
    services = documents(export.compose, choosing(profile="thor", model=model))[0]["services"]
    assert ("--thinks" in services["gateway"]["command"]) is thinks


def test_a_split_model_asks_for_each_of_its_gpus():
    daemon_set = documents(export.kubernetes, choosing(profile="gpu", model="cosmos3-super"))[1]
    engine = daemon_set["spec"]["template"]["spec"]["containers"][0]
    split = int(engine["command"][engine["command"].index("--tensor-parallel-size") + 1])
    assert engine["resources"]["limits"]["nvidia.com/gpu"] == split > 1


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"profile": "gpu", "model": "cosmos3-nano", "engine": "trtllm"}, "no key of its own"),
        ({"profile": "thor", "model": "cosmos3-edge"}, "may pull different images"),
    ],
)
def test_an_open_engine_and_a_moving_tag_are_warned_of(choices, words):
    assert words in str(export.compose(Home.current(), choosing(**choices), ignore).warnings)
    assert words not in str(export.compose(Home.current(), NANO, ignore).warnings)


@pytest.mark.parametrize("only", ["python3", "curl"])
def test_the_engines_probe_ends_only_an_engine_that_fails_the_self_test(tmp_path, only):
    found = sys.executable if only == "python3" else shutil.which(only)
    require(found, f"needs {only}")
    (tmp_path / only).symlink_to(found)
    (tmp_path / "cat").symlink_to(shutil.which("cat"))
    replies = {}

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            status, document = replies[self.path]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

    services = documents(export.compose, choosing(engine="llama.cpp"))[0]["services"]
    shell, flag, script = services["engine"]["healthcheck"]["test"][1:]
    with (
        HTTPServer(("127.0.0.1", 0), Server) as server,
        subprocess.Popen(["sleep", "60"]) as engine,
    ):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        (tmp_path / "pid").write_text(str(engine.pid))
        for old, new in {
            "$$": "$",
            f":{engine_port(8000)}/": f":{server.server_port}/engine/",
            ":8000/": f":{server.server_port}/gateway/",
            "/tmp/jetson-cosmos-engine.pid": str(tmp_path / "pid"),
        }.items():
            assert old in script
            script = script.replace(old, new)

        def passes(health, gateway):
            replies.update({"/engine/health": (health, {}), "/gateway/health": gateway})
            env = {"PATH": str(tmp_path), "http_proxy": "http://127.0.0.1:1"}
            return subprocess.run([shell, flag, script], env=env).returncode == 0

        failed = (200, {"alive": True, "self_test": "failed"})
        assert passes(200, (200, {"alive": True})) and passes(200, (500, {}))
        # An engine that is still starting is not the one that failed.
        assert not passes(503, failed) and engine.poll() is None
        assert not passes(200, failed) and engine.wait(10) == -9
        server.shutdown()


def test_only_a_full_board_is_warned_about_k3s():
    for profile, is_warned in {"super-nano": True, "agx-orin": False, "gpu": False}.items():
        warnings = export.kubernetes(Home.current(), choosing(profile=profile), ignore).warnings
        assert ("k3s agent" in str(warnings)) == is_warned


@pytest.mark.parametrize(("profile", "devices"), [("super-nano", ["all"]), ("gpu", [])])
def test_only_a_jetson_overrides_the_device_plugins_gpu_id(profile, devices):
    (text,) = export.kubernetes(Home.current(), choosing(profile=profile), ignore).files.values()
    engine = list(yaml.safe_load_all(text))[1]["spec"]["template"]["spec"]["containers"][0]
    assert [e["value"] for e in engine["env"] if e["name"] == "NVIDIA_VISIBLE_DEVICES"] == devices
    assert ("nvidia.com/gpu.present=true" in text) == bool(devices)


def test_an_offline_site_pulls_nothing():
    options = replace(NANO, offline=True, kit_image="kit:1", model_dir=Path("/srv/model"))
    services = documents(export.compose, options)[0]["services"]
    assert {each["pull_policy"] for each in services.values()} == {"never"}
    assert "@" not in services["engine"]["image"]
    assert services["engine"]["volumes"][0]["source"] == "/srv/model"


@pytest.mark.parametrize(
    ("render", "options", "error", "words"),
    [
        (export.compose, choosing(profile="cpu"), UnsupportedError, "export systemd"),
        (export.kubernetes, choosing(profile="cpu"), UnsupportedError, "local process"),
        (
            export.compose,
            choosing(profile="thor", engine="transformers"),
            UnsupportedError,
            "another --engine",
        ),
        (export.compose, choosing(model="some/model"), UsageError, "sizes are unknown"),
        (export.compose, replace(NANO, model_dir=Path("models")), UsageError, "--model-dir"),
        (export.compose, replace(NANO, kit_image="a b"), UsageError, "NAME:TAG"),
        (export.compose, replace(NANO, gateway=GatewayOptions("::1", 80)), UsageError, "port 80"),
        (
            export.kubernetes,
            replace(NANO, gateway=GatewayOptions("jetson", 80)),
            UsageError,
            "IP address",
        ),
    ],
)
def test_what_could_not_run_is_refused(render, options, error, words):
    with pytest.raises(error, match=words):
        render(Home.current(), options, ignore)
