"""A server's life on real Docker, with the stand-in engine."""

import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.serve.circles import AT_START
from tests.testbed import require, wait_until

pytestmark = pytest.mark.stack


def test_from_start_to_stop(nano, kit, standin, docker_client):
    kit.env["HTTP_PROXY"] = kit.env["http_proxy"] = "http://127.0.0.1:9"
    standin.figures["fp8_kv_garbage"] = True
    started = nano.start()
    assert "loading" in started.stderr
    assert (kit.sysroot / "proc/sys/vm/drop_caches").read_text().strip() == "3"
    assert len(standin.requests) == AT_START
    assert "no scores" not in started.stderr and "left from right" not in started.stderr
    assert nano.names("green")
    listed = nano.http.get("/v1/models").json()["data"][0]
    assert (listed["id"], listed["max_model_len"]) == ("/models/cosmos-reason2-2b", 2048)

    (container,) = kit.containers(docker_client)
    attributes = docker_client.api.inspect_container(container.id)
    host, env = attributes["HostConfig"], standin.starts[0].env
    assert (host["Runtime"], host["NetworkMode"], host["IpcMode"]) == ("nvidia", "host", "host")
    assert host["LogConfig"]["Config"]["max-size"]
    pids = (attributes["State"]["Pid"], kit.json("status")["pid"])
    engine, supervisor = (int(Path(f"/proc/{pid}/oom_score_adj").read_text()) for pid in pids)
    assert engine == 800 > supervisor
    assert {(m["Type"], m["RW"]) for m in attributes["Mounts"]} == {
        ("bind", False),
        ("volume", True),
    }
    assert (env["NVIDIA_VISIBLE_DEVICES"], env["VLLM_NO_USAGE_STATS"]) == ("all", "1")
    private = f"http://127.0.0.1:{standin.starts[0].flags['port']}/v1/models"
    assert httpx.get(private, trust_env=False).status_code == 401
    status, logs = kit.json("status"), kit.run("logs").stdout
    assert env["VLLM_API_KEY"] not in json.dumps([status, logs, standin.starts[0].argv])
    assert (status["state"], status["url"]) == ("ready", f"http://127.0.0.1:{nano.port}/v1")
    assert "Available KV cache memory" in logs

    assert nano.detach().returncode == 11
    assert nano.names("blue")
    assert kit.json("stop")["state"] == "stopped"
    assert kit.containers(docker_client) == []
    wait_until(lambda: not kit.processes(), 30, "the server's process to end")


def test_a_taken_port_is_refused_before_anything_starts(nano, standin):
    with socket.socket() as other:
        # As vLLM does, which lets a second vLLM share the port without a word.
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        other.bind(("127.0.0.1", nano.port))
        other.listen()
        done = nano.detach()
    assert (done.returncode, standin.starts) == (4, [])
    assert "already in use" in done.stderr


def test_ctrl_c_during_a_start_leaves_nothing(nano, kit, standin, docker_client):
    standin.figures["start_delay_s"] = 600
    server = nano.foreground()
    wait_until(lambda: standin.starts, 120, "the start")
    waiting = nano.ask()
    assert (waiting.status_code, "retry-after" in waiting.headers) == (503, True)
    assert kit.json("status")["state"] == "starting"
    os.killpg(server.pid, signal.SIGINT)
    _, said = server.communicate(timeout=60)
    assert (server.returncode, "Traceback" in said) == (130, False)
    assert kit.containers(docker_client) == []
    status = kit.json("status")
    assert (status["state"], status["detail"]) == ("stopped", "")


def test_garbage_fails_with_a_diagnosis_that_names_other_images(nano, kit, standin, docker_client):
    standin.figures["behaviour"] = "garbage"
    done = nano.detach()
    assert done.returncode == 8
    tried = [(each["image"], each["switches"][-1:]) for each in kit.json("status")["attempts"]]
    assert tried[0] == (standin.image, []) and tried[-1] == (standin.image, ["other_kernel"])
    assert len(standin.starts) == len(tried) <= 3
    assert "ghcr.io/nvidia-ai-iot/vllm:0.14.0" in done.stderr
    assert kit.json("status")["state"] == "failed"
    assert kit.json("diagnose")["kind"] == "wrong_answer"
    assert kit.containers(docker_client) == []
    asked = len(standin.requests)
    nano.start("--no-verify", "--check-every", "0.1")
    assert nano.ask().status_code == 200
    assert len(standin.requests) == asked + 1


def test_after_kill_9_at_each_phase_the_next_serve_cleans_up(nano, kit, standin, docker_client):
    standin.per_start = [{"start_delay_s": 600}, {"behaviour": "hang"}]
    phases = {
        "its lock": lambda: (kit.home / "state/server.json").exists(),
        "a start": lambda: len(standin.starts) == 1,
        "the self-test": lambda: standin.requests,
        "readiness": lambda: kit.json("status")["state"] == "ready",
    }
    for phase, reached in phases.items():
        server = nano.foreground()
        wait_until(reached, 120, phase)
        server.kill()
        server.wait()
        assert kit.json("status")["state"] == "stopped"
    nano.start()
    assert nano.names()
    assert len(kit.containers(docker_client)) == 1
    psutil.Process(kit.json("status")["pid"]).kill()
    assert nano.wait_for("the kill", state="stopped")["engine_left_running"]
    assert "still running" in kit.run("status").stdout
    assert "Stopped the server" in kit.run("stop").stdout
    assert kit.containers(docker_client) == []


def test_a_secret_flag_is_shown_nowhere_and_stop_needs_no_state_folder(
    nano, kit, standin, docker_client
):
    started = nano.start("--", "--ssl-password", "correct horse")
    assert "correct horse" in standin.starts[0].argv
    shown = [started.stdout, started.stderr, json.dumps(kit.json("logs"))]
    stored = [path.read_text() for path in (kit.home / "state").rglob("*") if path.is_file()]
    assert "horse" not in "".join([*shown, *stored])
    assert "ssl_password" in shown[-1]
    assert "horse" not in " ".join(psutil.Process(kit.json("status")["pid"]).cmdline())

    shutil.rmtree(kit.home / "state")
    assert kit.json("status")["state"] == "ready"
    assert nano.foreground().wait(120) == 11
    assert "Stopped the server" in kit.run("stop").stdout
    assert kit.containers(docker_client) == []
    wait_until(lambda: not kit.processes(), 30, "the server's process to end")


def test_the_gateway_has_the_plans_budget_and_offers_tls(nano, kit, standin):
    kit.on_board("agx-orin-64-r36")
    standin.like("agx-orin-64-r36")
    nano.start("--profile", "super-nano", "--tls")
    trusted = ssl.create_default_context(cafile=next(kit.home.rglob("api_certificate.pem")))
    nano.http = httpx.Client(
        base_url=f"https://127.0.0.1:{nano.port}", verify=trusted, trust_env=False
    )
    assert nano.names("green")
    refused = nano.ask(size=(8000, 7000))
    assert refused.status_code == 400 and "memory limit" in refused.text


def test_on_a_full_disk_a_detached_start_says_so_and_returns(nano, kit, standin):
    state = kit.home / "state"
    state.mkdir(parents=True)
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", state], check=False)
    require(mount.returncode == 0, "needs to mount a small disk")
    try:
        standin.figures["start_delay_s"] = 1
        waiting = nano.foreground("--detach")
        wait_until(lambda: standin.starts, 120, "the start")
        with open(state / "filler", "wb", buffering=0) as filler:
            deadline = time.monotonic() + 120
            while waiting.poll() is None and time.monotonic() < deadline:
                with suppress(OSError):
                    filler.write(bytes(1 << 16))
                time.sleep(0.005)
        out, said = waiting.communicate(timeout=1)
        assert (waiting.returncode, "Ready" in out, "is full" in said) == (0, True, True)
        assert kit.json("status")["state"] == "ready"
        kit.json("stop")
    finally:
        subprocess.run(["umount", "--lazy", state], check=True)


def test_a_reused_pid_is_not_trusted(kit):
    state = kit.home / "state"
    state.mkdir(parents=True)
    (state / "server.lock").write_text(str(os.getpid()))
    (state / "server.json").write_text(
        json.dumps({"version": 1, "state": "ready", "pid": os.getpid()})
    )
    assert kit.json("status")["state"] == "stopped"
    assert "Nothing was running" in kit.run("stop").stdout


def test_of_two_serves_at_once_one_wins(nano, kit, standin):
    both = [nano.foreground(), nano.foreground()]
    winner = nano.wait_for("one server", state="ready")["pid"]
    (loser,) = [each for each in both if each.pid != winner]
    assert loser.wait(60) == 11
    assert len(standin.starts) == 1
    assert nano.names()


def test_a_detached_start_outlives_its_terminal_and_the_users_own_modules(nano, kit, standin):
    standin.figures["start_delay_s"] = 2
    kit.command = [str(Path(sys.executable).with_name("jetson-cosmos"))]
    (kit.folder / "secrets.py").write_text("WIFI = 'hunter2'\n")
    waiting = nano.foreground("--detach")
    wait_until(lambda: standin.starts, 120, "the start")
    waiting.send_signal(signal.SIGHUP)
    nano.wait_for("the server", state="ready")
