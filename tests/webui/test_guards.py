"""The running WebUI's refusals."""

import ssl
from contextlib import contextmanager

import httpx
import pytest

from tests.testbed import free_port, wait_until
from tests.testbed.browser import install_webui
from tests.webui.model_server import ModelServer

pytestmark = pytest.mark.stack

GETS = ("/", "/ws", "/models", "/kit/state", "/api/rtsp/status", "/favicon/favicon.ico")
OPENING_CAMERAS = ("/offer", "/api/rtsp/start")


@contextmanager
def client_of(kit, model, *flags):
    started = install_webui(kit).json(
        "webui", "--detach", "--url", model.url, "--port", free_port(), *flags
    )
    pem = kit.home / "webui_tls.pem"
    trusted = ssl.create_default_context(cafile=pem if pem.exists() else None)
    with httpx.Client(base_url=started["url"], verify=trusted, trust_env=False, timeout=60) as web:
        yield web


def test_on_loopback_other_sites_servers_and_files_are_refused(kit, model, tmp_path):
    with client_of(kit, model) as web, ModelServer() as other:
        assert web.get("/", headers={"Host": "localhost:9000"}).status_code == 200
        for path in GETS:
            for header in ({"Host": "site.example"}, {"Origin": "http://site.example"}):
                assert web.get(path, headers=header).status_code == 403

        other.card["id"] = "other"
        listed = web.get("/models", params={"api_base": other.url}).json()["models"]
        assert listed == [{"id": "cosmos", "current": True}]
        assert web.get("/detect-services").json()["default"]["url"] == model.url

        clip = tmp_path / "clip.mp4"
        for path in OPENING_CAMERAS:
            for camera in (str(clip), clip.as_uri(), model.url, ["rtsp://"], "rtsp:clip.mp4"):
                refusal = web.post(path, json={"rtsp_url": camera})
                assert (refusal.status_code, "rtsp://" in refusal.text) == (400, True)
            assert web.post(path, content="[").status_code == 400

        absent = f"rtsp://admin:hunter2@127.0.0.1:{free_port()}/stream"
        assert "refused" in web.post("/api/rtsp/start", json={"rtsp_url": absent}).text
        log = kit.home / "state/webui.log"
        wait_until(lambda: "Failed to create RTSP track" in log.read_text())
        assert "hunter2" not in log.read_text()


def test_with_a_password_nothing_opens_without_it_and_tries_are_limited(kit, model):
    kit.home.mkdir()
    (kit.home / "webui_password").write_bytes("\ufeffmy own pässword\r\n".encode())
    with client_of(kit, model, "--lan", "--host", "127.0.0.1") as web:
        assert {web.get(path).status_code for path in GETS} == {401}
        assert {web.post(path, json={}).status_code for path in OPENING_CAMERAS} == {401}

        welcome = web.post("/login", data={"password": "my own pässword"})
        assert {"Secure", "HttpOnly"} <= set(welcome.headers["Set-Cookie"].split("; "))
        assert web.get("/").status_code == 200
        assert web.get("/ws", headers={"Origin": "https://site.example"}).status_code == 403

        tries = [web.post("/login", data={"password": "wrong"}).status_code for _ in range(6)]
        assert tries == [401] * 5 + [429]
        assert web.post("/login", data={"password": "my own pässword"}).status_code == 429
        assert web.get("/").status_code == 200
