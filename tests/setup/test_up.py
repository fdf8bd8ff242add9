"""What `up` says first and last."""

import json
import os
import pty
import signal
from types import SimpleNamespace

import psutil
import pytest

from jetson_kit.cli import up
from jetson_kit.dashboard import record as dashboard
from jetson_kit.host import environments
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices
from jetson_kit.prepare.jobs import make_job
from jetson_kit.prepare.setup import Download, Needs, ensure_ready
from jetson_kit.units import GIB
from tests.testbed import fake_checkpoint, free_port, wait_until
from tests.testbed.browser import install_webui
from tests.testbed.support import answers, locked


@pytest.mark.stack
def test_it_lists_its_steps_first_and_ends_with_an_answer(kit, docker_host, standin, tmp_path):
    install_webui(kit).use_docker(docker_host).on_board("super-nano-r36")
    model = ["--model", fake_checkpoint(tmp_path / "reason2"), "--image", standin.image]
    ports = ["--port", free_port(), "--webui-port", free_port()]
    done = kit.run("up", "--detach", *model, *ports, timeout=300)
    assert done.returncode == 0, done.stderr
    told, said = done.stderr.splitlines(), done.stdout.splitlines()
    listed = [line.partition(". ")[2] for line in told[1:5]]
    assert [line[6:] for line in told if line.startswith("[")] == listed
    assert said[0].startswith("Open http")
    assert [line.split()[:2] for line in said[-2:]] == [
        ["jetson-cosmos", "ask"],
        ["jetson-cosmos", "watch"],
    ]
    shown = {key: text.strip() for key, _, text in (line.partition(":") for line in said)}
    again = kit.json("ask", shown["Question"], shown["Picture"])
    assert shown["Answer"] and shown["Answer"] == again["answer"].strip()


@pytest.mark.stack
@pytest.mark.parametrize("typed", ["y", pytest.param("n", marks=pytest.mark.peers)])
def test_at_a_terminal_it_asks_before_a_large_download(
    kit, docker_host, registry, standin, tmp_path, typed
):
    kit.use_docker(docker_host).on_board("super-nano-r36")
    other = f"{registry}/absent:1"
    (kit.home / "profiles").mkdir(parents=True)
    (kit.home / "profiles/own.toml").write_text(
        f'[images.orin-r36]\ntag = "{standin.image}"\n'
        f'[images.orin-r36-tutorial]\ntag = "{other}"\ndisk_gb = 3\n'
        '[recovery]\nlast_engine = ""\n'
    )
    standin.figures["log"] = "CUDA error: no kernel image is available for execution on the device"
    terminal, user = pty.openpty()
    os.write(terminal, f"{typed}\n".encode())
    model = ["--model", fake_checkpoint(tmp_path / "reason2")]
    ports = ["--port", free_port(), "--webui-port", free_port()]
    install_webui(kit)
    process = kit.popen("up", *model, *ports, stdin=user)
    _, told = process.communicate(timeout=300)
    os.close(terminal)
    os.close(user)
    assert process.returncode == 8, told
    assert f"Download {other} (about 3 GB on disk) and try it? [y/N]" in told
    assert (f"Pulling {other}" in told) == (typed == "y")
    assert ("--allow-image-download" in told) == (typed != "y")


def test_the_download_is_announced_before_it_begins(monkeypatch, tmp_path):
    monkeypatch.setattr(environments, "find_environment", lambda home, extra: None)
    events = []
    monkeypatch.setattr(environments, "ensure_environment", lambda *_, **__: events.append("pip"))
    home, model = Home.current(), fake_checkpoint(tmp_path / "small", weight_bytes=1000)
    job = make_job(home, Choices("cpu", str(model)))
    webui = Needs(downloads=[Download("The WebUI", GIB)])
    ensure_ready(home, job, lambda event: events.append(event.text), extra=webui)
    assert events[0] == "To download: about 4.0 GiB"
    assert [each.split(":")[0].strip() for each in events[1:]] == [
        "Python packages for transformers",
        "The WebUI",
        "pip",
    ]


@pytest.mark.stack
def test_where_the_webui_does_not_fit_the_dashboard_takes_its_address(
    kit, docker_host, standin, tmp_path
):
    kit.use_docker(docker_host).on_board("super-nano-r36", available_kib=6_500_000)
    model = ["--model", fake_checkpoint(tmp_path / "reason2"), "--image", standin.image]
    with locked("port-8090"):
        done = kit.run("up", "--detach", "--json", *model, "--port", free_port(), timeout=300)
        assert done.returncode == 0, done.stderr
        page, home = json.loads(done.stdout), Home.under(kit.home)
        assert page["url"].rstrip("/").endswith(":8090") and answers(page["url"])
        assert dashboard.current(home).url == page["url"]
        assert "so this is the dashboard" in done.stderr and "Answer:" in done.stderr
        assert not (kit.home / "environments/webui").exists()
        assert dashboard.stop(home)


@pytest.mark.stack
def test_ctrl_c_beside_the_webui_stops_the_server_that_it_started(
    kit, docker_host, standin, tmp_path
):
    install_webui(kit).use_docker(docker_host).on_board("super-nano-r36")
    model = ["--model", fake_checkpoint(tmp_path / "reason2"), "--image", standin.image]
    command = kit.popen("up", *model, "--port", free_port(), "--webui-port", free_port())
    wait_until(lambda: "webui_waiter" in str(psutil.Process(command.pid).cmdline()), 300)
    command.send_signal(signal.SIGINT)
    _, told = command.communicate()
    assert (command.returncode, "Traceback" in told) == (130, False)
    assert kit.json("status")["state"] == "stopped"
    wait_until(lambda: not kit.processes())


@pytest.mark.parametrize(
    ("source", "settings", "insists"),
    [
        ("DEFAULT", "[serve]\nport = 8001", False),
        ("DEFAULT", "[webui]\nprompt = 'Who?'", True),
        ("COMMANDLINE", "", True),
        ("DEFAULT_MAP", "", True),
    ],
)
def test_any_setting_of_the_webui_keeps_it(source, settings, insists, tmp_path):
    (tmp_path / "config.toml").write_text(settings)
    ctx = SimpleNamespace(get_parameter_source=lambda name: SimpleNamespace(name=source))
    assert up._insists_on_webui(ctx, Home.under(tmp_path)) == insists
