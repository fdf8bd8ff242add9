import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import httpx
import pytest

from jetson_kit.cli.gateway import _parse_limits
from jetson_kit.cli.gateway_options import GatewayFlags, gateway_settings
from jetson_kit.client import self_test
from jetson_kit.client.health import HealthChecker
from jetson_kit.errors import UsageError
from jetson_kit.events import ignore
from jetson_kit.gateway import external
from jetson_kit.gateway.external import UpstreamConfig, choose_upstream, track_engine
from jetson_kit.host.home import Home
from jetson_kit.host.keys import key_file
from tests.gateway.support import CHAT, NANO, ScriptedEngine, picture, question
from tests.media import samples
from tests.testbed import free_port, wait_until


def test_it_follows_an_engine_down_and_up(kit):
    port, inner = free_port(), free_port()
    kit.env |= {"HTTP_PROXY": f"http://127.0.0.1:{free_port()}"}
    flags = ["--name", "mine", "--limits", json.dumps(asdict(NANO)), "--max-image-pixels", 100_000]
    flags.append("--json")
    process = kit.popen("gateway", "--upstream", f"127.0.0.1:{inner}/v1", "--port", port, *flags)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:

        def state():
            try:
                return client.get("/ready").json()["state"]
            except httpx.ConnectError:
                return None

        wait_until(lambda: state() == "starting")
        for _ in range(2):
            with ScriptedEngine(inner):
                wait_until(lambda: state() == "ready")
                entry = client.get("/v1/models").json()["data"][0]
                assert (entry["id"], entry["max_model_len"]) == ("mine", 1024)
                reply = client.post(CHAT, json=question(picture(samples.jpeg()), model="mine"))
                assert "to 416x224" in reply.headers["X-Jetson-Cosmos-Adjusted"]
            wait_until(lambda: state() == "recovering")
    libraries = Path(f"/proc/{process.pid}/maps").read_text()
    assert "numpy" not in libraries and "libavcodec" not in libraries
    process.send_signal(signal.SIGINT)
    printed, told = process.communicate(timeout=60)
    assert json.loads(printed) == {"url": f"http://127.0.0.1:{port}/v1"} and "Traceback" not in told
    assert process.returncode == 130


def test_the_metrics_port_needs_no_key_and_serves_nothing_else(kit, engine):
    port, metrics = free_port(), free_port()
    kit.env["JETSON_COSMOS_API_KEY"] = "sesame"
    flags = ["--upstream", engine.url, "--port", port, "--metrics-port", metrics, "--json"]
    assert kit.popen("gateway", *flags).stdout.readline()
    with httpx.Client(trust_env=False, timeout=60) as client:
        assert client.get(f"http://127.0.0.1:{port}/metrics").status_code == 401
        for path in ("metrics", "v1/models"):
            assert "jetson_cosmos_ready" in client.get(f"http://127.0.0.1:{metrics}/{path}").text


def test_a_refused_key_names_its_variable(kit, engine):
    engine.key = "right"
    kit.env["JETSON_COSMOS_UPSTREAM_KEY"] = "wrong"
    done = kit.run("gateway", "--upstream", engine.url, "--port", free_port())
    assert done.returncode == 6
    assert "another key" in done.stderr and "JETSON_COSMOS_UPSTREAM_KEY" in done.stderr


def test_what_is_learnt_from_each_engine():
    vllm = [{"id": name, "root": "/m", "max_model_len": 256} for name in ("a", "b")]
    found = choose_upstream(vllm, UpstreamConfig("url"))
    assert (found.model, found.names, found.limits.max_image_pixels) == ("a", ("a", "b"), 131_072)
    bare = [{"id": "cached"}, {"id": "other"}]
    with pytest.raises(UsageError, match="--max-model-len"):
        choose_upstream(bare, UpstreamConfig("url"))
    found = choose_upstream(
        bare, UpstreamConfig("url", model="/m", overrides={"max_model_len": 512})
    )
    assert (found.names, found.limits.max_model_len) == (("/m",), 512)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("{", "Invalid JSON"),
        ('{"max_model_len": 2048}', "max_image_pixels: Field required"),
        ('{"max_model_len": 2048, "max_image_pixels": 5000, "max_image": 2}', "max_image: unknown"),
        ('{"max_model_len": 2048, "max_image_pixels": 0}', "max_image_pixels: under"),
    ],
)
def test_wrong_limits_are_named(text, fault):
    with pytest.raises(UsageError, match=fault):
        _parse_limits(text)


def test_only_a_public_address_gets_a_generated_key(monkeypatch):
    home, said = Home.current(), []
    assert gateway_settings(home, "localhost", 8000, GatewayFlags()).api_key is None
    key = gateway_settings(home, "0.0.0.0", 8000, GatewayFlags(), emit=said.append).api_key
    assert key == key_file(home).read_text().strip() and key not in said[0].text
    assert key_file(home).stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("JETSON_COSMOS_API_KEY", "mine")
    assert gateway_settings(home, "127.0.0.1", 8000, GatewayFlags()).api_key == "mine"


@pytest.mark.parametrize("origin", ["*", "localhost:3000", "http://*.test"])
def test_an_origin_that_could_never_match_is_refused(origin):
    with pytest.raises(UsageError, match="--allow-origin"):
        gateway_settings(Home.current(), "127.0.0.1", 8000, GatewayFlags(allowed_origins=[origin]))


def test_models_without_a_root_are_not_each_others_names():
    listed = [{"id": name, "root": None, "max_model_len": 256} for name in ("a", "b")]
    assert choose_upstream(listed, UpstreamConfig("url")).names == ("a",)


def test_an_engine_without_a_list_of_models_is_taken_as_described(engine, client):
    config = UpstreamConfig(
        f"{engine.url}/unlisted", model="mine", overrides={"max_model_len": 512}
    )
    (stop := threading.Event()).set()
    track_engine(client.gateway, config, ignore, stop)
    assert client.get("/v1/models").json()["data"][0]["id"] == "mine"


def test_an_engine_that_answers_wrongly_gets_no_requests(kit, engine):
    # It says "Red." to every picture.
    port = free_port()
    process = kit.popen("gateway", "--upstream", engine.url, "--port", port, "--check-every", 600)
    assert "(It was blue.) It said 'Red.'" in process.stderr.readline()
    reply = httpx.post(f"http://127.0.0.1:{port}{CHAT}", json=question(), trust_env=False)
    assert reply.status_code == 503 and "answers wrongly" in reply.text
    wait_until(lambda: engine.paths.count("/v1/models") >= 3)
    assert len(engine.requests) == 2
    health = httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
    assert (health.status_code, health.json()["self_test"]) == (200, "failed")


def test_a_full_queue_or_one_failed_question_leaves_a_good_engine_in_service(engine, monkeypatch):
    monkeypatch.setattr(self_test, "judge", lambda *_: "right")
    with httpx.Client(base_url=engine.url, trust_env=False) as http:
        checker = HealthChecker(every_s=0)
        chat = self_test.chat_over(http, "inner", httpx.Timeout(60))
        assert checker.fault_of(chat) is None
        engine.errors = [(500, {})]
        assert checker.fault_of(chat) is None
        engine.errors = [(429, {})] * 2
        assert checker.fault_of(chat) is None
        engine.errors = [(500, {})] * 2
        assert "HTTP 500" in checker.fault_of(chat)
        assert checker.fault_of(chat) is None


def test_only_an_engine_that_went_away_counts_as_restarted(client, monkeypatch):
    monkeypatch.setattr(external, "_POLL_S", 0.01)
    monkeypatch.setattr(self_test, "judge", lambda *_: judged[0])
    judged, port, stop = ["right"], free_port(), threading.Event()
    config = UpstreamConfig(f"http://127.0.0.1:{port}", check_every_s=0.01)

    def reaches(state, self_test=None):
        wait_until(
            lambda: (
                client.get("/ready").json()["state"] == state
                and client.get("/health").json().get("self_test") == self_test
            )
        )
        return "engine_restarts_total 1" in client.get("/metrics").text

    client.gateway.pause("starting")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(track_engine, client.gateway, config, ignore, stop)
        try:
            with ScriptedEngine(port):
                assert not reaches("ready")
                judged[0] = "wrong"
                assert not reaches("recovering", "failed")
                judged[0] = "right"
                assert not reaches("ready")
                judged[0] = "wrong"
                reaches("recovering", "failed")
            wait_until(lambda: "does not answer" in client.get("/ready").text)
            time.sleep(0.2)
            assert not reaches("recovering")
            judged[0] = "right"
            with ScriptedEngine(port):
                assert reaches("ready")
        finally:
            stop.set()
