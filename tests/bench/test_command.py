import json
import signal
from pathlib import Path

import pytest
from typer.testing import CliRunner

from jetson_kit.cli.main import app
from jetson_kit.errors import InputError, ServerError, UnsupportedError, UsageError
from tests.testbed import free_port, wait_until


def invoke(*args):
    return CliRunner().invoke(app, ["bench", *map(str, args)])


def test_ctrl_c_ends_a_hung_run_and_the_same_command_resumes_it(kit, server):
    args = ["bench", "--url", server.url, "--workload", "text,image", "--requests", 2]
    server.script = {4: {"hang": True}}
    process = kit.popen(*args)
    wait_until(lambda: len(server.bodies) == 5, what="the second cell")
    process.send_signal(signal.SIGINT)
    _, said = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "Traceback" not in said

    run = kit.json(*args)
    assert len(server.bodies) == 5 + 3
    assert run["status"] == "succeeded"
    assert [(cell["name"], cell["valid"]) for cell in run["cells"]] == [
        ("text-x1", 2),
        ("image-x1", 2),
    ]
    assert list((kit.home / "bench").iterdir()) == [Path(run["report"]).parent]


def test_invalid_requests_are_shown_and_fail_the_command(server):
    server.script = {1: {"status": 500, "why": "\x1b[2Jout of memory"}}
    done = invoke("--url", server.url, "--workload", "text", "--requests", 4)
    assert isinstance(done.exception, ServerError)
    assert "text-x1  3/4" in done.stdout
    assert "1 failed (http_500)" in done.stdout
    assert "\x1b" not in done.stdout


def test_a_run_that_measured_nothing_fails(server):
    server.always = {"status": 400, "why": "no pictures here"}
    done = invoke("--url", server.url, "--workload", "image", "--json")
    assert isinstance(done.exception, UnsupportedError)
    assert "no pictures here" in json.loads(done.stdout)["cells"][0]["reason"]


def test_the_settings_file_gives_defaults(server, own_home):
    settings = '[bench]\nworkload = ["text"]\nconcurrency = [2, 1]\nrequests = 2\n'
    (own_home / "config.toml").write_text(settings)
    cells = json.loads(invoke("--url", server.url, "--json").stdout)["cells"]
    assert [cell["name"] for cell in cells] == ["text-x1", "text-x2"]


def test_report_compares_the_stored_runs(server, tmp_path):
    for label in ("15W", "25W"):
        invoke("--url", server.url, "--workload", "text", "--requests", 1, "--label", label)
    html = tmp_path / "modes.html"
    runs = json.loads(invoke("report", "--html", html, "--json").stdout)["runs"]
    assert [run["label"] for run in runs] == ["15W", "25W"]
    assert "15W, 25W" in html.read_text()


@pytest.mark.parametrize(
    ("args", "error", "said"),
    [
        (["--workload", "audio"], UsageError, "text, image, video"),
        (["--workload", ""], UsageError, "text, image, video"),
        (["--concurrency", "1,many"], UsageError, "whole numbers"),
        (["--concurrency", "0"], UsageError, "from 1 to 64"),
        (["--concurrency", "4", "--requests", "2"], UsageError, "from 4 to 1000"),
        (["--picture-size", "720p"], UsageError, "1280x720"),
        (["--picture-size", "9000x9000"], UsageError, "to 4096"),
        (["--timeout", "0"], UsageError, "--timeout"),
        ([], ServerError, "No server is running"),
        (["report"], InputError, "no run"),
        (["report", "missing"], InputError, "no run.json"),
        (["report", "--html", "run.json"], UsageError, ".html"),
    ],
)
def test_bad_input_names_its_cause(args, error, said):
    failure = invoke(*args).exception
    assert isinstance(failure, error)
    assert said in str(failure)


def test_a_timeout_that_is_no_time_is_refused():
    done = invoke("--timeout", "nan")
    assert done.exit_code == 2 and "--timeout" in done.output


def test_a_server_that_is_not_there_leaves_no_folder(own_home):
    assert "Cannot reach" in str(invoke("--url", f"127.0.0.1:{free_port()}").exception)
    assert not (own_home / "bench").exists()


def test_a_tilde_that_names_no_user_is_part_of_the_folders_name(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = invoke("--url", server.url, "--workload", "text", "--requests", 1, "--out", "~15W")
    assert done.exit_code == 0 and (tmp_path / "~15W/run.json").exists()
