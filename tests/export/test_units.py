"""The units' text, and what `service` does without an engine."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_kit.deploy import service, systemctl
from jetson_kit.deploy.systemd import DASHBOARD, MARK, SERVER, WATCH, WEBUI
from jetson_kit.deploy.unit_syntax import command_line, environment_file
from jetson_kit.errors import HostError, UsageError
from jetson_kit.events import ignore
from jetson_kit.host import privileges
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices
from jetson_kit.prepare import jobs
from jetson_kit.prepare.plan_document import itemised
from jetson_kit.serve import starting
from tests.export.support import argv, install_systemctl, values
from tests.testbed import fake_checkpoint, free_port, require, write_board
from tests.testbed.support import program

AWKWARD = ["100%h", "$HOME", "${HOME}", "a \"b\" 'c' \\", "x\nExecStart=/bin/false", ";", "é"]
CAMERAS = """
[[camera]]
source = "rtsp://admin:${GATE}@127.0.0.1:1/live"
[[rule]]
name = "helmet"
alert = "Is anyone without a helmet?"
"""
CPU = service.ServiceOptions(Choices(profile="cpu"), (), "127.0.0.1", 8000)


@pytest.fixture(autouse=True)
def on_a_pc(tmp_path, monkeypatch):
    monkeypatch.setenv("JETSON_COSMOS_SYSROOT", str(write_board(tmp_path / "pc", None)))


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"], min_codepoint=1), min_size=1)))
def test_any_argument_stays_one_word_on_one_line(arguments):
    line = command_line(["/bin/true", *arguments])
    assert line.isprintable()
    assert argv(line) == ["/bin/true", *arguments]


def test_a_secret_is_stored_as_it_is():
    secret = "a\"b\\c $HOME `id` #'%"
    script = environment_file({"KEY": secret}) + 'printf %s "$KEY"'
    assert subprocess.check_output(["sh", "-c", script], text=True) == secret


@pytest.mark.stack
def test_systemd_reads_the_units_as_they_were_meant(kit):
    home = kit.folder / 'my "100%" $home'
    kit.on_board("super-nano-r36").env.update(
        JETSON_COSMOS_HOME=str(home), JETSON_COSMOS_API_KEY="open-sesame", GATE="hunter2"
    )
    model = fake_checkpoint(kit.folder / "model")
    (kit.folder / "cameras.toml").write_text(CAMERAS)
    flags = ["--user", "jetson", "--model", "model", "--webui", "--watch", "cameras.toml"]
    exported = kit.json("export", "systemd", *flags, "--", "--served-model-name", *AWKWARD)
    for name, text in exported["files"].items():
        (kit.folder / name).write_text(text)

    def verify(**env):
        command = [program("systemd-analyze"), "verify", *(f"./{n}" for n in exported["files"])]
        return subprocess.run(
            command, cwd=kit.folder, env=kit.env | env, capture_output=True, text=True, check=True
        )

    assert list(exported["files"]) == [SERVER, WEBUI, WATCH]
    assert "open-sesame" not in str(exported) and "hunter2" not in str(exported)
    assert "GATE" in str(exported["warnings"])
    assert "jetson-cosmos" not in verify().stderr
    # At this level it prints each unit as it understood it.
    understood = verify(SYSTEMD_LOG_LEVEL="debug").stdout
    assert f"Environment: JETSON_COSMOS_HOME={home}\n" in understood
    assert f"RequiresMountsFor: {home} " in understood
    assert f" --model={model} " in understood
    assert r'100%h "\$\$HOME" "\$\${HOME}" "a \"b\" ' in understood
    assert r'"x\nExecStart=/bin/false" ";" ' in understood
    for line in ("Type: notify", "User: jetson", "Wants: docker.service", "Restart: on-failure"):
        assert line in understood
    assert "Requires: docker" not in understood and "network-online" not in str(exported)
    assert str(exported["files"]).count("=-+") == 1


def test_a_local_engine_needs_no_docker_and_no_root():
    (unit,) = service.export(Home.current(), CPU, ignore).files.values()
    assert "docker" not in unit and "drop_caches" not in unit
    assert int(values(unit, "TimeoutStartSec")[0]) > 4 * 30 * 60


@pytest.mark.parametrize(("restarts", "pause"), [(0, 0), (3, 15), (5000, 300)])
def test_restarts_slow_down(tmp_path, restarts, pause):
    (unit,) = service.export(Home.current(), CPU, ignore).files.values()
    for name, script in {"systemctl": f"echo {restarts}", "sleep": "echo $1"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    command = argv(values(unit, "ExecStartPre")[0])
    assert int(subprocess.check_output(command, env={"PATH": str(tmp_path)})) == pause


@pytest.mark.parametrize("wrong", [{"user": "a\nUser=root"}, {"program": "jetson-cosmos"}])
def test_what_a_unit_cannot_hold_is_refused(wrong):
    with pytest.raises(UsageError):
        service.export(Home.current(), replace(CPU, **wrong), ignore)


def test_a_watch_without_its_password_is_refused(tmp_path):
    (tmp_path / "cameras.toml").write_text(CAMERAS)
    with pytest.raises(UsageError, match="export GATE="):
        service.install(Home.current(), replace(CPU, watch=tmp_path / "cameras.toml"), ignore)


def test_the_nim_gets_its_key_from_a_file_that_uninstall_removes(tmp_path, monkeypatch):
    def as_ourselves(*command, given=b""):
        subprocess.run(command, input=given, check=True)

    monkeypatch.setenv("NGC_API_KEY", "nvapi-0123456789")
    monkeypatch.setattr(systemctl, "as_root", as_ourselves)
    monkeypatch.setattr(systemctl, "control", lambda *words, **_: None)
    for step in ("_refuse_if_started_by_hand", "_check_setup"):
        monkeypatch.setattr(service, step, lambda *_: None)
    nim = replace(CPU, choices=Choices(profile="thor", model="cosmos3-edge", engine="nim"))

    unit, key = service.install(Home.current(), nim, ignore)
    assert f"-/{key.relative_to(tmp_path / 'pc')}" in values(unit.read_text(), "EnvironmentFile")
    assert 'NGC_API_KEY="nvapi-0123456789"' in key.read_text() and "nvapi" not in unit.read_text()
    assert key.stat().st_mode & 0o777 == 0o600
    assert "ngc.env" in str(service.export(Home.current(), nim, ignore).warnings)
    assert service.uninstall(ignore) == [unit, key]


@pytest.mark.parametrize(("address", "warned"), [("@unit", [0, 1]), ("", [1, 1])])
def test_serve_knows_that_its_unit_has_just_dropped_the_caches(
    tmp_path, monkeypatch, address, warned
):
    write_board(tmp_path / "pc", "super-nano-r36")
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    monkeypatch.setattr(starting, "drop_caches", lambda: False)
    said, job = [], jobs.make_job(Home.current(), Choices())
    starter = starting.Starter(Home.current(), said.append)
    for expected in warned:
        starter.drop_caches(job)
        assert len(said) == expected


def test_install_needs_setup_and_writes_nothing_without_it(kit):
    calls = install_systemctl(kit.on_board(None))
    done = kit.run("service", "install", "--profile", "cpu", "--port", free_port())
    assert done.returncode == 4 and "Next: jetson-cosmos setup" in done.stderr
    assert not (kit.sysroot / "etc/systemd").exists() and not calls.read_text()


def test_install_needs_systemd(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(HostError, match="systemd does not run"):
        service.install(Home.current(), CPU, ignore)


UNDER_SUDO = """
import os, sys
from pathlib import Path
from jetson_kit.host import privileges
from jetson_kit.deploy import systemctl
assert privileges.act_as_sudo_user()
path = Path(sys.argv[1])
systemctl.write(path, sys.argv[2], 0o600)
print(privileges.own_name(), Path.home() != Path("/root"), privileges.as_root("id", "-u"))
"""


@pytest.mark.stack
def test_under_sudo_only_the_writing_is_done_as_root(tmp_path):
    require(os.getuid() == 0, "needs root")
    path = tmp_path / "etc/key.env"
    env = os.environ | {"SUDO_USER": "nobody", "HOME": "/root"}
    said = subprocess.check_output([sys.executable, "-c", UNDER_SUDO, path, MARK], env=env)
    assert said.split() == [b"nobody", b"True", b"0"]
    assert (path.read_text(), path.stat().st_uid, path.stat().st_mode & 0o777) == (MARK, 0, 0o600)


@pytest.mark.stack
def test_a_user_goes_through_sudo(monkeypatch):
    require(os.getuid() == 0 and Path(program("sudo")).exists(), "needs root")
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    said = privileges.as_root("sh", "-c", "cat; echo $SUDO_UID", given=b"piped ")
    assert said == "piped 0\n"


def test_the_cameras_of_a_watch_count_in_the_plan(tmp_path):
    (tmp_path / "cameras.toml").write_text(CAMERAS)
    alone = replace(CPU, choices=Choices(profile="super-nano"))
    plans = [
        service.export(Home.current(), options, ignore).plan
        for options in (alone, replace(alone, watch=tmp_path / "cameras.toml"))
    ]
    assert [itemised(plan)["watch"] > 0 for plan in plans] == [False, True]


def test_the_watch_reads_its_cameras_while_the_model_starts(tmp_path):
    (tmp_path / "cameras.toml").write_text(CAMERAS)
    options = replace(CPU, watch=tmp_path / "cameras.toml")
    unit = service.export(Home.current(), options, ignore).files["jetson-cosmos-watch.service"]
    assert (values(unit, "After"), values(unit, "WantedBy")) == ([], [SERVER])


@pytest.mark.parametrize("named", [True, False])
def test_the_dashboard_runs_the_rules_in_place_of_a_watch(tmp_path, named):
    file = (tmp_path if named else Home.current().config) / "watch.toml"
    file.write_text(CAMERAS)
    options = replace(CPU, watch=file if named else None, dashboard=True)
    exported = service.export(Home.current(), options, ignore)
    assert list(exported.files) == [SERVER, DASHBOARD]
    unit = exported.files[DASHBOARD]
    config = ["--config", str(file)] if named else []
    assert argv(values(unit, "ExecStart")[0])[3:] == ["dashboard", *config]
    assert "-/etc/jetson-cosmos/watch.env" in values(unit, "EnvironmentFile")
    assert not values(unit, "After") and "GATE" in str(exported.warnings)


def test_a_certificate_is_refused_by_compose_and_checked_only_by_install(kit):
    flags = ["--profile", "super-nano", "--tls-cert", "board.pem"]
    refused = kit.on_board(None).run("export", "compose", *flags)
    assert refused.returncode == 2 and "export systemd" in refused.stderr
    assert f"--tls-cert={kit.folder}/board.pem" in kit.run("export", "systemd", *flags).stdout
    install_systemctl(kit)
    missing = kit.run("service", "install", *flags)
    assert missing.returncode and "board.pem" in missing.stderr
