"""What only a board has: the jtop service, and sudo for dropping caches. Both are stand-ins."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from jetson_kit.host import caches, telemetry


class Jtop:
    cleared = 0
    nvpmodel = SimpleNamespace(name="MAXN_SUPER")

    def __init__(self):
        self.gpu = {"ga10b": {"status": {"load": 42.0}}}
        self.power = {"tot": {"power": 12_500}}
        self.temperature = {"cpu": {"temp": 51.5}, "cv0": {"temp": -256}}
        self.memory = self

    def start(self):
        pass

    close = start

    def clear_cache(self):
        Jtop.cleared += 1


@pytest.fixture
def jtop(monkeypatch, tmp_path):
    monkeypatch.setattr(telemetry, "JTOP_SOCKET", tmp_path)
    monkeypatch.setitem(sys.modules, "jtop", SimpleNamespace(jtop=Jtop))
    monkeypatch.setattr(Jtop, "cleared", 0)


@pytest.fixture
def sudo(monkeypatch, tmp_path):
    """A user who may not write the kernel's file. Returns a setter of sudo's exit code."""
    monkeypatch.setattr(caches, "sysroot", lambda: Path("/nonexistent"))
    monkeypatch.setattr(os, "sync", lambda: None)
    monkeypatch.setenv("PATH", str(tmp_path))

    def exits_with(code):
        (tmp_path / "sudo").write_text(f'#!/bin/sh\nprintf "%s " "$@" >"$0.said"\nexit {code}\n')
        (tmp_path / "sudo").chmod(0o755)

    return exits_with


def test_jtop_gives_power_load_and_the_sensors_that_work(jtop):
    with telemetry.Telemetry() as board:
        assert board.read() == telemetry.Reading("MAXN_SUPER", 42.0, 12.5, {"cpu": 51.5})


def test_a_service_of_another_version_means_no_telemetry(jtop, monkeypatch):
    def refuse(self):
        raise RuntimeError("Mismatch version jtop service")

    monkeypatch.setattr(Jtop, "start", refuse)
    with telemetry.Telemetry() as board:
        assert (board.read(), board.drop_caches()) == (None, False)


def test_caches_are_dropped_by_sudo_without_a_prompt_then_by_jtop(sudo, jtop, tmp_path):
    sudo(0)
    assert (caches.drop_caches(), Jtop.cleared) == (True, 0)
    assert (tmp_path / "sudo.said").read_text().split() == ["-n", *caches.drop_command()]
    sudo(1)
    assert (caches.drop_caches(), Jtop.cleared) == (True, 1)


def test_without_either_nothing_is_dropped(sudo, monkeypatch, tmp_path):
    monkeypatch.setattr(telemetry, "JTOP_SOCKET", tmp_path / "none")
    sudo(1)
    assert not caches.drop_caches()
