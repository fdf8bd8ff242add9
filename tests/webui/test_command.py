"""`jetson-cosmos webui` from start to end, without a browser."""

import json
import os
import pty
import signal
import socket
import stat
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil
import pytest

from jetson_kit.host.home import Home
from jetson_kit.units import MIB
from jetson_kit.webui import run as webui
from tests.testbed import free_port, wait_until
from tests.testbed.browser import install_webui
from tests.testbed.support import answers


def test_without_a_server_it_says_to_run_serve(kit):
    done = kit.run("webui", "--detach", "--port", free_port())
    assert done.returncode == 9
    assert "jetson-cosmos serve" in done.stderr
    assert kit.processes() == []


def test_a_taken_port_is_refused_before_anything_else(kit):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = kit.run("webui", "--port", taken.getsockname()[1])
    assert done.returncode == 4
    assert "already in use" in done.stderr


@pytest.mark.parametrize(
    ("trouble", "flags", "code", "said"),
    [
        ({"key": "secret"}, [], 6, "JETSON_COSMOS_API_KEY"),
        ({"card": {}}, [], 9, "lists no model"),
        ({"card": {"id": "nano", "api": "vllm-omni"}}, [], 3, "serve --task reason"),
        ({}, ["--container"], 2, "--image"),
        ({}, ["--offline"], 5, "jetson-cosmos setup"),
        ({}, ["--prompt", " "], 2, "prompt is empty"),
    ],
)
def test_what_cannot_work_is_explained(kit, model, trouble, flags, code, said):
    vars(model).update(trouble)
    done = kit.run("webui", "--port", free_port(), "--url", model.url, *flags)
    assert (done.returncode, said in done.stderr) == (code, True), done.stderr


def test_a_server_that_fails_ends_the_wait(kit, own_server):
    own_server("recovering")
    command = kit.popen("webui", "--port", free_port())
    assert "recovering" in command.stderr.readline()
    own_server("failed")
    assert "jetson-cosmos logs" in command.stderr.read()
    assert command.wait() == 9


def test_asking_for_the_record_loads_nothing_heavy():
    code = "import sys, jetson_kit.webui.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"httpx", "docker", "cryptography", "aiohttp", "PIL", "pydantic"} & set(loaded)


@pytest.mark.stack
def test_it_waits_warns_serves_and_ends_with_ctrl_c(kit, own_server):
    install_webui(kit).on_board("super-nano-r36", available_kib=100_000)
    kit.env["SSH_CONNECTION"] = "yes"
    kit.env["HTTP_PROXY"] = kit.env["ALL_PROXY"] = f"http://127.0.0.1:{free_port()}"
    home, port = Home.under(kit.home), free_port()
    own_server("starting")
    command = kit.popen("webui", "--port", port)
    assert "The server is starting" in command.stderr.readline()
    assert webui.current(home) is None

    own_server("ready")
    assert command.stdout.readline() == f"Open http://127.0.0.1:{port}\n"
    record = wait_until(lambda: webui.current(home))
    assert record.pid == command.pid
    assert httpx.get(f"{record.url}/kit/state", trust_env=False).json()["state"] == "ready"
    assert kit.run("webui", "--port", free_port()).returncode == 11
    assert psutil.Process(command.pid).memory_info().rss < 16 * MIB

    os.killpg(command.pid, signal.SIGINT)
    said = command.stderr.read()
    assert command.wait() == 130
    for advice in ("98 MiB is available", "sudo swapon", "webui --url", "--lan"):
        assert advice in said
    assert "Traceback" not in said
    assert kit.processes() == []
    assert not webui.stop(home)


@pytest.mark.stack
def test_stop_ends_a_hung_launcher_after_the_kit_was_killed(kit, model):
    started = install_webui(kit).json(
        "webui", "--detach", "--url", model.url, "--port", free_port()
    )
    (launcher,) = [each for each in kit.processes() if each.pid != started["pid"]]
    launcher.suspend()
    os.kill(started["pid"], signal.SIGKILL)
    assert webui.stop(Home.under(kit.home))
    wait_until(lambda: not kit.processes(), what="the launcher to end")
    assert webui.current(Home.under(kit.home)) is None


@pytest.mark.stack
def test_a_webui_that_is_killed_ends_the_command_with_an_error(kit, model):
    command = install_webui(kit).popen("webui", "--url", model.url, "--port", free_port())
    assert command.stdout.readline().startswith("Open")
    (launcher,) = psutil.Process(command.pid).children()
    launcher.kill()
    assert "ended by itself" in command.stderr.read()
    assert command.wait() == 4


@pytest.mark.stack
def test_no_lan_undoes_the_file_in_a_detached_webui_too(kit, model):
    (install_webui(kit).home / "config.toml").write_text('[webui]\nlan = true\nhost = "127.0.0.1"')
    started = kit.json("webui", "--detach", "--no-lan", "--url", model.url, "--port", free_port())
    assert started["url"].startswith("http://127.0.0.1:")


def on_a_terminal(kit, *args):
    screen, terminal = pty.openpty()
    command = kit.popen(*args, stderr=terminal)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, suppress(OSError):
        while chunk := reader.read(4096):
            shown += chunk
    assert command.wait() == 0, shown
    return json.loads(command.stdout.read()), shown.decode()


@pytest.mark.stack
def test_the_password_is_shown_once_and_kept_out_of_logs(kit, model):
    install_webui(kit)
    model.key = kit.env["JETSON_COSMOS_API_KEY"] = "the-servers-key"
    args = ["webui", "--lan", "--host", "127.0.0.1", "--port", free_port(), "--url", model.url]
    started, first = on_a_terminal(kit, *args, "--detach", "--json")
    password = (kit.home / "webui_password").read_text().strip()
    assert first.count(password) == 1
    for process in kit.processes():
        assert not any(secret in str(process.cmdline()) for secret in (password, model.key))

    os.kill(started["pid"], signal.SIGKILL)
    wait_until(lambda: not kit.processes(), what="the launcher to follow the kit")
    again, second = on_a_terminal(kit, *args, "--detach", "--json")
    assert password not in second
    assert str(kit.home / "webui_password") in second
    assert webui.stop(Home.under(kit.home))
    assert not answers(again["url"])

    for name in ("webui_password", "webui_tls.pem"):
        assert stat.S_IMODE((kit.home / name).stat().st_mode) == 0o600
    stored = "".join(file.read_text() for file in (kit.home / "state").iterdir())
    assert "SHA-256" in stored
    assert password not in stored
    assert model.key not in stored
