"""Each file in stored/ is as the release wrote or read it, and is used again here."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.released import observe, user_files
from tests.released.exports import unit_command
from tests.released.snapshot import STORED, assert_kept, restore

SETTINGS = ("home/config.toml", "home/profiles")


@pytest.fixture
def learned_plan(release):
    (file,) = (STORED / release).glob("home/state/plans/cosmos-reason2-2b-*")
    return file


@pytest.fixture
def nano(kit, release):
    restore(kit, release, *SETTINGS, "home/models", "home/state/plans")
    return kit.on_board("super-nano-r36")


@pytest.fixture
def url(kit, standin):
    with observe.standin_upstream(kit, standin) as upstream:
        yield upstream.url


def test_settings_a_profile_and_a_learned_plan(nano, learned_plan):
    plan = nano.json("plan")
    assert (plan["image"], plan["max_model_len"]) == (user_files.IMAGE, 1536)
    assert plan["max_image_pixels"] == 200704
    assert plan["proven"]
    assert plan["gpu_memory_utilization"] == json.loads(learned_plan.read_text())["utilization"]


def test_a_downloaded_model_and_a_users_own_model_and_path(nano):
    listed = nano.json("models")
    states = {each["name"]: each["state"] for each in listed["models"]}
    assert (states["cosmos-reason2-2b"], states["our-model"]) == ("downloaded", "absent")
    (path,) = (each for each in listed["paths"] if each["model"] == "our-model")
    assert (path["engine"], path["runs"]) == ("vllm", True)
    assert path["evidence"] == "It ran in our warehouse"


@pytest.mark.stack
def test_the_learned_plan_serves_without_a_download(
    nano, docker_host, released_image, learned_plan
):
    assert_kept("serving", observe.serving(nano.use_docker(docker_host)))
    (learned,) = nano.home.glob("state/plans/*.json")
    assert learned.name == learned_plan.name
    utilization = json.loads(learned_plan.read_text())["utilization"]
    assert nano.json("plan")["gpu_memory_utilization"] == utilization


@contextmanager
def receiver():
    """A webhook's address, and the Authorization header and the body of each POST."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            posts.append((self.headers["Authorization"], body))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/alerts", posts
        server.shutdown()


def outbox_name(address):
    return hashlib.sha256(address.encode()).hexdigest()[:16]


def test_the_watch_unit_reads_its_rules_and_delivers_waiting_alerts(kit, standin, url, release):
    restore(kit, release, "watch.toml", "gate.mp4", "home/state/watch/warehouse", "exports")
    outbox = kit.home / "state/watch/warehouse/outbox" / outbox_name(user_files.DEAD_WEBHOOK)
    waiting = [json.loads(file.read_text())["alert"] for file in sorted(outbox.glob("*.json"))]
    standin.answer = "No."
    with receiver() as (address, posts):
        # The folder is named after the receiver, whose port differs from run to run.
        outbox.rename(outbox.with_name(outbox_name(address)))
        kit.env.update(WEBHOOK_URL=address, WEBHOOK_TOKEN="token")
        done = kit.run(*unit_command(kit, "jetson-cosmos-watch.service"), "--url", url, "--json")
    assert done.returncode == 0, done.stderr
    checks = [json.loads(line) for line in done.stdout.splitlines()]
    answers = {(each["source"], each["rule"], each["answer"]) for each in checks}
    assert answers == {("gate", "visitor", "no"), ("gate", "helmet", "no")}
    assert len(waiting) == 2
    for alert, (authorization, body) in zip(waiting, posts, strict=True):
        assert authorization == "Bearer token"
        assert alert.items() <= body.items()


def test_a_batch_resumes(kit, standin, url, release):
    restore(kit, release, *SETTINGS, "answers.jsonl")
    with user_files.batch_of("red", "blue", "green") as batch:
        done = kit.run(*batch, "--url", url)
    assert done.returncode == 0, done.stderr
    *old, new = (kit.folder / "answers.jsonl").read_text().splitlines()
    assert old == (STORED / release / "answers.jsonl").read_text().splitlines()
    assert "green" in json.loads(new)["answer"]
    assert [request["max_tokens"] for request in standin.requests] == [33]


def test_a_benchmark_is_reported(kit, release):
    restore(kit, release, "benchmark")
    (run,) = kit.json("bench", "report", "benchmark", "--html", "report.html")["runs"]
    cells = [(cell["name"], cell["state"], cell["valid"]) for cell in run["cells"]]
    assert cells == [("text-x1", "complete", 2), ("image-x1", "complete", 2)]
    assert "Orin Nano" in (kit.folder / "report.html").read_text()


def test_a_bundle_installs(kit, release):
    files = STORED / release
    kit.on_board("super-nano-r36", l4t="39.2.0").json("bundle", "install", files / "site.tar")
    (stored,) = files.glob("home/models/*/model.safetensors")
    assert (kit.folder / stored.relative_to(files)).read_bytes() == stored.read_bytes()
    plan = kit.json("plan")
    assert (plan["engine"], plan["max_image_pixels"]) == ("transformers", 200704)
