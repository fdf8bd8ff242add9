"""HTTP cameras, against a server on loopback."""

import base64
import hashlib
import ssl
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice
from urllib.request import parse_http_list, parse_keqv_list

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from jetson_kit.errors import InputError
from jetson_kit.media.cameras import find_camera, web
from tests.media import samples

PASSWORD = "Zq9@/#%40"


def jpeg(number):
    # The comment is like a thumbnail, which has an end mark of its own.
    return samples.encoded(samples.numbered(number, (160, 96)), comment=b"\xff\xd8\xff\xff\xd9")


def md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.logins.append(self.headers.get("Authorization", ""))
        if not self.is_allowed():
            self.send_response(401)
            challenge = f'{self.server.login} realm="cam", nonce="n", qop="auth"'
            self.send_header("WWW-Authenticate", challenge)
            self.end_headers()
            return
        kind, chunks = self.server.reply()
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        with suppress(OSError):
            for chunk in chunks:
                self.wfile.write(chunk)
                time.sleep(0.02)

    def is_allowed(self):
        scheme, _, given = self.server.logins[-1].partition(" ")
        if scheme != self.server.login or not scheme:
            return not self.server.login
        if scheme == "Basic":
            return base64.b64decode(given).decode() == f"admin:{PASSWORD}"
        told = parse_keqv_list(parse_http_list(given))
        secret, request = md5("admin", "cam", PASSWORD), md5("GET", self.path)
        return told["response"] == md5(secret, "n", told["nc"], told["cnonce"], "auth", request)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(web, "SNAPSHOT_EVERY_S", 0.01)
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        numbers, http.paths = count(), []
        http.login, http.logins, http.address = "", [], f"127.0.0.1:{http.server_port}/cam"
        http.reply = lambda: ("image/jpeg", [jpeg(next(numbers))])
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield http
        http.shutdown()


def first_numbers(source, wanted):
    with closing(find_camera(source).frames()) as frames:
        return [samples.number_of(frame.to_image()) for frame in islice(frames, wanted)]


@pytest.mark.parametrize("login", ["", "Basic", "Digest"])
def test_a_snapshot_address_is_polled_with_the_login_that_it_asks_for(server, login):
    server.login = login
    assert first_numbers(f"http://admin:{PASSWORD}@{server.address}", 3) == [0, 1, 2]
    assert {each.partition(" ")[0] for each in server.logins} == {"", login}


def test_a_wrong_password_is_named_and_not_shown(server):
    server.login = "Digest"
    with pytest.raises(InputError, match=r"(?s)401.*user name and password") as refusal:
        find_camera(f"http://admin:Zq9@{server.address}?token=Zq9").grab()
    assert "Zq9" not in str(refusal.value) and refusal.value.__context__ is None


def test_an_mjpeg_stream_is_read_over_one_connection(server):
    parts = (b"x\r\nContent-Length: 7\r\n\r\n" + jpeg(number) + b"\r\n" for number in count())
    server.reply = lambda: ("multipart/x-mixed-replace;boundary=--y", parts)
    first, second, third = first_numbers(f"http://{server.address}", 3)
    assert first < second < third and len(server.logins) == 1


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 3000))
def test_jpegs_are_found_wherever_the_chunks_end(step):
    jpegs, waiting, found = [jpeg(1), jpeg(2)], bytearray(), []
    stream = b"--x\r\n\r\n".join([b"", *jpegs])
    for start in range(0, len(stream), step):
        waiting += stream[start : start + step]
        found += iter(lambda: web.take_jpeg(waiting), None)  # noqa: B023
    assert found == jpegs


@pytest.mark.parametrize("kind", ["flv", "mpegts"])
def test_a_video_stream_is_read_until_it_ends(server, kind):
    server.reply = lambda: ("application/octet-stream", [samples.clip(20, kind=kind)])
    assert first_numbers(f"http://{server.address}", 4) == [0, 1, 2, 3]
    with pytest.raises(InputError, match="the stream ended"):
        first_numbers(f"http://{server.address}", 99)


@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        ("text/html", b"<html>Log in</html>", "web page"),
        ("application/x-mpegurl", b"#EXTM3U\n#EXTINF:1,\na.ts", "HLS"),
        ("image/jpeg", jpeg(1)[:400], "its picture is damaged"),
        ("application/octet-stream", bytes(100), "Invalid data"),
    ],
    ids=range(4),
)
def test_what_is_no_camera_is_named(server, kind, body, cause):
    server.reply = lambda: (kind, [body])
    with pytest.raises(InputError, match=cause):
        find_camera(f"http://{server.address}").grab()


def test_a_self_signed_camera_needs_the_option_or_its_certificate(server, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with pytest.raises(InputError, match=r"(?s)certificate is not trusted.*https\+insecure://"):
        find_camera(f"https://{server.address}").grab()
    assert first_numbers(f"https+insecure://{server.address}", 1) == [0]
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert first_numbers(f"https://{server.address}", 1) == [1]
