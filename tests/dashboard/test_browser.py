"""Real browsers: a phone with touch, a desktop with a keyboard alone, and Firefox."""

import io
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from jetson_kit.host.home import Home
from jetson_kit.watch.journal.reader import JournalReader
from tests.dashboard.forward import Forward
from tests.dashboard.site import Page, write_past, write_rules
from tests.media import samples
from tests.testbed import wait_until
from tests.testbed.browser import PATIENCE_MS, playwright_for_firefox, webcam_tab
from tests.watch.helpers import BLUE, RED, scene, visits, write_clip
from tests.watch.servers import PASSWORD_PARTS, RtspCamera
from tests.webui.namespace import private_network

pytestmark = pytest.mark.stack
expect.set_options(timeout=PATIENCE_MS)

MARKUP = '<img src=x onerror="window.injected=1"> 2*3*4'
PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}
RED_RULE = '[[rule]]\nname = "red"\nalert = "Is there anything red?"\ncooldown = 0\n'


@contextmanager
def opened(site, **device):
    """Through a plain TCP forward, as `ssh -L` makes."""
    with Forward(site.port) as forward, webcam_tab(forward.url, "red", **device) as tab:
        yield tab, forward
        assert tab.errors == []
        assert all(each.startswith((forward.url, "blob:", "data:")) for each in tab.requests)


def named(page, name, role="button"):
    return page.get_by_role(role, name=name, exact=True)


def go_to(page, section):
    page.locator("nav").get_by_role("link", name=section).click()


def swipe(page, target, start, end):
    """One finger, from and to fractions of the target."""
    target.evaluate("element => element.scrollIntoView({block: 'center'})")
    box, touch = target.bounding_box(), page.context.new_cdp_session(page)
    for step in range(7):
        x, y = (a + (b - a) * step / 6 for a, b in zip(start, end, strict=True))
        point = {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}
        kind = "touchMove" if step else "touchStart"
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def tab_to(page, target):
    target.wait_for()
    for _ in range(200):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"The Tab key never reaches {target}.")


def press(page, target, keys=""):
    tab_to(page, target)
    page.keyboard.type(keys)
    page.keyboard.press("Enter")


def draw_a_rule(page, question):
    go_to(page, "Rules")
    named(page, "New rule", "link").click()
    page.locator(".picture img[src]").wait_for()
    named(page, "Draw a region").click()
    box = page.locator(".drawing").bounding_box()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 0.1 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 0.9 * box["height"], steps=3)
    page.mouse.up()
    page.get_by_label("Yes-or-no question").fill(question)
    named(page, "Save").click()
    page.locator(".rule").wait_for()


def test_from_an_empty_home_to_a_reviewed_alert_of_a_real_model(kit, smolvlm_engine):
    with private_network(smolvlm_engine.url):
        site = Page(kit, "--url", smolvlm_engine.url)
        with opened(site) as (tab, _):
            page = tab.page
            named(page, "Use this device's camera").click()
            page.locator(".tile img[src]").wait_for()

            go_to(page, "Ask")
            page.get_by_label("Question").fill("What colour is the circle?")
            page.keyboard.press("Enter")
            tab.wait_for(".reply", re.compile("red", re.IGNORECASE))

            draw_a_rule(page, "Is there a red circle?")
            assert site.saved("rule")[0]["region"] == pytest.approx([0.2, 0.1, 0.8, 0.9], abs=0.01)
            go_to(page, "Live")
            page.locator(".alert img").wait_for()
            named(page, "Right").click()
            page.get_by_role("button", name="Right", pressed=True).wait_for()
            (alert,) = kit.json("alerts")["alerts"]
            assert alert["score"] > 0.5 and alert["label"] == "right"
            assert not any(each.net_connections("udp") for each in kit.processes())

            other = page.context.new_page()
            other.goto(page.url.replace("#live", "#camera?name=webcam"))
            expect(named(other, "Another device is sharing")).to_be_disabled()


@pytest.fixture
def camera(tmp_path):
    camera = RtspCamera(tmp_path).start()
    yield camera
    camera.stop()


def test_cameras_and_rules_by_touch(kit, model, camera):
    write_rules(kit, ["desk"], "region = [0, 0, 0.5, 0.5]\n")
    site = Page(kit, "--url", model.url)
    with site.filming("desk"), opened(site, **PHONE) as (tab, _):
        page, address = tab.page, tab.page.get_by_label("Address", exact=True)
        go_to(page, "Rules")
        named(page, "Add a camera", "link").tap()
        page.get_by_label("Camera name").fill("<i>yard</i>")
        address.fill(camera.url + "x")
        named(page, "Try the address").tap()
        page.locator(".trial .problem").wait_for()
        assert address.input_value() == camera.url + "x" and len(site.saved("camera")) == 1
        address.fill(camera.url)
        named(page, "Try the address").tap()
        tab.wait_for(".trial", "It works: 256")
        named(page, "Save").tap()

        named(page, "New rule", "link").tap()
        tab.wait_for("main", "The camera's own region counts")
        page.get_by_label("Yes-or-no question").fill(MARKUP)
        hours = page.get_by_label("Hours")
        hours.fill("9-5")
        named(page, "Save").tap()
        expect(hours).to_have_attribute("aria-invalid", "true")
        expect(hours).to_be_focused()
        hours.fill(hours.get_attribute("placeholder"))
        page.get_by_label("Name", exact=True).fill("red")
        page.get_by_label("Picture of").select_option("<i>yard</i>")
        named(page, "Draw a region").tap()
        page.locator(".picture img[src]").wait_for()
        swipe(page, page.locator(".fitted"), (0.02, 0.02), (0.6, 0.7))
        named(page, "Save").tap()
        tab.wait_for(".rule .pill", "yard</i> · No")
        (rule,) = site.saved("rule")
        assert rule.keys() == {"name", "alert", "cameras", "region"}
        assert rule["cameras"] == ["<i>yard</i>"]
        assert rule["region"] == pytest.approx([0.02, 0.02, 0.6, 0.7], abs=0.02)

        # Scrolling, wherever it starts, changes nothing.
        page.locator(".rule").get_by_role("link", name="Edit").tap()
        swipe(page, page.get_by_label("Threshold", exact=True), (0.9, 0.5), (0.95, -4))
        swipe(page, page.locator(".fitted"), (0.9, 0.1), (0.8, 0.95))
        named(page, "Save").click()
        page.locator(".rule").wait_for()
        assert site.saved("rule") == [rule]
        page.locator(".rule").get_by_role("link", name="Edit").tap()
        named(page, "Higher").tap()
        named(page, "Save").tap()
        tab.wait_for(".rule", "Threshold 0.55")
        page.locator("#toast").get_by_role("button", name="Undo").tap()
        tab.wait_for(".rule", "Threshold 0.50")
        named(page, "Switch off").tap()
        named(page, "Switch on").tap()
        named(page, "Switch off").wait_for()

        named(page, "Edit <i>yard</i>", "link").tap()
        assert address.input_value() == f"rtsp://{camera.address}"
        page.get_by_label("Camera name").fill("gate")
        address.fill(f"rtsp+software://{camera.address}")
        named(page, "Try the address").tap()
        named(page, "Save").tap()
        tab.wait_for(".rule .pill", "gate · No")
        assert site.saved("camera")[1]["source"] == camera.url.replace("rtsp", "rtsp+software")

        camera.picture = scene(RED)
        wait_until(lambda: any(alert["clip"] for alert in site.alerts()))
        go_to(page, "Alerts")
        page.locator(".thumbnail").tap()
        page.wait_for_function("() => document.querySelector('dialog video').videoWidth > 0")
        with page.expect_download() as download:
            named(page, "Save the clip", "link").tap()
        assert re.fullmatch(r"[\d_-]{20}gate_red\.mp4", download.value.suggested_filename)
        page.go_back()
        page.locator("dialog").wait_for(state="detached")

        for view in ("live", "camera?name=gate", "alerts", "rules", "teach?rule=red", "board"):
            page.goto(f"{page.url.partition('#')[0]}#{view}")
            tab.wait_for("main", "Lag" if view == "board" else MARKUP)
            assert page.evaluate("document.documentElement.scrollWidth") == 375, view
        assert page.evaluate("window.injected") is None
        seen = f"{site.get('state')} {site.alerts()}"
        assert not any(part in seen for part in PASSWORD_PARTS)


def test_what_is_wrong_comes_first_and_nothing_old_passes_for_new(kit, model, tmp_path):
    names = ["gate", "shed", "dock", "roof"]
    absent = '[[rule]]\nname = "van"\nalert = "Is the van there?"\nwhen = "no"\ncameras = "roof"\n'
    write_rules(kit, names, absent)
    site = Page(kit, "--url", model.url)
    with site.filming(*names) as showing, opened(site, **PHONE) as (tab, forward):
        page = tab.page
        alert = page.locator(".alert").filter(has_text="Nothing is red.")
        expect(alert).to_contain_text(re.compile("Is the van there.*roof.*Answer: no · score 0.10"))
        for part in (alert.locator("img"), page.locator(".tile").last):
            expect(part).to_be_in_viewport(ratio=1)
        showing["roof"] = scene(RED)
        tab.wait_for(".summary", "All quiet")

        model.text = MARKUP
        go_to(page, "Ask")
        named(page, "Live captions").tap()
        tab.wait_for(".reply", MARKUP)
        model.free.clear()
        showing["roof"], showing["shed"] = scene(RED, 100), None
        tab.wait_for(".reply.stale", MARKUP)
        go_to(page, "Live")
        tab.wait_for(".fault", "shed gives no picture")
        assert page.locator(".tile img.stale").count() == 1
        tab.wait_for("#health", "Model not answering")
        tab.wait_for(".tile .pill", "Not checked")
        showing["shed"] = scene()
        model.free.set()
        tab.wait_for(".summary", "All quiet")
        model.status, showing["roof"] = 500, scene(RED)
        tab.wait_for("#health", "Model failing")
        model.status = 200

        forward.is_up = False
        tab.wait_for("#banners", "What you see is old")
        assert page.evaluate("getComputedStyle(document.querySelector('main')).filter") != "none"
        forward.is_up = True
        tab.wait_for("#health", "Model ready")
        ask_about_files(tab, model, tmp_path)


def ask_about_files(tab, model, folder):
    page, chooser = tab.page, tab.page.get_by_label("Picture or video", exact=True)
    go_to(page, "Ask")
    page.get_by_label("About").select_option(label="A picture or video of mine")
    chooser.set_input_files(write_clip(folder / "visit.mp4", visits(0, 1, 2, length=3)))
    page.locator("main video").wait_for()
    model.text = None
    named(page, "Ask").click()
    tab.wait_for(".reply", "Yes, a red square.")

    (folder / "large.jpg").write_bytes(samples.jpeg((4000, 3000)))
    chooser.set_input_files(folder / "large.jpg")
    page.get_by_alt_text("Your picture").wait_for()
    model.text = '[{"label": "<b>box</b>", "bbox_2d": [0, 500, 250, 1000]}]'
    page.get_by_label("How").select_option("locate")
    named(page, "Ask").click()
    tab.wait_for(".tag", "<b>box</b>")


def test_any_period_by_keyboard_and_a_form_through_a_restart(kit, model):
    day = datetime.now(timezone.utc).replace(hour=0, minute=0, second=0, microsecond=0)
    day -= timedelta(days=40)
    at = day.timestamp()
    alerts = [(at + 3600 * 9 + number // 7, "old") for number in range(130)] + [(at + 70, "old")]
    outage = "old", at + 3600 * 12, at + 3600 * 13 + 32 * 60
    write_rules(kit, ["desk"], RED_RULE)
    write_past(kit, alerts, [("old", at, at + 86_400)], [outage])
    flags = "--url", model.url, "--lan", "--host", "127.0.0.1"
    site = Page(kit, *flags)
    password = (kit.home / "webui_password").read_text().strip()
    with webcam_tab(site.url, "red", timezone_id="UTC", locale="en-GB") as tab:
        page = tab.page
        press(page, page.locator("#password"), password)
        press(page, named(page, "Alerts", "link"))
        tab.wait_for("h2", "No alerts")
        tab_to(page, page.get_by_label("Time", exact=True))
        page.keyboard.type("All")
        tab.wait_for("h2", "131 alerts")
        tab_to(page, page.get_by_label("Camera"))
        page.keyboard.type("old")
        page.wait_for_url(re.compile("camera=old"))
        tab_to(page, page.locator(".bars a").first)
        page.keyboard.press("Enter")
        tab.wait_for(".outage", "12:00:00 to 13:32:00 (1 h 32 min)")
        page.get_by_label("To", exact=True).fill(f"{day:%Y-%m-%d}")
        tab.wait_for(".coverage summary", "93.6% of this time was watched")
        assert page.locator(".bars a[aria-label*='1 alert']").count() == 1

        seen = set()
        for left in (71, 11, 0):
            expect(page.locator(".alert")).to_have_count(60 if left else 11)
            expect(page.locator(".reason").first).not_to_have_text(
                re.compile("|".join(seen) or "^$")
            )
            seen |= set(page.locator(".reason").all_inner_texts())
            if left:
                press(page, named(page, "Older", "link"))
        assert len(seen) == 131
        page.reload()
        expect(page.locator(".alert")).to_have_count(11)
        page.go_back()
        expect(page.locator(".alert")).to_have_count(60)
        expect(page.get_by_label("Camera")).to_have_value("old")

        page.goto(f"{site.url}#edit-rule?name=red")
        tab_to(page, page.get_by_label("Hours"))
        page.keyboard.type("Mon-Fri 18:00-08:00, Sat-Sun")
        kit.json("stop")
        site = Page(kit, *flags, port=site.port)
        press(page, page.get_by_label("Password"), password)
        page.locator("dialog").wait_for(state="detached")
        press(page, named(page, "Save"))
        tab.wait_for(".rule", "Mon-Fri 18:00-08:00")
        press(page, named(page, "Sign out"))
        page.locator("#password").wait_for()
        assert tab.errors == []


def shows_red(site, picture_id):
    jpeg = site.web.get("/api/kept", params={"id": picture_id, "edge": 640}).content
    return Image.open(io.BytesIO(jpeg)).getextrema()[0][1] > 190


def search_and_teach(site, tab, showing):
    """The rule's threshold is too high for the model's 0.8, so it misses every visit."""
    page = tab.page
    press(page, named(page, "Search", "link"))
    tab.wait_for("main", "people included")
    press(page, named(page, "Turn on the journal"))
    page.get_by_label("Yes-or-no question").wait_for()
    journal = JournalReader(Home.under(site.kit.home), "site")

    def kept():
        return {each.id for each in journal.frames("desk", None, datetime.now(timezone.utc))}

    wait_until(kept)
    for left in range(0, 240, 40):
        for colour, score in ((RED, 0.8), (BLUE, 0.1)):
            before, showing["desk"] = kept(), scene(colour, left)
            site.wait_for(score=score)
            # The journal passes over a scene that does not last.
            wait_until(lambda before=before: kept() - before)

    press(page, page.get_by_label("Yes-or-no question"), "Is there a red square?")
    tab.wait_for(".found h2", "Found 6 events")
    page.wait_for_function("() => document.querySelector('.found img').naturalWidth === 256")
    page.reload()
    tab.wait_for(".found h2", "Found 6 events")

    press(page, named(page, "Rules", "link"))
    press(page, named(page, "Edit", "link"))
    press(page, named(page, "Try it on yesterday"))
    tab.wait_for(".found h2", "would have caught nothing")
    tab.wait_for(".found", "The nearest misses")
    page.get_by_label("Threshold", exact=True).fill("0,5")
    press(page, named(page, "Try it on yesterday"))
    tab.wait_for(".found h2", "would have caught 6 events")
    press(page, named(page, "Cancel", "link"))

    press(page, named(page, "Teach", "link"))
    cards = page.locator(".sorting article")
    tab_to(page, cards.first)
    # In the page's own order, since the same journal gives the same grid.
    offered = site.post("sorting", rule="red")["pictures"]
    should_alert = [shows_red(site, each["id"]) for each in offered]
    assert "Doubtful" in {each["why"] for each in offered}
    page.keyboard.type("".join("y" if each else "n" for each in should_alert[:-1]))
    cards.last.get_by_role(
        "button", name="Alert" if should_alert[-1] else "No alert", exact=True
    ).click()
    tab.wait_for(".pinned", f"{sum(should_alert)} should alert, {should_alert.count(False)} should")
    press(page, named(page, "Learn from these"))
    tab.wait_for(".lesson", "A better rule was found")
    expect(page.locator(".lesson tr").nth(1)).to_have_text(f"Missed{sum(should_alert)}0")
    assert site.saved("rule")[0]["threshold"] == 0.9
    press(page, named(page, "Use the new rule"))
    tab.wait_for(".rule", f"{len(offered)} labels")
    assert 0.1 < site.saved("rule")[0]["threshold"] < 0.8
    showing["desk"] = scene(RED)
    tab.wait_for("#open-alerts", "1")


def test_search_and_teach_by_keyboard(kit, model):
    write_rules(kit, ["desk"], RED_RULE + "threshold = 0.9\n")
    site = Page(kit, "--url", model.url)
    with site.filming("desk") as showing, opened(site) as (tab, _):
        search_and_teach(site, tab, showing)


@pytest.mark.peers
def test_the_main_path_in_firefox():
    tests = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("in_firefox.py")]
    path = {"PYTHONPATH": str(playwright_for_firefox()), "CI": "true"}
    assert subprocess.run(tests, env=os.environ | path, check=False).returncode == 0
