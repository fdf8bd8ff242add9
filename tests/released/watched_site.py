"""A site that was watched from the dashboard while its three receivers were down.

It has a false alert that cleared and was marked wrong, an open alert, two labels, and an outage.
"""

import json

from PIL import Image

from tests.dashboard.site import Page
from tests.testbed import wait_until
from tests.watch.helpers import RED, Model, scene

RULES = """\
version = 1
name = "yard"

[[camera]]
name = "desk"
source = "browser://desk"

[[rule]]
name = "red"
alert = "Is there anything red?"
threshold = 0.05
cooldown = 0
region = [0, 0, 0.9, 1]

[webhook]
url = "${WEBHOOK_URL}"
picture = true
outages = true

[mqtt]
url = "${MQTT_URL}"

[notify]
urls = ["${PHONE}"]
"""
DEAD_RECEIVERS = {
    "WEBHOOK_URL": "http://127.0.0.1:1/alerts",
    "MQTT_URL": "mqtt://127.0.0.1:1",
    "PHONE": "json://127.0.0.1:1/phone",
}
ALERTS = ["alerts", "--name", "yard", "--since", "2020-01-01"]
EVAL = ["eval", "photos", "--alert", "Is there anything red?"]
KEPT = [
    *("yard.toml", "yard-alerts.json", "photos/*/*", "home/state/eval/answers.db"),
    *("home/state/watch/yard/history.sqlite3", "home/state/watch/yard/labels/*"),
    *("home/state/watch/evidence/yard/**/*.jpg", "home/state/watch/evidence/yard/**/*.mp4"),
]


def record(kit):
    model = Model().start()
    model.scores = True
    kit.env.update(DEAD_RECEIVERS)
    (kit.folder / "yard.toml").write_text(RULES)
    _watch(kit, Page(kit, "--config", "yard.toml", "--url", model.url))
    kit.json("stop")
    (kit.folder / "yard-alerts.json").write_text(json.dumps(kit.json(*ALERTS), indent=1))
    for answer, colour in (("yes", RED), ("no", None)):
        (kit.folder / "photos" / answer).mkdir(parents=True)
        Image.fromarray(scene(colour)).save(kit.folder / "photos" / answer / "1.png")
    kit.json(*EVAL, "--url", model.url)
    model.stop()


def _watch(kit, page):
    with page.filming("desk") as showing:
        (false_alert,) = wait_until(page.alerts)
        page.post("review", id=false_alert["id"], label="wrong")
        page.edit("rule", threshold=0.5)
        page.wait_for(alert="no")
        showing["desk"] = scene(RED)
        page.wait_for(alert="yes")
        page.post("label-live", camera="desk", rule="red", should_alert=True)
        wait_until(lambda: kit.json(*ALERTS)["alerts"][-1]["clip"], what="a clip")
        showing["desk"] = None
        wait_until(lambda: kit.json(*ALERTS)["outages"], what="the camera to be missed")
        showing["desk"] = scene(RED)
        page.wait_for(alert="yes")
