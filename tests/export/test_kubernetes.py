"""The manifests, given to a real API server. No kubelet runs them."""

import subprocess
from contextlib import ExitStack, suppress

import httpx
import pytest
import trustme
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.export.site import RULES
from tests.testbed import conda_program, fake_checkpoint, free_port, wait_until

pytestmark = pytest.mark.stack

ROUTES = {
    "ConfigMap": "/api/v1/namespaces/default/configmaps",
    "Service": "/api/v1/namespaces/default/services",
    "DaemonSet": "/apis/apps/v1/namespaces/default/daemonsets",
}


@pytest.fixture
def cluster(tmp_path):
    store, peers, port = f"http://127.0.0.1:{free_port()}", free_port(), free_port()
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (tmp_path / "accounts.pem").write_bytes(key)
    (tmp_path / "tokens.csv").write_text("token,admin,1,system:masters\n")
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "tls.pem"
    )
    etcd = [conda_program("etcd", "etcd"), "--data-dir=etcd", "--unsafe-no-fsync"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--listen-peer-urls=http://127.0.0.1:{peers}"]
    server = [conda_program("kubernetes-server", "kube-apiserver"), f"--etcd-servers={store}"]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"]
    server += ["--tls-cert-file=tls.pem", "--tls-private-key-file=tls.pem"]
    server += ["--endpoint-reconciler-type=none", "--service-cluster-ip-range=192.0.2.0/24"]
    server += ["--token-auth-file=tokens.csv", "--service-account-issuer=https://127.0.0.1"]
    server += [f"--service-account-{use}-file=accounts.pem" for use in ("key", "signing-key")]
    with ExitStack() as stack:
        log, children = stack.enter_context((tmp_path / "log").open("w")), []
        for command in (etcd, server):
            child = subprocess.Popen(command, cwd=tmp_path, env={}, stdout=log, stderr=log)
            children.append(stack.enter_context(child))
            stack.callback(child.kill)
        web = httpx.Client(
            base_url=f"https://127.0.0.1:{port}",
            headers={"Authorization": "Bearer token"},
            verify=False,
            trust_env=False,
            timeout=120,
        )
        stack.enter_context(web)

        def is_ready():
            assert all(c.poll() is None for c in children), (tmp_path / "log").read_text()[-3000:]
            with suppress(httpx.TransportError):
                return all(web.get(p).is_success for p in ("/readyz", "/api/v1/namespaces/default"))

        wait_until(is_ready, 300, "the API server")
        yield web


def apply(cluster, text):
    """As `kubectl apply --server-side` does, with the export's own bytes."""
    document = yaml.safe_load(text)
    return cluster.patch(
        f"{ROUTES[document['kind']]}/{document['metadata']['name']}",
        params={"fieldValidation": "Strict", "fieldManager": "test"},
        headers={"Content-Type": "application/apply-patch+yaml"},
        content=text,
    )


def test_the_api_server_takes_every_profile(kit, cluster):
    model = fake_checkpoint(kit.folder / "model")
    (kit.folder / "site.toml").write_text(RULES.format(camera="gate", receiver="alarms"))
    awkward = ["--", "--served-model-name", "y", "1e3", "0o7", "a\nb\n"]
    for flags in (
        ["--profile", "thor", "--host", "0.0.0.0", "--watch", "site.toml"],
        ["--profile", "gpu"],
        ["--profile", "super-nano", "--model", model, *awkward],
    ):
        exported = kit.on_board(None).json("export", "kubernetes", *flags)
        texts = exported["files"]["jetson-cosmos.yaml"].split("\n---\n")
        for text in texts:
            reply = apply(cluster, text)
            assert reply.is_success and "warning" not in reply.headers, reply.text

    stored = {
        each["metadata"]["name"]: each for each in cluster.get(ROUTES["DaemonSet"]).json()["items"]
    }
    assert len(stored) == 3
    engine = stored["jetson-cosmos-super-nano"]["spec"]["template"]["spec"]["containers"][0]
    assert engine["command"][-5:] == awkward[1:]
    misspelt = apply(cluster, texts[1].replace("runtimeClassName", "runtimeClass"))
    assert not misspelt.is_success and "runtimeClass" in misspelt.text
