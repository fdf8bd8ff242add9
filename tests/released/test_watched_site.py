"""The history, evidence, labels, outboxes, answers and workarounds that a release stored."""

import json
from pathlib import Path

import pytest

from tests.dashboard.site import Page
from tests.released import user_files, watched_site
from tests.released.snapshot import RELEASES, restore
from tests.released.test_stored_files import outbox_name
from tests.testbed import free_port, wait_until
from tests.watch.helpers import Hook, Model


@pytest.fixture(params=[each for each in RELEASES if each != "0.1.0"])
def site(kit, request):
    restore(kit, request.param, "home", "yard.toml", "yard-alerts.json", "photos")
    kit.env.update(watched_site.DEAD_RECEIVERS)
    return kit


@pytest.fixture
def model():
    server = Model().start()
    server.scores = True
    yield server
    server.stop()


def assert_history_is_whole(site):
    recorded = json.loads((site.folder / "yard-alerts.json").read_text())
    today = site.json(*watched_site.ALERTS)
    for kind in ("alerts", "outages", "activity"):
        assert recorded[kind]
        for entry in recorded[kind]:
            assert any(entry.items() <= each.items() for each in today[kind]), (entry, today[kind])
    assert today["not_running"][0]["began"] == recorded["not_running"][0]["began"]
    for alert in today["alerts"]:
        assert all(Path(alert[file]).stat().st_size for file in ("evidence", "picture", "clip"))


def test_the_history_and_its_evidence_are_listed(site):
    assert_history_is_whole(site)


def test_a_dashboard_keeps_the_history_and_labels_and_delivers_what_waited(site, model):
    outboxes = site.home / "state/watch/yard/outbox"
    hooks = {"WEBHOOK_URL": Hook().start(), "PHONE": Hook().start()}
    waiting = {}
    for variable, hook in hooks.items():
        dead = site.env[variable]
        site.env[variable] = dead.replace(":1/", f":{hook.port}/")
        # The folder is named after the receiver, whose port differs from run to run.
        outbox = (outboxes / outbox_name(dead)).rename(outboxes / outbox_name(site.env[variable]))
        files = sorted(outbox.glob("*.json"))
        waiting[variable] = [json.loads(file.read_text())["alert"] for file in files]
    assert [len(each) for each in waiting.values()] == [5, 2]

    page = Page(site, "--config", "yard.toml", "--url", model.url)
    assert page.post("sorting", rule="red")["labelled"] == {"alert": 1, "quiet": 1}
    wait_until(lambda: all(len(hooks[each].received) >= len(waiting[each]) for each in hooks))
    for sent, body in zip(waiting["WEBHOOK_URL"], hooks["WEBHOOK_URL"].received, strict=False):
        assert sent.items() <= body.items()
    assert hooks["WEBHOOK_URL"].received[0]["picture_base64"]
    assert "a red square" in hooks["PHONE"].received[1]["message"]
    (watch,) = site.json("status")["watches"]
    (broker,) = (each for each in watch["outputs"] if each["name"].startswith("mqtt"))
    assert broker["waiting"] == 3
    site.json("stop")
    for hook in hooks.values():
        hook.stop()
    assert_history_is_whole(site)


def test_eval_opens_its_saved_answers(site, model):
    (rule,) = site.json(*watched_site.EVAL, "--url", model.url)["rules"]
    assert rule["auc"] == 1


@pytest.mark.stack
@pytest.mark.usefixtures("released_image")
def test_a_workaround_is_used_at_the_first_start(site, docker_host, docker_client, standin):
    docker_client.images.get(standin.image).tag(user_files.IMAGE)
    site.use_docker(docker_host).on_board("super-nano-r36")
    site.json("serve", "--detach", "--offline", "--port", free_port(), *user_files.OWN_FLAG)
    assert "Cutlass" in standin.starts[0].env["VLLM_DISABLED_KERNELS"]
