"""The real WebUI on Python 3.10, and real Chromium with a fake webcam to drive it."""

import shutil
import sys
import tarfile
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from PIL import Image, ImageDraw

from jetson_kit.host.environments import _receipt, lock_file, requirements_of
from jetson_kit.host.home import Home
from jetson_kit.webui.page_scripts import MIRROR_VARIABLE, SCRIPTS, scripts_folder
from tests.testbed.programs import conda_program, python_of
from tests.testbed.support import cached, free_port, program, run_checked, search_path

COLOUR_QUESTION = "What colour is the circle?"
PATIENCE_MS = 240_000


def webui_environment(version="3.10"):
    """An environment with the locked `webui` extra. JetPack 6 has Python 3.10, and 7 has 3.12."""
    wanted, lock = requirements_of("webui", {"python_version": version}), lock_file("webui")

    def build(folder):
        uv, python = [program("uv"), "--no-config"], folder / "bin/python"
        run_checked(*uv, "venv", "--python", python_of(version), folder)
        run_checked(*uv, "pip", "install", "--python", python, "--constraint", lock, *wanted)

    return cached("webui", build, version, lock, *wanted)


def cdn_folder():
    """The page's scripts, taken from their npm packages and laid out as on a CDN."""

    def build(folder):
        npm = Path(shutil.which("npm") or conda_program("nodejs", "npm"))
        for script in SCRIPTS:
            name = f"{script.package}@{script.version}"
            file = folder / name / script.path
            file.parent.mkdir(parents=True)
            with tempfile.TemporaryDirectory() as scratch:
                path = {"PATH": f"{npm.parent}:{search_path()}"}
                run_checked(npm, "pack", "--no-update-notifier", name, cwd=scratch, env=path)
                with tarfile.open(next(Path(scratch).iterdir())) as archive:
                    file.write_bytes(archive.extractfile(f"package/{script.path}").read())

    return cached("webui-cdn", build, *(script.url() for script in SCRIPTS))


@contextmanager
def serving(folder):
    """A loopback web server for a folder. It has `url`, and `paths` that were asked for."""

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.paths.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.url, server.paths = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def install_webui(kit, scripts=True, python="3.10"):
    """Give the kit what `setup` would fetch for the WebUI, and keep it away from the CDNs."""
    home = Home.under(kit.home)
    environment = home.environments / "webui"
    environment.mkdir(parents=True)
    for name in ("bin", "lib", "pyvenv.cfg"):
        (environment / name).symlink_to(webui_environment(python) / name)
    (environment / "installed.txt").write_text(_receipt("webui"))
    kit.env[MIRROR_VARIABLE] = f"http://127.0.0.1:{free_port()}"
    scripts_folder(home).mkdir()
    for script in SCRIPTS if scripts else ():
        source = script.url(str(cdn_folder()))
        shutil.copy(source, scripts_folder(home) / script.file_name)
    return kit


def _write_film(path, colour, size):
    picture = Image.new("RGB", size, "white")
    ImageDraw.Draw(picture).circle((size[0] // 2, size[1] // 2), size[1] // 3, fill=colour)
    film = b"YUV4MPEG2 W%d H%d F15:1 Ip A1:1 C420jpeg\n" % size
    # A little flicker, as of any real camera. Identical frames count as a frozen stream.
    for step in range(7):
        # Below 235, since video clips everything brighter to white.
        picture.paste((228 - step,) * 3, (0, 0, 8, size[1]))
        luma, *chroma = picture.convert("YCbCr").split()
        film += b"FRAME\n" + luma.tobytes() + b"".join(p.reduce(2).tobytes() for p in chroma)
    path.write_bytes(film)


class Tab:
    """One browser tab: Playwright's `page`, the URLs it asked for, and its scripts' errors."""

    def __init__(self, page):
        self.page, self.requests, self.errors = page, [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def log_in(self, password):
        self.page.fill("#password", password)
        self.page.click("button")

    def wait_for(self, selector, text):
        self.page.locator(selector).filter(has_text=text).wait_for()

    def start(self, prompt=None):
        self.wait_for("#connectionStatus", "Connected")
        self.page.wait_for_function("() => websocket?.readyState === WebSocket.OPEN")
        if prompt:
            self.page.fill("#promptText", prompt)
            self.page.locator("#promptText").blur()
        self.page.click("#bigStartBtn")

    def caption(self):
        self.page.wait_for_function("() => Number(countValue.textContent) >= 1")
        return self.page.inner_text("#resultTextContent").strip()


@contextmanager
def webcam_tab(url, colour, loopback_flag=True, size=(640, 480), **device):
    """A Tab at `url`, whose camera shows a circle. It can look up no other host.

    `device` is as for Playwright's `new_context`, such as `has_touch`.
    """
    from playwright.sync_api import sync_playwright

    chromium = program("chromium")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        film = Path(scratch, "camera.y4m")
        _write_film(film, colour, size)
        flags = [
            *("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"),
            f"--use-file-for-fake-video-capture={film}",
            f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {urlsplit(url).hostname}",
            *("--no-proxy-server", "--disable-gpu"),
        ]
        if loopback_flag:
            flags.append("--allow-loopback-in-peer-connection")
        with playwright.chromium.launch(executable_path=chromium, args=flags) as browser:
            device = {"viewport": {"width": 1200, "height": 860}, **device}
            tab = Tab(browser.new_context(ignore_https_errors=True, **device).new_page())
            tab.page.goto(url)
            yield tab


def playwright_for_firefox():
    """A folder for PYTHONPATH. The locked release sends commands that Debian's Firefox lacks."""
    wanted = "playwright==1.57.0"

    def build(folder):
        uv = [program("uv"), "--no-config", "pip", "install", "--python", sys.executable]
        run_checked(*uv, "--target", folder, wanted)

    return cached("playwright-for-firefox", build, wanted)


@contextmanager
def firefox_tab(url):
    """Debian's Firefox, with a test pattern for a webcam.

    It needs `playwright_for_firefox`, and a private network, since it looks for updates.
    """
    from playwright.sync_api import sync_playwright

    settings = {"media.navigator.streams.fake": True, "media.navigator.permission.disabled": True}
    with (
        sync_playwright() as playwright,
        playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=program("firefox-esr"),
            firefox_user_prefs=settings | {"network.proxy.type": 0},
        ) as browser,
    ):
        tab = Tab(browser.new_page(viewport={"width": 1200, "height": 860}))
        tab.page.goto(url)
        yield tab


def caption_from_webcam(url, colour, password=None):
    """What the WebUI at `url` says when it is asked for the colour of a circle on camera."""
    with webcam_tab(url, colour) as tab:
        if password:
            tab.log_in(password)
        tab.start(COLOUR_QUESTION)
        return tab.caption()
