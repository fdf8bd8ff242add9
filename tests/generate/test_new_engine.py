"""A generator engine that the kit has never heard of: one module, and its data."""

import io
import json
import sys
import threading
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
from PIL import Image

from jetson_kit.cli.tasks import task_named
from jetson_kit.engines import generators
from jetson_kit.engines.generators.request import GenerationRequest
from jetson_kit.errors import UsageError
from jetson_kit.events import ignore
from jetson_kit.gateway.server import Gateway, GatewaySettings
from jetson_kit.generate.session import generate
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices
from jetson_kit.prepare import jobs
from jetson_kit.prepare.launches import launch_of
from jetson_kit.prepare.plan_document import plan_document
from jetson_kit.prepare.plans import plan_job
from tests.generate.parts import fake_generator

MODULE = """
from jetson_kit.engines.generators.base import GeneratorEngine
from jetson_kit.engines.generators.request import GenerationResult


class Easel(GeneratorEngine):
    name = "easel"
    routes = ("POST /paint",)

    def launch(self, plan, place):
        return self.usual_launch(plan, place, ("easel-serve", place.model_path))

    def send(self, http, request, emit):
        body = {"prompt": request.prompt, "size": request.size}
        return GenerationResult(http.content("POST", "/paint", json=body))


ENGINE = Easel()
"""
DATA = """
version = 1

[images.easel]
engine = "easel"
tag = "example/easel:1"
runs_on = ["tegra264"]
kinds = ["cosmos3"]
tasks = ["generate"]
disk_gb = 1

[paths.generate-easel]
engine = "easel"
task = "generate"
models = []
kinds = ["cosmos3"]
level = "docs"
evidence = "This test"
"""


class Painter(BaseHTTPRequestHandler):
    def do_POST(self):
        asked, png = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), io.BytesIO()
        Image.radial_gradient("L").resize(asked["size"]).convert("RGB").save(png, "PNG")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(png.getvalue())

    def log_message(self, *_):
        pass


@pytest.fixture
def home(kit, monkeypatch):
    monkeypatch.setenv("JETSON_COSMOS_HOME", str(kit.home))
    home = Home.current()
    (home.config / "profiles").mkdir(parents=True)
    (home.config / "profiles/easel.toml").write_text(DATA)
    return home


@pytest.fixture
def choices(tmp_path):
    return Choices("thor", str(fake_generator(tmp_path / "nano")), "easel")


def test_it_is_planned_served_and_asked(home, choices, tmp_path, monkeypatch, request):
    (tmp_path / "easel.py").write_text(MODULE)
    monkeypatch.setattr(generators, "__path__", [*generators.__path__, str(tmp_path)])
    request.addfinalizer(lambda: sys.modules.pop(f"{generators.__name__}.easel"))

    plan = plan_job(home, jobs.make_job(home, choices))
    document = asdict(plan_document(home, plan))
    assert (document["task"], document["image"]) == ("generate", "example/easel:1")
    assert document["command"][0] == "easel-serve" and document["guardrails"]

    task = task_named(plan.job.task)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Painter) as server,
        Gateway(GatewaySettings("127.0.0.1", 0), task.routes(plan.job)) as gateway,
    ):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        probe = SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}")
        launch = launch_of(home, plan)
        gateway.open(
            task.upstream(
                SimpleNamespace(home=home, plan=plan, launch=launch, probe=probe, key="k")
            )
        )
        wanted = GenerationRequest("A ball.", picture=True, size=(96, 64))
        made = generate(home, wanted, Choices(), gateway.url, 30, tmp_path / "a.png", ignore)
        refused = httpx.post(f"{gateway.url}/paint", json={"x_path": "a"}, trust_env=False)
        server.shutdown()
    assert made.engine == "easel" and Image.open(made.saved.file).size == (96, 64)
    assert refused.status_code == 400


def test_data_without_its_module_is_named(home, choices):
    with pytest.raises(UsageError, match="no engine called easel"):
        jobs.make_job(home, choices)
