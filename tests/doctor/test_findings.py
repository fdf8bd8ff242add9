"""`doctor` on copies of a board's files. sudo, systemctl and nvpmodel are stand-ins."""

import json
import os
import pty
import socket
import sys
from types import SimpleNamespace

import pytest

from jetson_kit.doctor.examine import Ports, examine
from jetson_kit.events import ignore
from jetson_kit.host.board_state import Power
from jetson_kit.host.home import Home
from jetson_kit.planning.detect import Device
from jetson_kit.planning.plan import Choices
from jetson_kit.prepare import board_checks as board
from jetson_kit.prepare.jobs import make_job
from jetson_kit.store.layout import staging_for
from jetson_kit.store.manifest import FileEntry, Manifest, write_manifest
from jetson_kit.units import GIB
from tests.testbed import fake_checkpoint, free_port, write_board

NANO_MODES = {0: "15W", 1: "25W", 2: "MAXN_SUPER", 3: "7W"}
# The real command refuses to fix a copy, since its changes would reach this machine.
AS_IF_ON_THE_BOARD = (
    "from jetson_kit.doctor import fixing; fixing.is_own_machine = lambda: True;"
    "from jetson_kit.cli.main import main; main()"
)


def ports():
    return ["--port", free_port(), "--webui-port", free_port()]


def by_check(done):
    """The worst finding of each check."""
    rank = ["ok", "warning", "problem"].index
    findings = sorted(json.loads(done.stdout)["findings"], key=lambda each: rank(each["status"]))
    return {each["check"]: each for each in findings}


@pytest.fixture
def nano(kit):
    """As it is after flashing: desktop, zram and 15 W, on a release with a known bug."""
    root = kit.on_board("super-nano-r36", l4t="36.4.7").sysroot
    modes = "".join(f"< POWER_MODEL ID={n} NAME={name} >\r\n" for n, name in NANO_MODES.items())
    files = {
        "etc/nvpmodel.conf": "\ufeff# < POWER_MODEL ID=9 NAME=MAXN_SUPER_X >\r\n" + modes,
        "var/lib/nvpmodel/status": "pmode:0000 fmode:quiet",
        "proc/swaps": "Filename Type Size Used Priority\n/dev/zram0 partition 3900000 0 5\n",
        "etc/systemd/system/multi-user.target.wants/nvzramconfig.service": "",
        "etc/systemd/system/display-manager.service": "",
        "run/systemd/units/invocation:gdm.service": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return kit


@pytest.fixture
def commands(nano, tmp_path):
    """The commands that --fix ran. Nothing but the stand-ins is on its PATH."""
    folder, log = tmp_path / "bin", tmp_path / "commands"
    folder.mkdir()
    log.touch()
    scripts = dict.fromkeys(["systemctl", "nvpmodel"], f'echo "${{0##*/}} $*" >>{log}')
    for name, script in {**scripts, "sudo": 'shift; exec "$@"'}.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    nano.env["PATH"] = str(folder)
    nano.command = [sys.executable, "-c", AS_IF_ON_THE_BOARD]
    return lambda: log.read_text().splitlines()


def test_everything_is_told_without_docker_and_each_with_its_fix(nano):
    nano.on_board("super-nano-r36", 2_000_000, l4t="36.4.7")
    nano.home.mkdir()
    (nano.home / "api_key").write_text("a-key")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (nano.home / "config.toml").write_text(f"[serve]\nport = {taken.getsockname()[1]}")
        done = nano.run("doctor", "--json", "--webui-port", free_port())
    found = by_check(done)
    assert done.returncode == 4
    expected = dict.fromkeys(["docker", "memory", "port", "keys"], "problem")
    expected |= dict.fromkeys(["release", "power", "desktop", "swap", "zram"], "warning")
    assert {check: found[check]["status"] for check in expected} == expected
    assert all(found[check]["fix"] for check in expected)
    assert found["power"]["fix"] == "sudo nvpmodel -m 2"
    assert "api_key is open to other users" in done.stdout


def test_an_unsupported_board_is_still_examined(kit):
    done = kit.on_board("xavier-nx-r35").run("doctor", "--json", *ports())
    found = by_check(done)
    assert (done.returncode, found["board"]["status"]) == (4, "problem")
    assert {"docker", "disk", "memory", "port", "keys"} <= found.keys()


@pytest.fixture
def examined(tmp_path, monkeypatch):
    """The findings of one check, as text."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")

    def run(check, on="thor-r38", l4t="38.4.0", **choices):
        monkeypatch.setenv("JETSON_COSMOS_SYSROOT", str(write_board(tmp_path / on, on, l4t=l4t)))
        where = Ports("127.0.0.1", free_port(), free_port())
        found = examine(Home.current(), Choices(**choices), where, ignore).findings
        return " ".join(f"{each.status}: {each.summary}" for each in found if each.check == check)

    return run


def test_the_disk_must_take_only_what_is_still_to_come(examined, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2 * GIB))
    assert "problem" in examined("disk")
    assert "problem" not in examined("disk", model="cosmos3-nano", engine="nim")
    source = make_job(Home.current(), Choices()).checkpoint.source
    begun = staging_for(Home.current(), source)
    begun.mkdir(parents=True)
    write_manifest(begun, Manifest(source, "1", (FileEntry("model.safetensors", 3 * GIB),)))
    with (begun / "model.safetensors").open("wb") as sparse:
        sparse.truncate(2 * GIB)
    assert "problem" not in examined("disk")


def test_nothing_is_promised_of_a_model_that_is_unknown_or_cannot_run(examined):
    assert "enough for" in examined("memory")
    assert "enough for" not in examined("memory", model="some/model")
    assert "is needed" not in examined("keys", engine="trtllm")


def test_a_plan_that_is_over_is_a_warning_with_the_amount(examined):
    found = examined("memory", "super-nano-r36", "36.5.0", model="cosmos-reason2-8b-gguf")
    assert found.startswith("warning") and "MiB over" in found and "enough" not in found
    assert examined("memory", "super-nano-r36", "36.5.0", reserve=GIB).startswith("problem")


def test_a_release_older_than_the_images_is_told(examined):
    assert "warning: L4T 36.3.0 predates" in examined("release", "super-nano-r36", "36.3.0")


@pytest.mark.parametrize(
    ("modes", "fastest"),
    [
        (NANO_MODES, 2),
        ({0: "MAXN", 1: "MODE_15W", 3: "MODE_50W"}, 0),
        ({0: "MAXN_SUPER", 4: "40W"}, 0),
        ({0: "7W", 1: "120W", 2: "90W"}, 1),
    ],
)
def test_the_fastest_mode_is_found_by_name(modes, fastest):
    assert board.fastest_mode(modes) == fastest


def test_a_nano_without_its_super_modes_is_told():
    device = Device(True, board_id="orin-nano-8", l4t="39.2.0")
    assert "firmware" in board.judge_power(Power({0: "15W", 1: "7W"}, 0), device)[0].fix
    assert board.judge_power(Power(NANO_MODES, 2), device)[0].status == "ok"


def test_fix_does_nothing_unasked_and_yes_spares_the_desktop(nano, commands):
    said = nano.run("doctor", "--fix", *ports(), input="y\n" * 9).stderr
    assert "To undo: sudo nvpmodel -m 0" in said
    assert commands() == []
    nano.run("doctor", "--fix", "--yes", *ports())
    assert commands() == [
        "nvpmodel -m 2",
        "systemctl set-default multi-user.target",
        "systemctl disable nvzramconfig",
    ]


def test_at_a_terminal_each_answer_counts(nano, commands):
    terminal, user = pty.openpty()
    os.write(terminal, b"n\n\nn\ny\n")
    nano.popen("doctor", "--fix", *ports(), stdin=user).communicate(timeout=120)
    os.close(terminal), os.close(user)
    assert commands() == ["systemctl isolate multi-user.target"]


def test_a_power_mode_that_needs_a_reboot_is_asked_about_and_then_confirmed(
    nano, commands, tmp_path
):
    mode = "< POWER_MODEL ID={} NAME={} >\nTPC_POWER_GATING TPC_PG_MASK {}\n".format
    (nano.sysroot / "etc/nvpmodel.conf").write_text(mode(0, "30W", 240) + mode(1, "MAXN", 0))
    script = f'read answer; [ "$answer" = YES ] && echo "nvpmodel $*" >>{tmp_path}/commands'
    (tmp_path / "bin/nvpmodel").write_text(f"#!/bin/sh\n{script}\n")
    assert "reboots the board" in nano.run("doctor", "--fix", "--yes", *ports()).stderr
    assert "nvpmodel -m 1" not in commands()
    terminal, user = pty.openpty()
    os.write(terminal, b"n\nn\ny\nn\n")
    nano.popen("doctor", "--fix", *ports(), stdin=user).communicate(timeout=120)
    os.close(terminal), os.close(user)
    assert commands()[-1] == "nvpmodel -m 1"


def test_a_gpu_that_did_not_start_and_a_lost_clock_are_found(nano):
    for name in ("dev/nvgpu/igpu0/power", "sys/class/rtc/rtc0/since_epoch"):
        (nano.sysroot / name).parent.mkdir(parents=True)
        (nano.sysroot / name).write_text("40")
    found = by_check(nano.run("doctor", "--json", *ports()))
    assert found["gpu"]["status"] == "problem" and "off and on" in found["gpu"]["fix"]
    assert found["clock"]["status"] == "warning" and "timedatectl" in found["clock"]["fix"]
    (nano.sysroot / "dev/nvgpu/igpu0/ctrl").touch()
    assert "gpu" not in by_check(nano.run("doctor", "--json", *ports()))


def test_a_user_outside_the_render_group_is_offered_it(nano, monkeypatch):
    for name in ("dev/nvmap", "dev/dri/renderD128"):
        (nano.sysroot / name).parent.mkdir(parents=True, exist_ok=True)
        (nano.sysroot / name).touch()
    monkeypatch.setenv("JETSON_COSMOS_SYSROOT", str(nano.sysroot))
    assert board.judge_gpu() == []
    monkeypatch.setattr(os, "access", lambda path, *_, **__: path.name == "nvmap")
    assert "usermod -aG render " in board.judge_gpu()[0].fix


def test_a_copy_of_a_board_is_never_fixed(nano, commands):
    nano.command = [sys.executable, "-m", "jetson_kit"]
    assert nano.run("doctor", "--fix", "--yes", *ports()).returncode == 2
    assert commands() == []


@pytest.mark.stack
def test_warnings_do_not_fail_and_a_changed_byte_does(
    nano, docker_host, standin_image, ngc, tmp_path
):
    published = fake_checkpoint(tmp_path / "published", weight_bytes=100_000)
    ngc.publish("nim/nvidia/cosmos-reason2-2b:1208-fp8-static-kv8", published)
    nano.use_docker(docker_host).env.update(ngc.env, NGC_API_KEY=ngc.key)
    said = nano.run("setup", "--no-webui", "--image", standin_image).stderr
    assert all(warning in said for warning in ("36.4.7", "MAXN_SUPER", "desktop"))
    doctor = ["doctor", "--json", "--image", standin_image, *ports()]
    assert nano.json(*doctor)["ok"]
    with next(nano.home.glob("models/*/model.safetensors")).open("r+b") as weights:
        weights.seek(50_000)
        weights.write(b"x")
    done = nano.run(*doctor)
    assert done.returncode == 4
    assert by_check(done)["checkpoint"]["evidence"] == [
        "model.safetensors does not match its checksum"
    ]
