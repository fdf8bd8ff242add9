import socket
import ssl

import httpx
import pytest
import trustme

from jetson_kit.cli.gateway_options import GatewayFlags, gateway_settings
from jetson_kit.errors import UsageError
from jetson_kit.gateway.guard import Guard
from jetson_kit.gateway.refusals import RefusalError
from jetson_kit.host.home import Home
from tests.gateway.support import CHAT, events_of, gateway_before, picture, question
from tests.media import samples
from tests.testbed import free_port, wait_until
from tests.testbed.support import answers


@pytest.fixture
def own(tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.private_key_pem.write_to_path(tmp_path / "other.pem")
    return tmp_path


def settings_with(folder, certificate="cert.pem", key="key.pem"):
    files = {"tls_cert": certificate, "tls_key": key}
    files = {flag: name and str(folder / name) for flag, name in files.items()}
    return gateway_settings(Home.current(), "127.0.0.1", 8000, GatewayFlags(**files))


def trusting(file, port):
    context = ssl.create_default_context(cafile=file)
    url = f"https://127.0.0.1:{port}"
    return httpx.Client(base_url=url, verify=context, trust_env=False, timeout=60)


def test_one_port_serves_https_and_this_machines_http(engine, own):
    request = question(picture(samples.jpeg() + bytes(2**20)), stream=True)
    with (
        gateway_before(engine.url, tls=settings_with(own).tls, memory_budget=200 * 2**20) as plain,
        trusting(own / "ca.pem", plain.gateway.port) as secure,
        socket.create_connection(("127.0.0.1", plain.gateway.port)),
    ):
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            httpx.get(secure.base_url, trust_env=False)
        for client in (secure, plain):
            assert events_of(client.post(CHAT, json=request))[-1] == "[DONE]"


@pytest.mark.parametrize(
    ("scheme", "caller", "is_served"),
    [
        ("https", "192.0.2.7", True),
        ("http", "192.0.2.1", True),
        ("http", "192.0.2.7", False),
        ("ws", "192.0.2.7", False),
    ],
)
def test_another_machine_must_use_tls(own, scheme, caller, is_served):
    scope = {"scheme": scheme, "client": (caller, 1), "server": ("192.0.2.1", 8000)}
    try:
        Guard(settings_with(own)).check_encryption(scope)
    except RefusalError as refusal:
        assert not is_served and refusal.code == "tls_required"
    else:
        assert is_served


@pytest.mark.parametrize(
    ("certificate", "key", "fault"),
    [
        ("cert.pem", "other.pem", "not a PEM certificate and its key"),
        ("cert.pem", None, "not a PEM certificate and its key"),
        ("missing.pem", "key.pem", "Cannot read"),
        (None, "key.pem", "No certificate"),
    ],
)
def test_unusable_files_are_named(own, certificate, key, fault):
    with pytest.raises(UsageError, match=fault):
        settings_with(own, certificate, key)


def test_the_command_with_the_kits_certificate_and_a_folder(kit, engine):
    port, frame = free_port(), kit.folder / "frame.jpg"
    frame.write_bytes(samples.jpeg())
    flags = ("--port", port, "--tls", "--allow-media-folder", ".")
    kit.popen("gateway", "--upstream", engine.url, *flags)
    wait_until(lambda: answers(f"http://127.0.0.1:{port}/ready"), 120)
    (public,) = kit.home.rglob("api_certificate.pem")
    assert "PRIVATE" not in public.read_text()
    with trusting(public, port) as secure:
        request = question({"image_url": frame.as_uri()}, model="inner")
        assert secure.post(CHAT, json=request).status_code == 200
    kit.env["SSL_CERT_FILE"] = str(public)
    assert "Red." in kit.run("ask", "--url", f"https://127.0.0.1:{port}", "Hi").stdout
