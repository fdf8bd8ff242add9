"""The files of `export monitoring`, in a real Prometheus. No Grafana shows the dashboard."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, suppress

import httpx
import pytest
import yaml

from tests.export.site import SnapshotCamera
from tests.testbed import free_port, wait_until
from tests.testbed.support import program, run_checked
from tests.watch.helpers import Model

pytestmark = [pytest.mark.peers, pytest.mark.timeout(1800)]

RULES = """
name = "${{SITE}}"
url = "{model}"
camera = [{{name = "door", source = "http://{camera}/${{SITE}}", detect_blindness = false}}]
rule = [{{name = "red", alert = "Is there anything red?"}}]
history = {{clips = false}}
"""
W = "jetson_cosmos_watch_"
BOARD = 'job="jetson-cosmos",instance="a:9108"'
SITE = f'{BOARD},watcher="a"'


@pytest.fixture
def exported(kit):
    assert kit.run("export", "monitoring", "--output", ".").returncode == 0
    run_checked(program("promtool"), "check", "rules", kit.folder / "jetson-cosmos.rules.yaml")
    return kit.folder


@pytest.mark.parametrize(
    ("series", "minutes", "fired"),
    [
        ({f"{W}server_up{{{SITE}}}": "1x5 0x6 1x30"}, 30, None),
        ({f"{W}server_up{{{SITE}}}": "1x5 0x30"}, 30, "ModelDown"),
        ({f"{W}server_up{{{SITE}}}": "1x5 stale"}, 30, "BoardSilent"),
        (
            {f"{W}server_up{{{SITE}}}": "1x5 stale", f"up{{{BOARD}}}": "1x5 0x3000"},
            2900,
            "BoardSilent",
        ),
        ({'up{job="other",instance="b"}': "0x30"}, 30, None),
        # A pod that came back at another address.
        (
            {
                f"{W}server_up{{{SITE}}}": "1x5 stale",
                f'{W}server_up{{instance="b",watcher="a"}}': "_x6 1x30",
            },
            30,
            None,
        ),
        ({f"{W}camera_up{{{SITE}}}": "0x30", f"{W}camera_resting{{{SITE}}}": "1x30"}, 30, None),
        ({f"{W}output_up{{{SITE}}}": "1x5 0x30"}, 30, "OutputFailing"),
        ({f"{W}output_dropped_total{{{SITE}}}": "0x20 1x30"}, 30, "OutputFailing"),
        ({f"{W}overloaded{{{SITE}}}": "0x20 1x2 0x30"}, 30, None),
        ({f"{W}overloaded{{{SITE}}}": "1x8 0 1x8 0 1x8 0 1x8"}, 30, "Overloaded"),
        ({f"jetson_cosmos_engine_restarts_total{{{BOARD}}}": "0x10 1x30"}, 30, None),
        (
            {f"jetson_cosmos_engine_restarts_total{{{BOARD}}}": "0x5 1x5 2x5 3x30"},
            30,
            "EngineRestarting",
        ),
        ({f"{W}server_up{{{SITE}}}": "1x3 0x3 " * 3 + "1x30"}, 30, "EngineRestarting"),
        ({f"{W}disk_ok{{{SITE}}}": "0x30"}, 30, "DiskFailing"),
    ],
)
def test_each_fault_fires_its_own_alert(exported, series, minutes, fired):
    sample = {"labels": f'{{alertname="JetsonCosmos{fired}"}}', "value": 1}
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{minutes}m",
        "exp_samples": [sample] if fired else [],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}
    document = {"rule_files": ["jetson-cosmos.rules.yaml"], "tests": [test]}
    (exported / "test.yaml").write_text(yaml.safe_dump(document))
    run_checked(program("promtool"), "test", "rules", exported / "test.yaml")


def test_of_twenty_sites_one_goes_blind_and_one_dies(kit, exported):
    sites, port = {f"site-{number:02}": free_port() for number in range(20)}, free_port()
    targets = [{"targets": [f"127.0.0.1:{each}" for each in sites.values()]}]
    settings = {
        "global": {"scrape_interval": "10s", "evaluation_interval": "5s"},
        "rule_files": ["jetson-cosmos.rules.yaml"],
        "scrape_configs": [{"job_name": "jetson-cosmos", "static_configs": targets}],
    }
    (exported / "prometheus.yaml").write_text(yaml.safe_dump(settings))
    (table,) = json.loads((exported / "jetson-cosmos.dashboard.json").read_text())["panels"]

    def query(expression):
        with suppress(httpx.TransportError):
            reply = web.get("/api/v1/query", params={"query": expression})
            assert reply.status_code in (200, 503), reply.text
            return reply.json()["data"]["result"] if reply.is_success else []
        return []

    def alerts(state):
        found = (each["metric"] for each in query(f'ALERTS{{alertstate="{state}"}}'))
        return sorted((each["alertname"], each["watcher"]) for each in found)

    with ExitStack() as stack:
        camera, model = stack.enter_context(SnapshotCamera()), Model().start()
        stack.callback(model.stop)
        (kit.folder / "site.toml").write_text(RULES.format(model=model.url, camera=camera.address))
        watches = {}
        for site, metrics_port in sites.items():
            kit.env["SITE"] = site
            flags = ["--config", "site.toml", "--metrics-port", metrics_port]
            watches[site] = kit.popen("watch", *flags, stdout=subprocess.DEVNULL)
        wait_until(lambda: len(model.asked) >= len(sites), 600, "the first checks")
        prometheus = subprocess.Popen(
            [
                program("prometheus"),
                "--config.file=prometheus.yaml",
                "--storage.tsdb.path=data",
                f"--web.listen-address=127.0.0.1:{port}",
            ],
            cwd=exported,
        )
        stack.callback(prometheus.wait)
        stack.callback(prometheus.kill)
        web = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
        )
        wait_until(lambda: len(query(f"{W}camera_up == 1")) == len(sites), 600, "every site")
        wait_until(lambda: not alerts("pending"), 120, "a quiet fleet")

        camera.lost.add("/site-07")
        os.killpg(watches["site-13"].pid, signal.SIGKILL)
        wait_until(lambda: len(alerts("firing")) >= 2, 600, "two alerts")
        assert alerts("firing") == [
            ("JetsonCosmosBoardSilent", "site-13"),
            ("JetsonCosmosCameraBlind", "site-07"),
        ]
        assert not alerts("pending")

        columns = {
            each["refId"]: {
                r["metric"]["watcher"]: float(r["value"][1]) for r in query(each["expr"])
            }
            for each in table["targets"]
        }
        order = columns[table["options"]["sortBy"][0]["displayName"]]
        assert order.keys() == sites.keys()
        assert [s for s in sorted(order, key=order.get, reverse=True) if order[s]] == [
            "site-13",
            "site-07",
        ]
        assert (columns["Silent"], columns["Blind cameras"]["site-07"]) == ({"site-13": 1}, 1)
