"""The real command and its routes, before a stand-in model."""

import io
import json
import time

import pytest
from PIL import Image

from jetson_kit.host.home import Home
from jetson_kit.watch.history.retests import Retest, Retests
from tests.dashboard.site import Page, write_past, write_rules
from tests.media import samples
from tests.testbed import free_port, wait_until
from tests.watch.helpers import BLUE, RED, Hook, scene

RED_RULE = '[[rule]]\nname = "red"\nalert = "Is there anything red?"\ncooldown = 0\n'


def test_an_open_alert_its_label_and_its_history_follow_renames_and_restarts(kit, model):
    write_rules(kit, ["desk"], RED_RULE + 'cameras = "desk"\n')
    page = Page(kit, "--url", model.url)
    with page.filming("desk") as showing:
        page.wait_for(answer="no", score=0.1)
        showing["desk"] = scene(RED)
        (alert,) = wait_until(lambda: page.get("state")["alerts"])
        assert alert["score"] == 0.8 and str(kit.home) not in json.dumps(alert)
        wait_until(lambda: page.get("state")["alerts"][0]["picture"])
        assert {0.1, 0.8} <= {score for _, score in page.get("scores", camera="desk")["red"]}
        page.post("review", id=alert["id"], label="right")

        page.edit("rule", name="crimson", threshold=0.6)
        showing["table"] = showing["desk"]
        page.edit("camera", name="table")
        del showing["desk"]
        page.wait_for(rule="crimson", answer="yes", alert_id=alert["id"])
        (stored,) = wait_until(lambda: page.alerts(camera="table", rule="crimson"))
        assert (stored["id"], stored["label"], len(page.alerts())) == (alert["id"], "right", 1)
        wait_until(lambda: page.get("state")["settings"]["rules"][0]["labels"] == 1)

        picture = page.web.get("/api/file", params={"id": alert["id"], "kind": "picture"})
        assert Image.open(io.BytesIO(picture.content)).size == (256, 144)
        assert picture.headers["Content-Disposition"].endswith('_table_crimson.jpg"')
        assert page.get("state")["machine"]["pictures_encoded"] == 0
    first = page.web.get("/api/picture?camera=table")
    again = {"camera": "table", "after": first.headers["X-Taken"]}
    assert page.web.get("/api/picture", params=again).status_code == 204

    assert kit.json("status")["dashboard"] == page.url
    (opened,) = page.get("state")["settings"]["rules"]
    kit.json("stop")
    page = Page(kit, "--url", model.url)
    # A new meaning starts with no labels, unless the user says that it is the same.
    draft = {"revision": opened["revision"], "changes": {"name": "dog", "alert": "A dog?"}}
    change = page.post("rule", **draft)
    wait_until(lambda: page.post("sorting", rule="dog")["earlier"])
    assert page.get("state")["settings"]["rules"][0]["labels"] == 0
    page.post("undo", id=change["id"])
    wait_until(lambda: page.get("state")["settings"]["rules"][0]["labels"] == 1)
    page.post("rule", **draft, keep_labels=True)
    wait_until(lambda: page.get("state")["settings"]["rules"][0]["labels"] == 1)

    file = kit.home / "watch.toml"
    file.write_text(file.read_text().replace("A dog", "A cat"))
    page.wait_for(question="A cat?")


def test_live_shows_a_receiver_that_fails_and_forgets_a_rule_that_is_gone(kit, model):
    hook = Hook().start()
    hook.status = 500
    write_rules(kit, ["desk"], f'{RED_RULE}[webhook]\nurl = "{hook.url}/?key=hunter2hunter2"\n')
    Retests(Home.under(kit.home), "site").put(Retest("deleted", "", "", "It got worse."))
    page = Page(kit, "--url", model.url)

    def faults():
        return {each["key"]: each for each in page.get("state")["faults"]}

    try:
        with page.filming("desk") as showing:
            showing["desk"] = scene(RED)
            fault = wait_until(lambda: faults().get("output"))
            assert "Waiting: 1" in fault["lines"][0] and "hunter2" not in str(fault)
            assert "rule" not in faults()
            hook.status = 200
            wait_until(lambda: not faults())
    finally:
        hook.stop()


def test_labels_count_only_for_the_cameras_and_the_region_that_they_were_given_for(kit, model):
    # The second camera has no name, and another region.
    unnamed = '[[camera]]\nsource = "browser://door"\nregion = [0, 0, 0.5, 0.5]\n'
    write_rules(kit, ["desk"], unnamed + RED_RULE)
    page, door = Page(kit, "--url", model.url), "browser://door"

    def counted():
        found = page.post("sorting", rule="red", labelled=True)
        return len(found["pictures"]), found["earlier"] and found["earlier"]["why"]

    with page.filming("desk", door) as showing:
        for colour, score in ((BLUE, 0.1), (RED, 0.8)):
            for number, camera in enumerate(("desk", door)):
                showing[camera] = scene(colour)
                page.wait_for(number, score=score)
                page.post("label-live", rule="red", camera=camera, should_alert=colour == RED)
        alert = wait_until(lambda: [e for e in page.alerts(camera=door) if e["picture"]])[0]
        page.post("review", id=alert["id"], label="right")
    assert counted() == (5, None)
    page.post("learn", rule="red")
    wait_until(lambda: page.get("lesson", rule="red")["job"]["state"] != "running")
    assert page.get("lesson", rule="red")["job"]["result"]["before"]["accuracy"] == 1

    change = page.edit("rule", cameras=["desk"], region=[[0.5, 0], [1, 0], [1, 1]])
    wait_until(lambda: counted() == (0, "were given for another region"))
    page.post("undo", id=change["id"])
    wait_until(lambda: counted() == (5, None))
    page.edit("rule", cameras=["desk"], region=[0, 0, 0.9, 0.9])
    wait_until(lambda: counted()[0] == 0)
    page.post("adopt", rule="red")
    assert counted() == (2, "are of cameras that this rule no longer watches")
    assert (
        "does not watch"
        in page.refusal(
            "label", rule="red", id=alert["id"], camera=door, time=alert["time"], should_alert=True
        )["error"]
    )


def test_a_search_keeps_to_each_cameras_region_and_names_one_that_gave_no_picture(kit, model):
    unnamed = '[[camera]]\nsource = "browser://door"\nregion = [0.5, 0, 1, 1]\n'
    write_rules(kit, ["dead"], f'{unnamed}{RED_RULE}[journal]\nkeep = "1d"\n')
    page, door, since = Page(kit, "--url", model.url), "browser://door", time.time() - 60
    with page.filming(door) as showing:
        showing[door] = scene(RED)
        page.wait_for(1, answer="no")
        wait_until(lambda: page.post("sorting", rule="red")["pictures"])
    page.post("search", question="Is it red?", since=since, until=time.time())
    wait_until(lambda: page.get("search")["job"]["state"] != "running")
    found = page.get("search")["job"]["result"]
    assert found["events"] == [] and found["near_misses"][0]["score"] == 0.1
    assert ["dead"] in [each["cameras"] for each in found["unsearched"]]


def test_pages_of_alerts_skip_none_and_list_each_outage_once(kit):
    now = time.time()
    # Sevens of one time, so that pages end between equals.
    alerts = [(now - 86_000 + 600 * (number // 7), "desk") for number in range(200)]
    outages = [("desk", now - 85_900 + 1500 * n, now - 85_800 + 1500 * n) for n in range(11)]
    write_rules(kit, ["desk"], RED_RULE)
    write_past(kit, alerts, [("desk", now - 90_000, now)], outages)
    page, seen, listed, before = Page(kit), [], [], None
    while True:
        found = page.post("alerts", edges=[now - 86_400, now - 80_300, now], before=before)
        seen += [each["id"] for each in found["alerts"]]
        listed += [each["began"] for each in found["outages"] if each["camera"]]
        assert [bar["alerts"] for bar in found["bars"]] == [70, 130]
        if not found["more"]:
            break
        before = seen[-1]
    assert len(seen) == len(set(seen)) == 200
    assert sorted(listed) == pytest.approx([began for _, began, _ in outages], abs=0.01)
    assert "no picture" in page.post("review", id=seen[0], label="wrong")["note"]
    assert "edges" in page.refusal("alerts", edges=[now, now])["error"]


def sampled_clip(frames, size=(640, 360)):
    jpeg = samples.jpeg(size)
    return (len(jpeg).to_bytes(4, "little") + jpeg) * frames


def test_questions_and_what_is_refused(kit, model):
    write_rules(kit, ["desk"], "")
    page = Page(kit, "--url", model.url)
    assert "no picture yet" in page.ask(camera="desk")[0]["error"]
    with page.filming("desk") as showing:
        showing["desk"] = scene(RED)
        wait_until(lambda: page.get("state")["cameras"][0]["status"] == "ok")
        picture, *pieces, done = page.ask(camera="desk")
        assert (picture["kind"], done["kind"]) == ("picture", "done")
        assert "".join(each["text"] for each in pieces) == "Yes, a red square."

        assert page.push(scene(), sender="another").status_code == 409
        for body, status in ((samples.jpeg()[:2000], 400), (bytes(3 << 20), 413)):
            reply = page.web.post("/api/push?camera=desk&sender=test", content=body)
            assert reply.status_code == status

        # Each hangs and is stopped as the page does it, which must give the next its turn.
        model.free.clear()
        for asked in range(len(model.asked), len(model.asked) + 3):
            with page.web.stream("POST", "/api/ask", json={"prompt": "Why?", "camera": "desk"}):
                wait_until(lambda asked=asked: len(model.asked) > asked)
        model.free.set()
    page.post("release", camera="desk", sender="test")
    assert page.push(scene(), sender="another").status_code == 200

    def upload(content, **query):
        return page.web.post("/api/upload", content=content, params=query).json()

    model.text = '[{"label": "<b>box</b>", "bbox_2d": [0, 500, 250, 1000]}]'
    boxes = page.ask(upload=upload(samples.jpeg((640, 360)))["upload"], mode="locate")[-1]["boxes"]
    assert boxes == [{"label": "<b>box</b>", "region": [0, 0.5, 0.25, 1]}]
    # Nothing reaches a decoder that could outgrow the dashboard's memory.
    for refused in (
        upload(b"root:x:0:0"),
        upload(samples.clip(5), fps=4),
        upload(samples.jpeg((1920, 1080))),
        upload(sampled_clip(2, (1280, 720)), fps=4),
        upload(sampled_clip(301, (64, 36)), fps=1),
    ):
        assert "at most" in refused["error"]
    assert "is gone" in page.ask(upload="../../watch.toml")[0]["error"]

    for headers in ({"Host": "evil.example"}, {"Origin": "http://evil.example"}):
        assert page.web.get("/api/state", headers=headers).status_code == 403
    model.stop()
    wait_until(lambda: page.get("state")["model"]["label"] == "Model not answering")
    # The webcam has been quiet for a while, so its last frame is not asked about as if it were new.
    wait_until(lambda: page.get("state")["cameras"][0]["status"] in ("stale", "lost"))
    assert [line["kind"] for line in page.ask(camera="desk")] == ["error"]


def test_it_needs_no_server_and_any_other_address_needs_the_password(kit):
    page = Page(kit, "--lan", "--host", "127.0.0.1")
    assert page.url.startswith("https://")
    for path in ("/", "/main.js", "/api/state", "/api/picture?camera=desk"):
        assert page.web.get(path).status_code == 401
    assert page.web.post("/login", data={"password": "wrong"}).status_code == 401
    password = (kit.home / "webui_password").read_text().strip()
    assert page.web.post("/login", data={"password": password}).status_code == 303
    (fault,) = wait_until(lambda: page.get("state")["faults"])
    assert (fault["title"], fault["next"]) == ("Model stopped", "jetson-cosmos serve --detach")
    ticket = dict(page.web.cookies)
    assert page.web.post("/logout").status_code == 200
    page.web.cookies.update(ticket)
    assert page.web.get("/api/state").status_code == 401


@pytest.mark.parametrize(
    ("config", "said"), [("no/rules.toml", "does not exist"), ("bad.toml", "line 1")]
)
def test_a_wrong_file_is_refused_before_it_listens(kit, config, said):
    (kit.folder / "bad.toml").write_text("cooldown = 30s")
    done = kit.run("dashboard", "--config", config, "--port", free_port())
    assert done.returncode == 2 and said in done.stderr
