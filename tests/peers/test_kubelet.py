"""The DaemonSet on a real kubelet and containerd, with the kit's image and the stand-in vLLM."""

import json
import platform
import re

import pytest

from tests.export.kit_image import built_kit_image
from tests.export.site import RULES, red_visitor
from tests.peers.cluster import PAUSE_IMAGE, kubectl, one_node_cluster
from tests.testbed import fake_checkpoint, wait_until

pytestmark = [pytest.mark.peers, pytest.mark.timeout(3600)]

IMPORT = "ctr --namespace k8s.io images import -"


@pytest.fixture
def node(docker_client, standin_image):
    with built_kit_image(docker_client) as kit_image, one_node_cluster() as node:
        node.kit_image = kit_image
        for image in (kit_image, standin_image):
            node.load_image(docker_client, image, IMPORT)
        node.load_image(docker_client, standin_image)
        node.write("/pause/Dockerfile", f'FROM {standin_image}\nENTRYPOINT ["sleep", "infinity"]')
        node.run(f"docker build -t {PAUSE_IMAGE} /pause; docker save {PAUSE_IMAGE} | {IMPORT}")
        yield node


def pod_of(node):
    pods = json.loads(kubectl(node, "get pods -o json"))["items"]
    # A replaced pod is still listed for a moment after its containers have ended.
    pods = [pod for pod in pods if pod["status"].get("phase") not in ("Succeeded", "Failed")]
    assert len(pods) <= 1, "Two engines do not fit on one board."
    return pods[0] if pods else {"status": {}}


def containers_of(node):
    return {each["name"]: each for each in pod_of(node)["status"].get("containerStatuses", ())}


def test_the_daemon_set_serves_and_restarts_an_engine_that_answers_wrongly(
    kit, node, standin_image
):
    fake_checkpoint(node.root / "srv/cosmos").chmod(0o700)
    flags = ["--profile", "super-nano", "--image", standin_image, "--kit-image", node.kit_image]
    flags += [
        "--model-dir",
        "/srv/cosmos",
        "--offline",
        "--json",
        "--",
        "--ssl-password",
        "hunter2",
    ]
    (text,) = kit.on_board(None).json("export", "kubernetes", *flags)["files"].values()
    # The one edit: the kubelet labels its node with its true architecture.
    node.write("/k/kit.yaml", text.replace("arm64", platform.machine().replace("x86_", "amd")))
    node.write("/k/KEY_FILE", "sesame\n")
    node.write("/k/FILE", "hunter2")
    for step in re.findall(r"(?m)^# kubectl (.*)", text):
        kubectl(node, re.sub(r"=(\w*FILE)", r"=/k/\1", step).replace("NODE", "board"))
    kubectl(node, "apply -f /k/kit.yaml")

    wait_until(lambda: containers_of(node).get("gateway", {}).get("ready"), 600, "a ready pod")
    url = f"http://{pod_of(node)['status']['podIP']}:8000"
    assert node.run(f"curl -s -o /dev/null -w '%{{http_code}}' {url}/v1/models") == "401"
    assert node.ssh(f"JETSON_COSMOS_API_KEY=sesame jetson-cosmos ask Hello --url {url}")
    engine = node.run("pgrep -of '[v]llm serve'")
    assert "--ssl-password hunter2" in node.run(f"ps -ww -o args= -p {engine}")
    variables = node.run(f"cat /proc/{engine}/environ").split("\0")
    assert "Allocated" in node.run("journalctl -u gpu")
    assert [v for v in variables if "VISIBLE_DEVICES" in v] == ["NVIDIA_VISIBLE_DEVICES=all"]
    assert [each["restartCount"] for each in containers_of(node).values()] == [0, 0]

    garbage = json.dumps({"behaviour": "garbage"}).encode().hex()
    kubectl(node, f"set env daemonset --all -c engine STANDIN_FIGURES={garbage}")
    wait_until(lambda: containers_of(node).get("engine", {}).get("restartCount"), 600, "a restart")
    assert "The engine failed the self-test." in kubectl(node, "get events")
    gateway = containers_of(node)["gateway"]
    assert (gateway["ready"], gateway["restartCount"]) == (False, 0)


SITE = """
from http.server import HTTPServer, SimpleHTTPRequestHandler

class Handler(SimpleHTTPRequestHandler):
    def do_POST(self):
        with open(f"/k/posted-{self.path[1:]}", "ab") as file:
            file.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\\n")
        self.send_response(200)
        self.end_headers()

HTTPServer(("192.0.2.1", 8080), Handler).serve_forever()
"""


def test_the_exported_rules_raise_an_alert_and_the_pod_can_be_scraped(kit, node, standin_image):
    fake_checkpoint(node.root / "srv/cosmos")
    (node.root / "k/snap.jpg").write_bytes(red_visitor())
    node.write("/k/site.py", SITE)
    node.run("cd /k; systemd-run --same-dir -u site python3 site.py")

    def export(rules):
        (kit.folder / "site.toml").write_text(rules)
        flags = ["--profile", "super-nano", "--image", standin_image, "--kit-image", node.kit_image]
        flags += ["--model-dir", "/srv/cosmos", "--offline", "--watch", "site.toml"]
        (text,) = kit.on_board(None).json("export", "kubernetes", *flags)["files"].values()
        node.write("/k/kit.yaml", text.replace("arm64", platform.machine().replace("x86_", "amd")))
        return text

    def posted(name):
        lines = node.run(f"cat /k/posted-{name} 2>/dev/null", check=False).splitlines()
        return [json.loads(line) for line in lines]

    rules = RULES.format(camera="192.0.2.1:8080", receiver="192.0.2.1:8080")
    text = export(rules)
    assert "hunter2" not in text
    values = {"api-key": "sesame", "NOTIFY_URL_1": "json://192.0.2.1:8080/phone"}
    for key in re.findall(r"--from-file=([\w-]+)=", text):
        node.write(f"/k/{key}", values.get(key, "hunter2") + "\n")
    for step in re.findall(r"(?m)^# kubectl (.*)", text):
        kubectl(node, re.sub(r"([\w-]+)=\w*FILE", r"\1=/k/\1", step).replace("NODE", "board"))
    kubectl(node, "apply -f /k/kit.yaml")
    try:
        (alert,) = wait_until(lambda: posted("alerts"), 400, "the alert")
    finally:
        print(kubectl(node, "logs -l app.kubernetes.io/name=jetson-cosmos -c watch", check=False))
    assert (alert["watcher"], alert["source"], alert["event"]) == ("board", "gate", "raised")
    wait_until(lambda: posted("phone"), 60, "the notification")
    assert node.run("ls /var/lib/jetson-cosmos/state/watch/board/history.sqlite3")

    pod = pod_of(node)
    ports = {
        p["name"]: p["containerPort"] for c in pod["spec"]["containers"][1:] for p in c["ports"]
    }

    def scrape(port):
        return node.run(f"curl -sf http://{pod['status']['podIP']}:{port}/metrics")

    annotated = scrape(pod["metadata"]["annotations"]["prometheus.io/port"])
    assert 'jetson_cosmos_watch_camera_up{camera="gate",watcher="board"} 1.0' in annotated
    assert "jetson_cosmos_engine_restarts_total 0.0" in scrape(ports["gateway-metrics"])

    export(rules.replace("visitor red", "visitor blue"))
    kubectl(node, "apply -f /k/kit.yaml")
    wait_until(lambda: posted("alerts")[-1]["event"] == "cleared", 300, "the edited rule")
    assert pod_of(node)["metadata"]["uid"] == pod["metadata"]["uid"]
    assert [each["restartCount"] for each in containers_of(node).values()] == [0, 0, 0]
