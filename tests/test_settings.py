"""`config.toml`, and flags that stand before a subcommand."""

import json
import re
import socket

import pytest
from typer.testing import CliRunner

from jetson_kit.cli.main import app
from jetson_kit.errors import UsageError
from jetson_kit.host.home import Home
from tests.testbed import free_port, write_board


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("JETSON_COSMOS_SYSROOT", str(write_board(tmp_path / "b", "super-nano-r36")))

    def run(settings, *args):
        folder = Home.current().config
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.toml").write_text(settings)
        return CliRunner().invoke(app, args, catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        ('max_model_len = "long"', "--max-model-len=600"),
        ("reserve = 2", "--reserve=0"),
        ("gpu_memory_utilization = 60", "--gpu-memory-utilization=0.6"),
        ("[serve]\nport = 0", "--port=8001"),
        ('[serve]\nhost = ["0.0.0.0"]', "--host=0.0.0.0"),
    ],
)
def test_a_wrong_value_is_blamed_on_the_file_unless_a_flag_beats_it(run, settings, flag):
    key = flag[2:].partition("=")[0].replace("-", "_")
    with pytest.raises(UsageError, match=rf"config\.toml has a wrong value for {key}"):
        run(settings, "export", "systemd")
    assert run(settings, "export", "systemd", flag).exit_code == 0


def test_no_unit_is_made_whose_serve_would_refuse_the_file(run):
    with pytest.raises(UsageError, match="Did you mean port"):
        run("[serve]\nprot = 8010", "export", "systemd")


def test_doctor_gives_its_help_despite_a_broken_file(run):
    assert "--fix" in run("= broken", "doctor", "--help").stdout


def test_json_may_stand_before_a_subcommand_of_models(run):
    assert json.loads(run("", "models", "--json", "remove", "smolvlm-256m").stdout)["model"]
    assert json.loads(run("", "models", "--json", "list").stdout)["models"]


def test_online_undoes_the_file_in_a_detached_server_too(kit):
    kit.on_board("super-nano-r36").home.mkdir()
    (kit.home / "config.toml").write_text(f"[serve]\noffline = true\nport = {free_port()}")
    assert "--offline forbids" in kit.run("serve", "--detach").stderr
    told = kit.run("serve", "--detach", "--online").stderr
    assert "NGC" in told and "--offline forbids" not in told


def test_a_unit_is_offline_whatever_the_flags(run):
    unit = run("", "export", "systemd", "--online").stdout
    assert "--offline" in unit and "--online" not in unit


@pytest.mark.parametrize("command", ["doctor", "up"])
def test_the_pages_port_is_read_from_its_own_table(kit, command):
    kit.on_board("super-nano-r36").home.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (kit.home / "config.toml").write_text(f"[webui]\nport = {port}")
        done = kit.run(command, "--port", free_port())
    assert re.search(rf"{port}.* already in use", done.stdout + done.stderr)


def test_up_opens_the_page_on_no_more_addresses_than_the_file_names(kit):
    kit.home.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        settings = f'[webui]\nlan = true\nhost = "127.0.0.2"\nport = {port}'
        (kit.home / "config.toml").write_text(settings)
        # Every address would clash with the taken port; this one gets as far as the model.
        done = kit.run("up", "--model", "no-such-model")
    assert "no-such-model" in done.stderr and "already in use" not in done.stderr


def test_a_choice_under_serve_reaches_plan_and_setup_too(run):
    settings = 'model = "cosmos-reason2-2b"\n[serve]\nmodel = "no-such-model"'
    for command in ("plan", "setup", "serve"):
        with pytest.raises(UsageError, match="no-such-model"):
            run(settings, command)


def configured(kit, text):
    kit.on_board("super-nano-r36").home.mkdir(exist_ok=True)
    (kit.home / "config.toml").write_text(text)
    return kit


def test_a_time_may_have_a_unit_and_a_wrong_number_is_named_plainly(kit):
    configured(kit, 'profile = "Super-Nano"\n[serve]\ncheck_every = "2 minutes"')
    assert "120" in kit.json("export", "compose")["files"]["compose.yaml"].split("check-every")[1]
    said = kit.run("plan", "--max-image-pixels", "640x480").stderr
    assert "It must be a whole number." in said and "Input should" not in said
    assert "such as" in kit.run("serve", "--hang-timeout", "soon").stderr


@pytest.mark.parametrize("command", ["plan", "setup"])
def test_a_typo_under_serve_stops_plan_and_setup_too(kit, command):
    done = configured(kit, '[serve]\nmodle = "smolvlm-256m"').run(command)
    assert done.returncode == 2 and "Did you mean model?" in done.stderr


def test_models_follows_the_configured_model_and_reserve(kit):
    listed = configured(kit, '[serve]\nmodel = "smolvlm-256m"\nreserve = "2G"').json("models")
    assert [each["name"] for each in listed["models"] if each["default"]] == ["smolvlm-256m"]
    usual = (p for p in listed["paths"] if p["model"] == "cosmos-reason2-2b" and p["default"])
    assert not next(usual)["runs"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('cameras = ["gate"\nthink=true', "closing ]"),
        ("cameras = [gate]", "its own quotation marks"),
        ("token = abc123", 'token = "..."'),
    ],
)
def test_invalid_toml_gets_the_right_cause(kit, text, cause):
    said = configured(kit, text).run("plan").stderr
    assert cause in said and "abc123" not in said
