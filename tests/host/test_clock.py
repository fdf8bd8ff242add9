import time

import pytest

from jetson_kit.host.clock import clock_doubt


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setenv("JETSON_COSMOS_SYSROOT", str(tmp_path))

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(content))

    return write


def test_a_clock_in_1970_is_doubted(board, monkeypatch):
    assert clock_doubt() is None
    monkeypatch.setattr(time, "time", lambda: 86.0)
    assert "before this kit was written" in clock_doubt()


def test_a_board_that_began_at_its_last_shutdown_is_doubted_until_it_is_set(board):
    board({"sys/class/rtc/rtc0/since_epoch": 90, "sys/class/rtc/rtc1/since_epoch": 90})
    assert "lost the time" in clock_doubt()
    board({"run/systemd/timesync/synchronized": ""})
    assert clock_doubt() is None


def test_an_offline_board_with_a_battery_is_trusted(board):
    now = int(time.time())
    board({"sys/class/rtc/rtc0/since_epoch": now, "sys/class/rtc/rtc1/since_epoch": 90})
    assert clock_doubt() is None
