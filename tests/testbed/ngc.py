"""NGC on loopback, over TLS, for the real ngcsdk.

The answers have the shapes that the SDK accepts. They were not captured from the real service.
"""

import base64
import hashlib
import json
import re
import secrets
import ssl
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest
import trustme

_MODEL_ROUTE = re.compile(
    r"/v2/org/(?P<org>[^/]+)(?:/team/(?P<team>[^/]+))?/models/(?P<name>[^/]+)"
    r"(?:(?P<versions>/versions)?/(?P<version>[^/]+)(?P<files>/files)?)?"
)
_PAGE = 100
_BLOCK = 256 * 1024


class Ngc:
    """Faults are attributes, which may change at any time. docs/testing.md lists them."""

    key = "nvapi-" + "personal0" * 7
    legacy_key = "bGVnYWN5" * 10
    org = "acme"

    def __init__(self, folder):
        self.refuse = {}
        self.cuts = []
        self.stall_at = None
        self.corrupt = set()
        self.ignores_range = False
        self.bytes_per_s = None
        self.requests = []
        self.starts = []
        self.sent = Counter()
        self._models, self._hashes = {}, {}
        self._token, self.signature = secrets.token_hex(16), secrets.token_hex(16)
        self._closed = threading.Event()
        self._server = _Server(self, Path(folder) / "ngc-ca.pem")
        self.url = f"https://127.0.0.1:{self._server.server_port}"
        self.env = {
            "NGC_CLI_API_URL": self.url,
            "NGC_CLI_AUTH_URL": self.url,
            "REQUESTS_CA_BUNDLE": str(Path(folder) / "ngc-ca.pem"),
            "https_proxy": "",
        }
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def publish(self, ref, files, hashes=True):
        """Offer a folder, or a dictionary from paths to bytes, as `org/team/name:version`."""
        if not isinstance(files, dict):
            found = (path for path in Path(files).rglob("*") if path.is_file())
            files = {str(path.relative_to(files)): path for path in found}
        self._models[ref] = dict(files)
        self._hashes[ref] = {path: _sha256(files[path]) for path in files} if hashes else {}

    def expire_urls(self):
        self.signature = secrets.token_hex(16)

    def signed_url(self, ref, path):
        return f"{self.url}/bytes?ref={quote(ref)}&path={quote(path)}&Signature={self.signature}"

    def close(self):
        """Stop answering, as when the network is lost."""
        if not self._closed.is_set():
            self._closed.set()
            self._server.shutdown()
            self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def _size(content):
    return content.stat().st_size if isinstance(content, Path) else len(content)


def _blocks(content, start, end, block=_BLOCK):
    if isinstance(content, Path):
        with content.open("rb", buffering=0) as file:
            file.seek(start)
            yield from (file.read(min(block, end - at)) for at in range(start, end, block))
    else:
        yield from (content[at : min(at + block, end)] for at in range(start, end, block))


def _sha256(content):
    digest = hashlib.sha256()
    for block in _blocks(content, 0, _size(content)):
        digest.update(block)
    return base64.b64encode(digest.digest()).decode()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, ngc, ca_file):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.ngc = ngc
        authority = trustme.CA()
        authority.cert_pem.write_to_path(ca_file)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(self._tls)
        self._pace_lock, self._free_at = threading.Lock(), 0

    def finish_request(self, request, client_address):
        with suppress(OSError), self._tls.wrap_socket(request, server_side=True) as secure:
            super().finish_request(secure, client_address)

    def pace(self, count):
        """All connections share one rate, as on a real link."""
        if rate := self.ngc.bytes_per_s:
            with self._pace_lock:
                self._free_at = max(self._free_at, time.monotonic() - 0.05) + count / rate
                pause = self._free_at - time.monotonic()
            time.sleep(max(0, pause))


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        ngc = self.server.ngc
        if self._passes("key", form.get("credentials") == [ngc.key]):
            self._json({"type": "PERSONAL_KEY", "orgName": ngc.org, "user": {"roles": [{}]}})

    def do_GET(self):
        ngc, url = self.server.ngc, urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        given = self.headers.get("Authorization")
        known = given in (f"Bearer {ngc.key}", f"Bearer {ngc._token}")
        if url.path == "/bytes":
            # Like S3, it refuses a request that is signed twice.
            if self._passes("bytes", query["Signature"] == ngc.signature and not given, 403):
                self._send_file(query["path"], ngc._models[query["ref"]][query["path"]])
        elif url.path == "/token":
            basic = base64.b64encode(f"$oauthtoken:{ngc.legacy_key}".encode()).decode()
            if self._passes("key", given == f"Basic {basic}"):
                self._json({"token": ngc._token, "expires_in": 600})
        elif url.path == "/v2/orgs":
            if self._passes("key", known):
                self._json({"organizations": [{"name": ngc.org, "displayName": "Acme"}]})
        elif route := _MODEL_ROUTE.fullmatch(unquote(url.path)):
            step = "urls" if route["files"] and not route["versions"] else "files"
            if self._passes(step, known):
                self._model(route, step, query)
        else:
            self._refuse(404)

    def _passes(self, step, allowed, otherwise=401):
        self.server.ngc.requests.append(step)
        status = self.server.ngc.refuse.get(step)
        if isinstance(status, list):
            status = status.pop(0) if status else None
        if status or not allowed:
            self._refuse(status or otherwise)
        return allowed and not status

    def _model(self, route, step, query):
        ngc = self.server.ngc
        name = "/".join(filter(None, [route["org"], route["team"], route["name"]]))
        ref = f"{name}:{route['version']}"
        if not route["version"] and any(known.startswith(f"{name}:") for known in ngc._models):
            return self._json({"model": {"name": route["name"]}})
        if ref not in ngc._models:
            return self._refuse(404)
        if not route["files"]:
            return self._json({"modelVersion": {"status": "UPLOAD_COMPLETE"}})
        files = ngc._models[ref]
        paths = [path for path in files if query.get("path") in (None, path)]
        pages = {"totalResults": len(paths), "size": _PAGE, "totalPages": -(-len(paths) // _PAGE)}
        paths = paths[int(query.get("page-number", 0)) * _PAGE :][:_PAGE]
        if step == "urls":
            page = {"filepath": paths, "urls": [ngc.signed_url(ref, path) for path in paths]}
        else:
            hashes = ngc._hashes[ref]
            page = {
                "modelFiles": [
                    {"path": p, "sizeInBytes": _size(files[p]), "sha256_base64": hashes.get(p)}
                    for p in paths
                ]
            }
        return self._json({**page, "paginationInfo": pages})

    def _send_file(self, path, content):
        ngc, size = self.server.ngc, _size(content)
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start, end = 0, size
        if asked and not ngc.ignores_range:
            start, end = int(asked[1]), min(size, int(asked[2] or size) + 1)
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{size}")
        else:
            self.send_response(200)
        self.send_header("Content-Length", str(end - start))
        self.end_headers()
        ngc.starts.append((path, start))
        if ngc.cuts and start + ngc.cuts[0] < end:
            end = start + ngc.cuts.pop(0)
        stall_at = ngc.stall_at
        stalls = stall_at is not None and stall_at < end
        block = min(_BLOCK, max(1, int(ngc.bytes_per_s / 20))) if ngc.bytes_per_s else _BLOCK
        for data in _blocks(content, start, stall_at if stalls else end, block):
            if ngc._closed.is_set():
                return
            if path in ngc.corrupt:
                data = bytes([data[0] ^ 0xFF]) + data[1:]
            self.server.pace(len(data))
            ngc.sent[path] += len(data)
            self.wfile.write(data)
        while stalls and ngc.stall_at is not None and not ngc._closed.wait(0.02):
            pass

    def _refuse(self, status):
        self._json({"requestStatus": {"statusDescription": f"Refused {self.path}"}}, status)

    def _json(self, document, status=200):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def ngc(tmp_path_factory):
    with Ngc(tmp_path_factory.mktemp("ngc")) as server:
        yield server
