"""The main path in Firefox. test_browser.py runs this file with another release of Playwright."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.site import Page, write_rules
from tests.dashboard.test_browser import (
    RED_RULE,
    ask_about_files,
    draw_a_rule,
    go_to,
    named,
    search_and_teach,
)
from tests.testbed import wait_until
from tests.testbed.browser import firefox_tab
from tests.webui.namespace import private_network


def test_the_main_path(kit, model, tmp_path):
    write_rules(kit, ["desk"], RED_RULE + 'threshold = 0.9\ncameras = "desk"\n')
    with private_network(model.url, lan=False):
        site = Page(kit, "--url", model.url)
        with site.filming("desk") as showing, firefox_tab(site.url) as tab:
            page = tab.page
            search_and_teach(site, tab, showing)
            go_to(page, "Alerts")
            named(page, "Right").click()
            wait_until(lambda: site.alerts()[0]["label"] == "right" and site.alerts()[0]["clip"])
            tab.wait_for("h2", "1 alert")
            page.reload()
            page.locator(".thumbnail").click()
            page.wait_for_function("() => document.querySelector('dialog video').videoWidth > 0")
            named(page, "Close").click()
            ask_about_files(tab, model, tmp_path)

            go_to(page, "Rules")
            named(page, "Add a camera", "link").click()
            named(page, "Use this device's camera").click()
            expect(page.locator(".tile img[src]")).to_have_count(2)
            draw_a_rule(page, "Is there a fox?")
            wait_until(lambda: len(site.saved("rule")) == 2)
            assert site.saved("rule")[1]["region"] == pytest.approx([0.2, 0.1, 0.8, 0.9], abs=0.01)
            assert tab.errors == []
